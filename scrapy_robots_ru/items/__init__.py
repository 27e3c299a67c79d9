"""ROBOTS_ITEM_URL_FIELD: an item is judged by the page that it names."""
