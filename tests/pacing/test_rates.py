"""A site that refuses gets a learned gap, and its limit costs no page."""

import random
import re

import pytest

from tests.support.habits import beside_stock
from tests.support.limits import LIMITS, Bucket, Chained, OnlyFor, Window, busy, under_limit
from tests.support.nginx import limited_nginx
from tests.support.site import Reply, chain, page, rules
from tests.support.virtual import During

virtual = pytest.mark.virtual


@pytest.mark.slow
@virtual
@pytest.mark.parametrize("name", LIMITS)
def test_every_page_arrives_in_good_time(crawl, world, name):
    time, refusals = under_limit(crawl, world, name)
    *_, most_time, most_refusals = LIMITS[name]
    assert time <= most_time
    assert 0 < refusals <= most_refusals


@pytest.mark.slow
@virtual
def test_what_the_user_is_told_and_that_others_go_on(crawl, serve, time_alone, reactor):
    alone = time_alone(100, latency=0.5)
    site, healthy = serve(default=Bucket(2)), serve(routes=chain(100), latency=0.5)
    result = crawl(*site.urls(200), healthy.url("/0"), **reactor)
    assert healthy.hits[-1].time < alone * 1.01
    assert len(result.logged("WARNING", f"{site.origin} keeps refusing requests")) == 1
    assert "slowed" in result.logged("INFO", "held for")[0]
    assert result.stats["robotstxt/slowed"] == 1
    assert site.default.refusals / 2 < result.stats["robotstxt/refunded_retries"]


@virtual
@pytest.mark.parametrize("status", [429, 503])
def test_a_paginated_crawl_gets_every_page_and_is_told_the_rate(crawl, serve, status):
    site = serve(default=Chained(Bucket(2, 5, status), chain(80)), latency=0.05)
    result = crawl(site.url("/0"), LOGSTATS_INTERVAL=2, LOG_LEVEL="INFO")
    assert (len(result.items), result.errors) == (80, [])
    assert re.search(r"slowed to [12][.\d]* pages a second", result.log)


@virtual
@pytest.mark.parametrize("rate", [2, 0.2])
def test_a_lifted_limit_brings_full_speed_back(crawl, serve, rate):
    site = serve(default=Bucket(rate, until=100), latency=0.05)
    assert len(crawl(*site.urls(800), LOG_LEVEL="INFO").items) == 800
    assert site.hits[-1].time < 100 + 65 * 2 / rate + 20  # a gap wears off in about 65 times itself
    assert site.hits[-1].time - site.hits[-160].time < 1.1


@virtual
@pytest.mark.parametrize("reply", [busy(503), busy(403, after=9)], ids=["503", "403"])
def test_eight_seconds_of_refusals(crawl, serve, reply):
    site = serve(default=During(0.3, 8.3, reply), latency=0.05)
    result = crawl(*site.urls(200), LOG_LEVEL="INFO")
    # Scrapy does not retry a 403, so those that were on the wire reach the spider.
    assert len(result.errors) <= (16 if reply.status == 403 else 0)
    assert len(result.items + result.errors) == 200
    assert site.hits[-1].time < 120


@pytest.mark.slow
@virtual
@pytest.mark.parametrize("at", [0, 200, 450, "apart"])
def test_a_section_that_always_refuses(crawl, serve, at):
    site = serve(routes={f"/search/{n}": busy() for n in range(30)}, latency=0.05)
    urls = site.urls(450)
    for number, url in enumerate(site.urls(30, "/search/")):
        urls.insert(16 * number if at == "apart" else at, url)
    result = crawl(*urls, LOG_LEVEL="INFO")
    assert len(result.items) == 450
    assert sorted(error.url for error in result.errors) == sorted(site.urls(30, "/search/"))
    assert max(hit.time for hit in site.page_hits if hit.path.startswith("/p")) < 1200


@pytest.mark.slow
@virtual
def test_broken_pages_and_a_few_503s_cost_one_wait(crawl, world):
    def seconds(crawl, world, **settings):
        rng, broken = random.Random(1), {f"/p{n}": busy(503) for n in range(50, 1000, 200)}
        site = world.serve(routes=broken, default=Flaky(rng), latency=0.05)
        assert len(crawl(*site.urls(1000), **settings).items) == 995
        return site.hits[-1].time

    stock, ours = beside_stock(seconds, crawl, world)
    assert ours <= stock + 120  # a flaky page that is served after a pause looks like a limit


class Flaky:
    def __init__(self, rng):
        self.rng = rng

    def __call__(self, hit):
        return Reply(status=503) if self.rng.random() < 0.02 else page()


@virtual
@pytest.mark.parametrize(
    ("meta", "settings", "attempts"),
    [
        ({}, {}, 2 + 16 + 1),  # to the pause, through its 100 seconds, and Scrapy's last try
        ({}, {"RETRY_TIMES": 0}, 1),
        ({"dont_retry": True}, {}, 1),
        ({}, {"RETRY_ENABLED": False}, 1),
        ({}, {"RETRY_HTTP_CODES": [500]}, 1),
    ],
)
def test_only_what_scrapy_would_retry_is_sent_again(crawl, serve, meta, settings, attempts):
    site = serve(routes={"/closed/a": busy()})
    starts = site.url(), {"url": site.url("/closed/a"), "meta": meta}
    result = crawl(*starts, CONCURRENT_REQUESTS=1, **settings)
    assert site.pages == ["/", *["/closed/a"] * attempts]
    assert result.failed == [("/closed/a", "HttpError")]


@virtual
@pytest.mark.parametrize("pages", [61, 62, 122, 300])
def test_a_limit_on_post_alone(crawl, serve, pages):
    site = serve(default=OnlyFor(Window(60, 60), "POST"), latency=0.05)
    posts = [{"url": site.url("/api"), "method": "POST", "body": str(n)} for n in range(pages)]
    result = crawl(site.url(), *posts, LOG_LEVEL="INFO")
    assert len(result.items) == 1 + pages
    assert [hit.path for hit in site.page_hits if hit.method == "GET"] == ["/"]


@virtual
@pytest.mark.parametrize(("limit", "pages"), [(Window(60, 60), 150), (Bucket(1 / 15), 15)])
def test_a_bare_503_is_waited_out_once_waiting_has_helped(crawl, serve, limit, pages):
    site = serve(default=Answers503(limit), latency=0.05)
    assert len(crawl(*site.urls(pages), LOG_LEVEL="INFO").items) == pages


class Answers503:
    def __init__(self, limit):
        self.limit = limit

    def __call__(self, hit):
        reply = self.limit(hit)
        return busy(503) if isinstance(reply, Reply) else reply


@virtual
def test_an_outage_near_the_start_costs_little_more_than_itself(crawl, serve, world):
    site = serve(default=During(3, 903, busy(503)))
    startproject = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 1}
    assert len(crawl(*site.urls(100), LOG_LEVEL="INFO", **startproject).items) == 100
    assert world.now < 900 + 300 + 150


@virtual
def test_the_gap_stays_between_the_crawl_delay_and_the_cap(crawl, serve):
    delayed = serve(rules("Crawl-delay: 3"), default=[page(), busy(), page()])
    strict = serve(default=[page(), *[busy()] * 40, page()])
    crawl(*delayed.urls(60), *strict.urls(30), ROBOTS_MAX_CRAWL_DELAY=3, CONCURRENT_REQUESTS=1)
    assert min(delayed.gaps) >= 3
    assert max(strict.gaps) == pytest.approx(3, abs=0.1)


@virtual
def test_a_visit_time_is_named_once(crawl, serve):
    ours = serve(rules("Disallow: /no", "Visit-time: 0100-0300"))
    others = serve(
        rules("Visit-time: 0100-0300", "Disallow: /no", agent="Other") + rules("Allow: /")
    )
    result = crawl(*ours.urls(3), *others.urls(3), ROBOTS_CACHE_TTL=0.001)
    [line] = result.logged("INFO", "Visit-time, which is not obeyed")
    assert ours.origin in line


@pytest.mark.slow
def test_a_real_nginx(crawl, tmp_path):
    with limited_nginx(tmp_path, "5r/s") as origin:
        result = crawl(*(f"{origin}/p{number}" for number in range(60)))
    assert (len(result.items), result.errors) == (60, [])
    assert result.stats["downloader/response_status_count/503"] > 0


@virtual
@pytest.mark.parametrize(("idle", "is_slowed"), [(100, True), (700, False)])
def test_a_site_that_is_left_alone_starts_afresh(crawl, serve, idle, is_slowed):
    site = serve(default=Bucket(1, until=20))
    later = serve(routes={"/": Reply(page(*site.urls(5)), delay=idle)})
    crawl(*site.urls(10, "/first"), later.url(), DOWNLOAD_TIMEOUT=999)
    assert (min(site.gaps[-4:]) > 0.5) is is_slowed
