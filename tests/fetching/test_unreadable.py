"""Answers that open a site, with or without our having read its rules."""

import pytest

from tests.support.site import Reply, page, rules
from tests.support.unreadable import UNREADABLE

pytestmark = pytest.mark.virtual

REAL = [
    *(Reply(page(), status) for status in (404, 410)),
    *("", "# <html>", "Sitemap: http://a.test/", rules().encode("utf-16")),
    Reply(status=204),
    Reply(headers={"Content-Encoding": "gzip", "Content-Length": 0}),
    page(body="\n" + rules("Disallow: /x")),
]


@pytest.mark.parametrize("cause", UNREADABLE)
def test_the_crawl_says_so(crawl, serve, cause):
    first, second = serve(UNREADABLE[cause]), serve(UNREADABLE[cause], latency=1)
    result = crawl(*first.urls(2), *second.urls(2), ROBOTS_CACHE_TTL=0.001)
    assert (len(result.items), result.stats["robotstxt/unreadable"]) == (4, 2)
    (warning,) = result.logged("WARNING", "unreadable")
    assert f"{first.origin} is unreadable ({cause})" in warning
    assert f"unreadable: {first.origin} ({cause}); {second.origin} ({cause})" in result.log


def test_forbid_closes_those_and_no_others(crawl, serve):
    closed, opened = list(map(serve, UNREADABLE.values())), list(map(serve, REAL))
    result = crawl(*(site.url() for site in closed + opened), ROBOTS_UNREADABLE="forbid")
    assert [site.pages for site in closed + opened] == [[]] * len(closed) + [["/"]] * len(opened)
    assert result.failed == [("/", "RobotsForbidden")] * len(closed)
    assert {(each["reason"], each["cause"]) for each in result.records} == {
        ("unreadable", cause) for cause in UNREADABLE
    }


@pytest.mark.parametrize(
    ("settings", "fetches", "pages"),
    [({}, 3, []), ({"RETRY_TIMES": 1}, 2, ["/"]), ({"RETRY_ENABLED": False}, 1, ["/"])],
)
def test_a_status_that_the_user_retries_is_retried_first(crawl, serve, settings, fetches, pages):
    site = serve([Reply(status=403), Reply(status=403), rules("Disallow: /")])
    crawl(site.url(), RETRY_HTTP_CODES=["403"], **settings)
    assert (len(site.robots_hits), site.pages) == (fetches, pages)
