"""Refusals that are no limit cost little, and what a site says is paid once."""

import asyncio
import random
import re

import pytest
from scrapy import Request

from tests.support.broken import BROKEN, stored_files
from tests.support.crawl import Follow
from tests.support.habits import beside_stock
from tests.support.limits import Bucket, Chained, OnlyFor, Refuses, Window, busy
from tests.support.site import chain, page
from tests.support.virtual import During

pytestmark = pytest.mark.virtual

QUIET = {"LOG_LEVEL": "INFO"}
MAINTENANCE = busy(503, after=600)


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_broken_pages_cost_no_page_and_little_time(crawl, world, name):
    case, most_seconds = BROKEN[name]
    (stock_pages, stock_time), (pages, time) = beside_stock(
        lambda crawl, world, **settings: (case(crawl, world, **settings), world.now), crawl, world
    )
    assert pages == (381 if "item pages" in name else stock_pages)  # those that can be judged
    assert time < stock_time + most_seconds


def test_the_log_claims_no_limit_where_pages_are_broken(crawl, serve):
    dead = {f"/p{n}": busy() for n in range(200) if n % 50 >= 30}
    site = serve(routes=dead, latency=0.05)
    result = crawl(*site.urls(200), LOGSTATS_INTERVAL=5, **QUIET)
    assert result.logged("INFO", "slowed down")
    assert ("slowed to" in result.log, "its rate" in result.log) == (False, False)
    [line] = result.logged("WARNING", "left to Scrapy's own retries")
    assert re.search(
        r"429 after a wait of [1-4]\d\d s.* ROBOTS_UNREACHABLE_WAIT to wait longer", line
    )


@pytest.mark.slow
def test_random_refusals_slow_nothing_and_warn_of_nothing(crawl, serve, world):
    site = serve(default=Refuses(0.1), latency=0.1)
    result = crawl(*site.urls(1000), **QUIET)
    assert (len(result.items), result.logged("WARNING", "slowed")) == (1000, [])
    assert world.now < 25


def test_a_mild_limit(crawl, serve):
    site = serve(default=Bucket(0.5))
    assert len(crawl(*site.urls(300), DOWNLOAD_DELAY=1, **QUIET).items) == 300
    assert site.default.refusals <= 60


def test_a_limit_on_one_path(crawl, serve):
    site = serve(routes=dict.fromkeys((f"/p{n}" for n in range(0, 1000, 10)), Window(10, 60)))
    assert len(crawl(*site.urls(1000), **QUIET).items) == 1000


def lists_of_five(count):
    """Each list leads to five items and to the next list."""
    return {
        f"/list/{n}": page(*(f"/item/{n}-{each}" for each in range(5)), f"/list/{(n + 1) % count}")
        for n in range(count)
    }


ONE_AT_A_TIME = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 1, **QUIET}


def test_a_limit_on_the_lists_of_a_paginated_crawl(crawl, serve):
    site = serve(default=Chained(OnlyFor(Window(4, 60), start="/list"), lists_of_five(20)))
    assert len(set(crawl(site.url("/list/0"), **ONE_AT_A_TIME).kept)) == 120


@pytest.mark.parametrize("max_retry_times", [None, 1])
def test_a_requests_own_last_try_outlasts_a_limit(crawl, serve, max_retry_times):
    site = serve(routes={"/p0": During(0, 30, busy())})
    first = {"url": site.url("/p0"), "meta": {"max_retry_times": max_retry_times}}
    assert len(crawl(first, *site.urls(5, "/more"), **ONE_AT_A_TIME).items) == 6


class SeedsJitter(Follow):
    async def start(self):
        random.seed(1)
        async for request in super().start():
            yield request


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("rate", [0.5, 0.6, 0.7])
def test_a_limit_that_serves_pages_between_a_requests_tries(crawl, serve, rate, status):
    site = serve(default=Chained(Bucket(rate, 5, status), lists_of_five(20)))
    result = crawl(site.url("/list/0"), spider=SeedsJitter, **ONE_AT_A_TIME)
    assert len(set(result.kept)) == 120


def test_a_limit_on_files_alone(crawl, serve):
    site = serve(default=OnlyFor(Window(20, 60), start="/file"), latency=0.1)
    assert stored_files(crawl, site.urls(150), **QUIET) == 150


def test_a_limit_behind_a_closed_section(crawl, serve):
    site = serve(default=Refuses(limit=Bucket(2)))
    assert (
        len(crawl(*site.urls(200, "/closed/"), *site.urls(200), **QUIET).items) >= 150
    )  # stock: 4


@pytest.mark.slow
@pytest.mark.parametrize("per_domain", [1, 32])
@pytest.mark.parametrize("closed", ["/closed/", "/closed"])
def test_a_run_of_closed_urls_costs_time_and_no_page(crawl, serve, world, per_domain, closed):
    site = serve(default=Refuses())
    starts = *site.urls(50), *site.urls(40, closed), *site.urls(50, "/more")
    limits = {"CONCURRENT_REQUESTS": 32, "CONCURRENT_REQUESTS_PER_DOMAIN": per_domain}
    result = crawl(*starts, DOWNLOAD_DELAY=1, **limits, **QUIET)
    assert (len(result.items), len(result.errors)) == (100, 40)
    assert world.now < 1.25 * 220 + 200  # stock sends 220 requests, a second apart
    assert min(site.gaps) >= 0.5  # Scrapy's jitter
    assert len(result.logged("WARNING", "left to Scrapy's own retries")) == 1


def test_a_ban_after_a_closed_section_costs_no_backlog(crawl, serve, tmp_path):
    closed = dict.fromkeys((f"/closed/{n}" for n in range(200)), busy())
    site = serve(routes=closed, default=[*[page()] * 50, busy()])
    starts = site.url(), *site.urls(200, "/closed/"), *site.urls(400)
    result = crawl(*starts, JOBDIR=str(tmp_path / "job"), **QUIET)
    assert result.stats["finish_reason"] == "robots_unreachable"
    assert not [error for error in result.errors if "/p" in error.url]


def test_sites_that_refuse_everything_hold_the_crawl_for_two_minutes(crawl, serve, world):
    sites = [serve(default=busy() if number < 8 else None) for number in range(20)]
    result = crawl(*(url for site in sites for url in site.urls(10)), **QUIET)
    assert (len(result.items), len(result.errors), world.now < 160) == (120, 80, True)
    assert max(len(site.pages) for site in sites) < 3 * 10 + 30


def test_a_site_that_is_unreachable_is_waited_for_while_there_is_other_work(crawl, serve):
    site = serve(default=[page(), During(0, 2500, busy())])
    other = serve(routes=chain(30), latency=100)
    result = crawl(*site.urls(300), other.url("/0"), **QUIET)
    assert (len(result.items), result.errors) == (330, [])
    assert len(site.pages) < 300 + 260


@pytest.mark.slow
def test_no_request_fails_unsent_however_many_were_refused(crawl, serve):
    site = serve(default=Refuses())
    starts = *site.urls(1200, "/closed/"), *site.urls(20)
    result = crawl(*starts, RETRY_TIMES=1, **QUIET)
    assert [error.kinds[0] for error in result.errors] == ["HttpError"] * 1200
    assert len(result.items) == 20


def test_the_retries_of_closed_urls_give_up_no_page(crawl, serve):
    site = serve(default=Refuses())
    starts = *site.urls(20), *site.urls(400, "/closed"), *site.urls(50, "/more")
    assert len(crawl(*starts, **QUIET).items) == 70


@pytest.mark.parametrize("has_job", [False, True])
def test_files_of_a_site_that_only_refuses_do_not_hold_the_crawl(
    crawl, serve, world, tmp_path, has_job
):
    site, files = serve(), serve(default=busy())
    job = str(tmp_path / "job") if has_job else None
    result = crawl(site.url(), spider=Inline, INLINE=files.urls(50), JOBDIR=job, **QUIET)
    assert result.notes == [429] * 50
    assert 100 < world.now < 160
    assert len(files.pages) < 4 * 50


def test_a_resumed_run_waits_for_a_limit_that_only_stored_retries_meet(crawl, serve, tmp_path):
    site = serve(default=During(0, 10, busy(), [page(), During(0, 90, busy())]))
    settings = {"JOBDIR": str(tmp_path / "job"), **QUIET}
    results = [crawl(*site.urls(5), CLOSESPIDER_TIMEOUT=10, **settings), crawl(**settings)]
    assert [(len(each.items), each.errors) for each in results] == [(0, []), (5, [])]


def test_a_closed_url_beside_a_long_chain_is_not_tried_for_ever(crawl, serve):
    site = serve(routes=chain(200) | {"/closed/a": busy()}, latency=0.05)
    result = crawl(site.url("/0"), site.url("/closed/a"), **QUIET)
    assert (len(result.items), result.failed) == (200, [("/closed/a", "HttpError")])
    assert site.pages.count("/closed/a") < 50


def test_a_site_that_refuses_more_than_it_serves_costs_few_pages(crawl, serve):
    site = serve(default=Refuses(0.6))
    result = crawl(*site.urls(600), **QUIET)
    assert len(result.items) >= 590  # stock loses 0.6 ** 3 of them, and gets about 470


class Inline(Follow):
    """Downloads past the scheduler, as a media pipeline does."""

    async def parse(self, response):
        download = self.crawler.engine.download_async
        files = [download(Request(url)) for url in self.settings["INLINE"]]
        self.result.notes += [file.status for file in await asyncio.gather(*files)]


@pytest.mark.parametrize("status", [404, 500])
def test_retry_after_on_another_status_asks_for_nothing(crawl, serve, world, status):
    site = serve(routes={f"/p{n}": busy(status, after=120) for n in range(0, 200, 10)})
    crawl(*site.urls(200), **QUIET)
    assert world.now < 2


def test_a_pause_is_paid_once(crawl, serve, world):
    site = serve(default=During(0.1, 5, MAINTENANCE), latency=0.05)
    assert len(crawl(*site.urls(300), **QUIET).items) == 300
    assert 300 < world.now < 310


def test_stray_refusals_in_a_chain(crawl, serve, world, time_alone):
    alone = time_alone(300, latency=0)  # Scrapy 2.14 takes 0.1 s for each link
    routes = chain(300)
    routes |= {path: [busy(after=60), routes[path]] for path in ("/3", "/9")}
    assert len(crawl(serve(routes=routes).url("/0"), **QUIET).items) == 300
    assert 120 < world.now < alone + 125


def test_a_retry_after_through_one_proxy_is_obeyed(crawl, serve):
    site = serve(default=[page(), busy(after=60), page()])
    starts = [{"url": url, "meta": {"proxy": "http://proxy.test"}} for url in site.urls(5)]
    crawl(*starts, CONCURRENT_REQUESTS=1)
    assert site.gaps[1] >= 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wait", "is_chain"),
    [("quota", False), ("quota", True), ("quota without a header", False), ("maintenance", False)],
)
def test_a_site_that_has_served_is_waited_for(crawl, serve, is_chain, wait):
    limit = {
        "quota": Window(50, 3600, is_fixed=True, says_when=True),
        "quota without a header": Window(75, 600, is_fixed=True),
        "maintenance": During(0.05, 2700, MAINTENANCE),
    }[wait]
    site = serve(default=Chained(limit, chain(150)))
    result = crawl(*([site.url("/0")] if is_chain else site.urls(150)), **QUIET)
    assert (len(result.items), result.errors) == (150, [])


@pytest.mark.parametrize(("wait", "pages"), [(None, 50), (1800, 150)])
def test_a_paginated_crawl_outlasts_a_quota_only_on_request(crawl, serve, wait, pages):
    site = serve(default=Chained(Window(50, 600, is_fixed=True), chain(150)))
    assert len(crawl(site.url("/0"), ROBOTS_UNREACHABLE_WAIT=wait, **QUIET).items) == pages


@pytest.mark.slow
@pytest.mark.parametrize(("after", "patience"), [(None, 1800), (600, 7200)])
def test_a_ban_keeps_the_backlog_and_so_does_a_resume_during_it(
    crawl, serve, world, tmp_path, after, patience
):
    site = serve(default=[page(), busy(after=after)])
    for runs, starts in ((1, site.urls(600)), (2, [])):
        result = crawl(*starts, LOG_LEVEL="INFO", JOBDIR=str(tmp_path / "job"))
        assert (result.stats["finish_reason"], result.errors) == ("robots_unreachable", [])
        assert runs * patience < world.now < runs * (patience + 320)
        assert len(site.pages) < runs * 250
    assert result.logged("WARNING", "(599, HTTP 429 to every page for")


@pytest.mark.parametrize("refusal", [busy(), busy(503)], ids=["429", "503"])
def test_a_refusal_never_comes_from_the_cache(crawl, serve, tmp_path, refusal):
    site = serve(routes={"/a": [refusal, page()], "/b": [refusal, page()]})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    assert crawl(site.url("/a"), DOWNLOADER_MIDDLEWARES={}, **cache).kept == []
    for _ in range(2):
        assert crawl(site.url("/a"), site.url("/b"), **cache).kept == ["/a", "/b"]
    assert site.pages == ["/a", "/a", "/b", "/b"]
