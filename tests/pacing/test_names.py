"""One site under several names has one pace and one pause."""

from itertools import pairwise

import pytest

from scrapy_robots_ru.pacing.names import pace_name
from tests.support.limits import busy
from tests.support.site import Reply, gaps, page, rules

pytestmark = pytest.mark.virtual

DELAY = rules("Crawl-delay: 2")


def all_gaps(*sites):
    return gaps([hit for site in sites for hit in site.page_hits])


@pytest.mark.parametrize(
    ("one", "other", "by_host", "by_domain"),
    [
        ("http://shop.ru", "https://www.shop.ru.", True, True),
        ("http://shop.ru", "http://m.shop.ru", False, True),
        ("http://shop.ru", "http://shop.ru:8080", False, False),
        ("http://a.blog.co.uk", "http://b.blog.co.uk", False, True),
        ("http://a.co.uk", "http://b.co.uk", False, False),
        ("http://www.ru", "http://ru", False, False),
        ("http://127.0.0.1", "http://127.1.0.1", False, False),
        ("http://[::1]", "https://[::1]", True, True),
    ],
)
def test_which_names_share(one, other, by_host, by_domain):
    for is_by_domain, expected in ((False, by_host), (True, by_domain)):
        assert (
            pace_name(one, by_domain=is_by_domain) == pace_name(other, by_domain=is_by_domain)
        ) is expected


def test_schemes_www_and_a_dot_share_turns_but_not_rules(crawl, serve, reactor):
    hosts = "shop.test", "www.shop.test", "shop.test."
    sites = [serve(DELAY + f"Disallow: /p{n}", host=host) for n, host in enumerate(hosts)]
    urls = [url for site in sites for url in site.urls(5)]
    result = crawl(*urls, *(url.replace("http:", "https:") for url in urls), **reactor)
    assert (len(result.items), len(result.errors)) == (24, 6)
    assert 2 <= min(all_gaps(*sites)) <= max(all_gaps(*sites)) < 2.2
    assert [len(site.robots_hits) for site in sites] == [2, 2, 2]


def test_each_name_waits_its_own_delay(crawl, serve):
    quick, slow = (
        serve(DELAY, host="shop.test"),
        serve(rules("Crawl-delay: 5"), host="www.shop.test"),
    )
    assert len(crawl(*quick.urls(8), *slow.urls(8)).items) == 16
    hits = sorted((h.time, delay) for s, delay in ((quick, 2), (slow, 5)) for h in s.page_hits)
    assert all(now - before >= delay for (before, _), (now, delay) in pairwise(hits))


def test_an_exempt_name_neither_waits_nor_counts(crawl, serve):
    paced, exempt = serve(DELAY, host="shop.test"), serve(DELAY, host="www.shop.test", latency=0.1)
    settings = {"ROBOTS_SITES": {exempt.host: {"robotstxt": False}}}
    crawl(*paced.urls(5), *exempt.urls(400), **settings)
    assert exempt.hits[-1].time < 6
    assert max(paced.gaps) < 2.3


def test_a_pause_holds_for_all_names(crawl, serve):
    other = serve(host="www.shop.test")
    site = serve(host="shop.test", routes={"/busy": [busy(after=40), page()]})
    home = serve(routes={"/": Reply(page(other.url()), delay=5)})
    assert len(crawl(site.url("/busy"), home.url()).items) == 3
    assert other.page_hits[0].time >= 40


@pytest.mark.parametrize("by", ["host", "domain"])
def test_pace_by_domain(crawl, serve, by):
    cities = [serve(DELAY, host=f"city{number}.shop.co.uk") for number in range(6)]
    other = serve(DELAY, host="other.co.uk")
    crawl(*(url for site in (*cities, other) for url in site.urls(3)), ROBOTS_PACE_BY=by)
    assert (min(all_gaps(*cities)) >= 2) is (by == "domain")
    assert len(all_gaps(*cities)) == 17
    assert other.hits[-1].time < 5


def test_a_domain_gets_a_bounded_number_of_fetches_at_once(crawl, serve):
    sites = [serve(Reply(delay=10), host=f"user{number}.blog.test") for number in range(120)]
    assert len(crawl(*(site.url() for site in sites), LOG_LEVEL="INFO").items) == 120
    starts = sorted(site.robots_hits[0].time for site in sites)
    assert min(later - earlier for earlier, later in zip(starts, starts[16:], strict=False)) >= 10


@pytest.mark.parametrize("suffix", ["gov.ru", "edu.ru", "com.ru", "org.ru", "msk.ru", "spb.ru"])
def test_strangers_under_one_russian_suffix_stay_apart(suffix):
    assert pace_name(f"http://www.city.a.{suffix}", by_domain=True) == f"https://a.{suffix}"
