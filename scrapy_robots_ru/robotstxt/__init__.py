"""Getting and keeping the rules of an origin."""
