"""With HTTPCACHE, the spider gets what it would get without our request for an item's page."""

import pytest
from scrapy import Request, signals

from tests.support.crawl import Follow
from tests.support.feeds import ON
from tests.support.site import Reply, page, redirect, tag


class AsksForJsonLater(Follow):
    """Gives items for three pages, and asks for one of them when that item has been judged."""

    def parse(self, response):
        self.crawler.signals.connect(self.scraped, signals.item_scraped)
        return [{"url": response.urljoin(path)} for path in ("/post", "/moved", "/list?seen")]

    def scraped(self, item):
        if item["url"].endswith("/post"):
            headers = {"Accept": "application/json"}
            self.crawler.engine.crawl(Request(item["url"], self.parse_json, headers=headers))

    def parse_json(self, response):
        self.result.notes.append(response.text)


def negotiates(hit):
    if hit.headers["Accept"] == "application/json":
        return Reply("{}", headers={"Content-Type": "application/json"})
    return page()


@pytest.mark.parametrize("storage", ["FilesystemCacheStorage", "DbmCacheStorage"])
def test_the_spider_gets_its_own_answer_online_and_in_a_replay(crawl, serve, tmp_path, storage):
    routes = {"/post": negotiates, "/moved": redirect("/hidden", 301), "/hidden": tag("noindex")}
    site = serve(routes=routes)
    cache = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(tmp_path / "cache"),
        "HTTPCACHE_STORAGE": f"scrapy.extensions.httpcache.{storage}",
    }
    crawl(site.url("/list?seen"), **cache)  # an item's page that only the spider has stored
    for is_replay in (False, True):
        cache["HTTPCACHE_IGNORE_MISSING"] = is_replay
        result = crawl(site.url("/list"), spider=AsksForJsonLater, **cache, **ON)
        assert (result.kept, result.dropped) == (["/list?seen", "/post"], [("noindex", "/moved")])
        assert result.notes == ["{}"]
        assert site.pages == ["/hidden", "/list", "/list?seen", "/moved", "/post", "/post"]
