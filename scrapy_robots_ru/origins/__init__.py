"""What the crawl knows of each origin: its rules and its outage; and the verdict."""
