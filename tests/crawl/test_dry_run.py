"""A dry run is the crawl that Scrapy would make without us, and a report."""

import pytest

from tests.support.crawl import ADDON, OURS
from tests.support.habits import STOCK
from tests.support.reports import rows, site_with_drops
from tests.support.site import Reply, page, rules

DRY = {"ROBOTS_DRY_RUN": True}


def test_it_reports_what_the_enforcing_crawl_drops(crawl, serve, reactor, tmp_path):
    site = site_with_drops(serve)
    settings = {"ROBOTS_CLEAN_PARAM": True, "ROBOTS_STRIP_NOINDEX": True, **reactor}
    enforced = crawl(site.url(), ROBOTS_UNREACHABLE_WAIT=0, **settings)
    dry = crawl(site.url(), ROBOTSTXT_OBEY=False, ROBOTS_REPORT=tmp_path / "dry", **DRY, **settings)
    assert rows(tmp_path / "dry") == dry.records
    assert dry.logged("INFO", "would have dropped 6 (")
    assert len(enforced.dropped) == 6
    assert dry.dropped == enforced.dropped
    assert dry.kept == ["/", "/a?ref=1", "/closed", "/down", "/hidden", "/link", "/no"]
    assert dry.stats["robotstxt/forbidden"] == 1
    assert all(record["dry_run"] for record in dry.records)
    assert len(dry.logged("WARNING", "not enforced")) == 1


@pytest.mark.virtual
@pytest.mark.parametrize("obeys", [True, False])
@pytest.mark.parametrize(
    "way",
    [{}, {"DOWNLOADER_MIDDLEWARES": {OURS: 50}}, ADDON | STOCK],
    ids=["listed", "listed first", "add-on"],
)
def test_it_sends_what_yesterdays_crawl_sent(crawl, serve, way, obeys):
    yesterday, today = (serve(rules("Disallow: /no"), {"/": page("/no", "/a")}) for _ in range(2))
    before = crawl(yesterday.url(), ROBOTSTXT_OBEY=obeys, **STOCK)
    dry = crawl(today.url(), ROBOTSTXT_OBEY=obeys, **DRY, **way)
    assert today.pages == yesterday.pages == ["/", "/a", *["/no"] * (not obeys)]
    assert (dry.failed, dry.dropped) == (before.failed, [("disallow", "/no")])
    assert dry.stats["robotstxt/forbidden"] == 1
    assert dry.stats["response_received_count"] == before.stats["response_received_count"]


@pytest.mark.virtual
def test_a_start_url_that_scrapy_stops_is_reported(crawl, serve):
    closed = serve(rules("Disallow: /"))
    assert (crawl(closed.url(), **DRY).dropped, closed.pages) == ([("disallow", "/")], [])


@pytest.mark.virtual
def test_it_delays_nothing(crawl, serve):
    slow = serve(Reply(rules("Disallow: /p0", "Crawl-delay: 200"), delay=3))
    result = crawl(*slow.urls(40), ROBOTSTXT_OBEY=False, **DRY)
    assert len(result.items) == 40
    assert slow.page_hits[-1].time < 0.6
    assert result.dropped == [("disallow", "/p0")]
