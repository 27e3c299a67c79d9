"""A request from the middleware to the network and back."""
