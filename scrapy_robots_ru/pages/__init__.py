"""The rules of a response, and what they drop."""
