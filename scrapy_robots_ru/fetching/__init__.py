"""Gets robots.txt and tdmrep.json: one download, its redirects, and further attempts."""
