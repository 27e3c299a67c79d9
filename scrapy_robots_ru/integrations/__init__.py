"""Outside systems. Each is imported only where it is in use."""
