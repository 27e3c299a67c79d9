"""When a site may get its next request: turns, pauses and the rate rule."""
