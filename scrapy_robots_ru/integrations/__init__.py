"""One module or folder for each outside system. Its library is imported only on use."""
