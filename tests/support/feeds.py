"""A spider that takes its items from lists of URLs."""

import json

from tests.support.crawl import Follow
from tests.support.site import Reply

ON = {"ROBOTS_ITEM_URL_FIELD": "url"}


class ReadsAFeed(Follow):
    """Gives an item for each URL of a feed, and follows the feed's Next header."""

    def parse(self, response):
        self.result.notes.append(response.url)
        if "/feed" not in response.url:
            yield from super().parse(response)
            return
        for url in json.loads(response.text):
            yield self.item_for(url)
        if "Next" in response.headers:
            yield response.follow(response.headers["Next"].decode())

    def item_for(self, url):
        return {"url": url}


def with_feed(site, urls, header="all", path="/feed"):
    """Give the site a feed of these URLs, with this X-Robots-Tag, and return the feed's URL."""
    site.routes[path] = Reply(json.dumps(urls), headers={"X-Robots-Tag": header})
    return site.url(path)


def with_feeds(site, count, size):
    """Give the site a chain of feeds, each of `size` URLs, and return the first one's URL."""
    for number in range(count):
        with_feed(site, site.urls(size, f"/p{number}-"), path=f"/feed{number}")
        if number + 1 < count:
            site.routes[f"/feed{number}"].headers["Next"] = f"/feed{number + 1}"
    return site.url("/feed0")
