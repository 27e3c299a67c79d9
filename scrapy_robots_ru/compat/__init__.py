"""All that Scrapy does not document. tests/compat has a test for each use."""
