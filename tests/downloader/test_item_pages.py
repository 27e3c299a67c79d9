"""ROBOTS_ITEM_URL_FIELD: an item is judged by the page that it names."""

import json
from dataclasses import dataclass

import pytest
import scrapy

from tests.support.crawl import Follow
from tests.support.site import Reply, chain, page, redirect, rules, tag

pytestmark = pytest.mark.virtual

ON = {"ROBOTS_ITEM_URL_FIELD": "url"}


class ReadsAFeed(Follow):
    handle_httpstatus_list = [302]

    def parse(self, response):
        if not response.url.endswith("/feed"):
            yield from super().parse(response)
            return
        for url in json.loads(response.text):
            self.crawler.stats.inc_value("yielded")
            ended = len(self.result.items) + len(self.result.records)
            self.crawler.stats.max_value(
                "most_waiting", self.crawler.stats.get_value("yielded") - ended
            )
            yield {"url": url}


def with_feed(site, urls, header="all"):
    site.routes["/feed"] = Reply(json.dumps(urls), headers={"X-Robots-Tag": header})
    return site.url("/feed")


def test_each_item_is_judged_by_its_page(crawl, serve, reactor):
    routes = {
        "/hidden": "<html>\n" + tag("noindex"),
        "/noai": tag("noai"),
        "/moved": redirect("/hidden"),
        "/into": redirect("/closed2", 301),
        "/missing": Reply(tag("noindex"), 404),
        "/broken": Reply(status=500),
    }
    site, down = (
        serve(rules("Disallow: /closed", "Crawl-delay: 3"), routes),
        serve(Reply(status=503)),
    )
    urls = [*map(site.url, ["/open", "/open#again", "/closed", *routes]), down.url("/down")]
    feed = with_feed(site, [*urls, "http://typo.test/dead"], "webalta: noindex")
    result = crawl(feed, spider=ReadsAFeed, ROBOTS_PURPOSE="ai-train", **ON, **reactor)
    assert result.kept == ["/missing", "/open", "/open#again"]
    assert result.dropped == [
        *(("disallow", path) for path in ("/closed", "/into")),
        *(("noindex", path) for path in ("/hidden", "/moved")),
        *(("unreachable", path) for path in ("/broken", "/dead", "/down")),
        ("usage", "/noai"),
    ]
    assert {record["page"] for record in result.records} == {feed}
    assert {
        (each["rule"], each["line"]) for each in result.records if each["reason"] == "noindex"
    } == {(tag("noindex"), 2)}
    assert not [path for path in site.pages + down.pages if "closed" in path or "down" in path]
    assert (site.pages.count("/open"), min(site.gaps) >= 3) == (1, True)


class StaysHome(ReadsAFeed):
    allowed_domains = ["site1.test"]


@pytest.mark.parametrize("header", ["all", "webalta: noindex", "noai"])
def test_the_carrier_still_judges_other_items_and_its_refusal_holds(crawl, serve, header):
    site, other = serve(), serve()
    others = [other.url("/a"), site.url("/feed"), "mailto:a@b", "", "http://[", 7]
    feed = with_feed(site, [site.url("/own"), "/relative", *others], header)
    result = crawl(feed, spider=StaysHome, ROBOTS_PURPOSE="ai-input", **ON)
    kept = {"all": 8, "webalta: noindex": 2, "noai": 0}[header]
    assert (len(result.items), len(result.records), other.hits) == (kept, 8 - kept, [])
    assert ("/own" in site.pages) is bool(kept)


@dataclass
class Post:
    link: str


class Loaded(scrapy.Item):
    link = scrapy.Field()


class OtherTypes(Follow):
    async def start(self):
        yield Post(self.starts[0])
        yield Loaded(link=[self.starts[1]])


def test_any_type_of_item_also_from_start(crawl, serve):
    site = serve(default=Reply(tag("noindex"), delay=20))
    result = crawl(*site.urls(2), spider=OtherTypes, ROBOTS_ITEM_URL_FIELD="link")
    assert result.dropped == [("noindex", "/p0"), ("noindex", "/p1")]


def test_a_page_that_the_crawl_has_seen_is_not_fetched_again(crawl, serve):
    site = serve(routes={"/": page("/feed", head=tag("noindex"))})
    with_feed(site, [site.url()])
    result = crawl(site.url(), spider=ReadsAFeed, **ON)
    assert (site.pages, result.dropped) == (["/", "/feed"], [("noindex", "/")] * 2)


@pytest.mark.parametrize("settings", [{}, ON | {"ROBOTS_DRY_RUN": True}], ids=["off", "dry run"])
def test_nothing_is_fetched(crawl, serve, settings):
    site = serve(default=tag("noindex"))
    result = crawl(with_feed(site, site.urls(3)), spider=ReadsAFeed, **settings)
    assert (len(result.items), site.pages) == (3, ["/feed"])


@pytest.mark.parametrize("robots", [None, rules("Crawl-delay: 1")], ids=["slow", "paced"])
def test_a_large_feed_holds_up_nobody_and_is_read_as_it_goes(crawl, serve, time_alone, robots):
    alone = time_alone(100, latency=0.1)
    site, healthy = serve(robots, latency=1), serve(routes=chain(100), latency=0.1)
    settings = {
        "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 10_000,
        "CONCURRENT_ITEMS": 100,
        "LOG_LEVEL": "INFO",
    }
    result = crawl(
        with_feed(site, site.urls(1000)), healthy.url("/0"), spider=ReadsAFeed, **settings, **ON
    )
    assert (len(result.items), healthy.hits[-1].time < alone * 1.05) == (1100, True)
    assert result.stats["most_waiting"] <= 3 * 100 + 2


def test_a_stop_ends_the_wait_and_records_each_item(crawl, serve, world):
    site = serve(rules("Crawl-delay: 100"))
    result = crawl(with_feed(site, site.urls(50)), spider=ReadsAFeed, CLOSESPIDER_TIMEOUT=150, **ON)
    assert (len(result.items), len(result.records), world.now < 152) == (1, 49, True)
