"""What the crawl knows of each origin: its rules, its outage, its pace; and the verdict."""
