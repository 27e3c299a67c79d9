"""A URL must be allowed as its handler spells it."""

import pytest

from scrapy_robots_ru import RobotsTxt
from tests.support.site import rules

ROBOTS = rules(
    *(f"Disallow: {rule}" for rule in ("/*?back=/cart", "/*?q=?", "/index.php?", "/a&b", "/end$"))
)
PATHS = [
    *("/a?back=%2Fcart", "/a?q=%3f", "/index.php;?route=cart", "/index.php;x?route=cart"),
    *("/a%26b", "/end;", "/end;x", "/end?", "/e\tnd", "/open;x?y=%2F"),
]


@pytest.mark.parametrize("verbatim", [False, True])
def test_exactly_those_that_would_be_forbidden_are_dropped(crawl, serve, handler, verbatim):
    site, robots = serve(ROBOTS, tls=handler.tls), RobotsTxt.parse(ROBOTS.encode(), "Webalta")
    meta = {"verbatim_url": verbatim}
    starts = [{"url": site.url(path), "meta": meta, "dont_filter": True} for path in PATHS]
    crawl(*starts, ROBOTS_ENABLED=False, ROBOTSTXT_OBEY=False, **handler.settings)
    sent, site.hits = site.pages, []
    crawl(*starts, **handler.settings)
    assert site.pages == [path for path in sent if robots.allowed(site.url(path))]
    assert len(site.pages) < len(sent) or handler.name == "httpx"
