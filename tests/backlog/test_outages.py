"""A passing fault costs no backlog, and a crawl with one that does not pass still ends."""

import ssl

import pytest
import scrapy
from scrapy.exceptions import DontCloseSpider

from tests.support.crawl import Follow
from tests.support.site import HANG, Reply, chain, page, rules
from tests.support.virtual import EPOCH, NO_DNS, REFUSED, During, sleep

pytestmark = pytest.mark.virtual

RULES = rules("Disallow: /no")
DOWN = Reply(status=503)
FAULTS = {
    "status": DOWN,
    "timeout": HANG,
    "refused": REFUSED,
    "dns": NO_DNS,
    "tls": Reply(error=ssl.SSLCertVerificationError),
    "proxy": Reply(status=407),
    "unknown": Reply(error=ZeroDivisionError),
}


@pytest.fixture
def job(tmp_path):
    return {"JOBDIR": str(tmp_path / "job")}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("when", ["start", "mid-crawl", "resume"])
def test_no_fault_of_two_minutes_costs_a_backlog(crawl, serve, world, job, fault, when):
    site = serve(HANG)
    starts = [*site.urls(50), site.url("/no")]
    if when == "mid-crawl":
        starts = [serve(routes={**chain(5), "/4": page(*starts)}).url("/0")]
    elif when == "resume":
        crawl(*starts, CLOSESPIDER_TIMEOUT=1, **job)
        starts = []
    site.routes["/robots.txt"] = During(0, world.now + 119.9, FAULTS[fault], RULES)
    result = crawl(*starts, **job)
    assert result.failed == [("/no", "RobotsForbidden")]
    assert (len(site.pages), result.stats["finish_reason"]) == (50, "finished")


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 20])
def test_a_dead_host_with_few_requests_fails_within_seconds(crawl, serve, job, count, reactor):
    healthy = serve(routes=chain(100), latency=0.1)
    starts = [f"http://typo.test/{number}" for number in range(count)]
    result = crawl(*starts, healthy.url("/0"), *healthy.urls(300), **job, **reactor)
    assert len(result.errors) == count
    assert max(error.time for error in result.errors) < EPOCH + 4
    assert len(result.logged("WARNING", "typo.test")) == 1


class Trickles(Follow):
    async def start(self):
        async for request in super().start():
            yield request
            await sleep(0.5)


def test_an_error_that_looks_final_costs_only_the_first_few(crawl, serve):
    site = serve(During(0, 100, REFUSED, RULES))
    result = crawl(*site.urls(100), spider=Trickles)
    assert (len(result.errors), len(result.items)) == (20, 80)


def test_no_answer_from_anywhere_is_our_own_network(crawl, serve):
    sites = [serve(During(0, 100, NO_DNS, RULES)) for _ in range(60)]
    result = crawl(*(site.url() for site in sites), "http://typo.test/")
    assert len(result.items) == 60
    assert [error.url for error in result.errors] == ["http://typo.test/"]


def test_a_backlog_sleeps_while_there_is_other_work(crawl, serve):
    down, busy = serve(During(0, 3000, DOWN, RULES)), serve(rules("Crawl-delay: 100"))
    assert len(crawl(*down.urls(5), *busy.urls(50)).items) == 55
    gaps = [b.time - a.time for a, b in zip(down.robots_hits, down.robots_hits[1:], strict=False)]
    assert gaps[8:] == sorted(gaps[8:])
    assert 500 < gaps[-1] < 601


@pytest.mark.slow
def test_but_no_longer_than_a_day(crawl, serve):
    down, busy = serve(DOWN), serve(rules("Crawl-delay: 300"))
    result = crawl(*down.urls(5), *busy.urls(300), LOGSTATS_INTERVAL=0)
    assert [round(error.time - EPOCH, -1) for error in result.errors] == [86_400] * 5


def test_the_last_probe_comes_when_nothing_else_is_left(crawl, serve):
    down, busy = serve(During(0, 2895, DOWN, RULES)), serve(rules("Crawl-delay: 100"))
    assert len(crawl(*down.urls(5), *busy.urls(30)).items) == 35
    assert down.robots_hits[-1].time < busy.hits[-1].time + 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["status", "timeout", "refused"])
def test_with_a_jobdir_the_crawl_closes_and_keeps_them(crawl, serve, world, job, fault, reactor):
    down, healthy = serve(FAULTS[fault]), serve()
    first = crawl(*down.urls(30), healthy.url(), **job, **reactor)
    assert (first.stats["finish_reason"], first.errors) == ("robots_unreachable", [])
    assert 120 < world.now < (250 if fault == "timeout" else 170)
    (warning,) = first.logged("WARNING", "robots_ru")
    assert f"{down.origin} (30, " in warning
    assert "run it again; to give them up, add -s ROBOTS_UNREACHABLE_WAIT=0" in warning
    down.routes.clear()
    assert len(crawl(**job, **reactor).items) == 30


def test_without_one_they_reach_their_errbacks(crawl, serve, reactor):
    sites = [serve(DOWN), serve(REFUSED)]
    result = crawl(*sites[0].urls(1), *sites[1].urls(300), **reactor)
    assert result.stats["robotstxt/unreachable"] == len(result.errors) == 301
    assert min(error.time for error in result.errors) > EPOCH + 120
    assert len(result.logged("WARNING", "robots_ru")) == 1


@pytest.mark.parametrize("wait", [0, 30, 600])
@pytest.mark.parametrize("fault", ["status", "refused"])
def test_a_number_means_errbacks_after_that_long(crawl, serve, job, wait, fault):
    result = crawl(*serve(FAULTS[fault]).urls(30), ROBOTS_UNREACHABLE_WAIT=wait, **job)
    assert [wait <= error.time - EPOCH < wait + 1.5 for error in result.errors] == [True] * 30


def test_a_long_retry_after_is_capped_and_gets_one_more_attempt(crawl, serve, job):
    site = serve(Reply(status=503, headers={"Retry-After": 3600}))
    assert crawl(site.url(), **job).stats["finish_reason"] == "robots_unreachable"
    assert [round(hit.time) for hit in site.hits] == [0, 300]


class DownloadsInline(Follow):
    async def start(self):
        yield {"url": (await self.crawler.engine.download_async(scrapy.Request(*self.starts))).url}


@pytest.mark.parametrize("spider", [Follow, DownloadsInline])
def test_robots_txt_answers_a_maintenance_page(crawl, serve, spider):
    site = serve(During(0, 5, Reply(status=503, headers={"Retry-After": 600}), rules()))
    assert crawl(site.url(), spider=spider).kept == ["/"]
    assert [round(hit.time) for hit in site.hits] == [0, 300, 300]


class StaysOpen(Follow):
    async def start(self):
        self.crawler.signals.connect(self.idle, scrapy.signals.spider_idle)
        async for request in super().start():
            yield request

    def idle(self):
        if not self.result.items:
            raise DontCloseSpider


def test_a_spider_that_stays_open_is_never_closed(crawl, serve, job):
    result = crawl(serve(During(0, 2000, DOWN, RULES)).url(), spider=StaysOpen, **job)
    assert (result.kept, result.stats["finish_reason"]) == (["/"], "finished")


class Inline(Follow):
    async def parse(self, response):
        try:
            await self.crawler.engine.download_async(scrapy.Request("http://down.test/file"))
        except scrapy.exceptions.IgnoreRequest:
            self.result.notes.append(self.result.world.now)


def test_a_request_that_bypasses_the_scheduler_waits_two_minutes(crawl, serve):
    down = serve(During(0, 500, DOWN, RULES), host="down.test")
    busy = serve(rules("Crawl-delay: 200"))
    result = crawl(*busy.urls(4), {"url": down.url("/page"), "callback": None}, spider=Inline)
    assert [round(time, -1) for time in result.notes] == [120, 200, 400]
    assert "/page" in down.pages


def test_another_requests_proxy_is_tried(crawl, serve):
    site = serve(through_good_proxy)
    proxies = ["http://bad1", "http://bad2", "http://good", "http://bad3"]
    starts = [{"url": site.url(f"/{n}"), "meta": {"proxy": p}} for n, p in enumerate(proxies)]
    assert len(crawl(*starts).items) == 4


def through_good_proxy(hit):
    return RULES if hit.proxy == "http://good" else DOWN


class ExemptsTheApi:
    def process_request(self, request):
        if "/api" in request.url:
            request.meta["dont_obey_robotstxt"] = True


@pytest.mark.parametrize("fault", [Reply(status=503), Reply(delay=999)], ids=["503", "hang"])
def test_an_earlier_middleware_sees_each_request_before_it_waits(crawl, serve, job, fault):
    site, middlewares = (
        serve(fault),
        {ExemptsTheApi: 50, "scrapy_robots_ru.RobotsTxtMiddleware": 100},
    )
    result = crawl(
        *site.urls(60), *site.urls(50, "/api"), DOWNLOADER_MIDDLEWARES=middlewares, **job
    )
    assert (len(result.items), result.stats["finish_reason"]) == (50, "robots_unreachable")
    assert (site.page_hits[-1].time < 5, result.stats["robotstxt/left_waiting"]) == (True, 60)


@pytest.mark.parametrize("has_jobdir", [False, True])
def test_a_retry_goes_behind_the_backlog_that_an_outage_has_left(
    crawl, serve, tmp_path, has_jobdir
):
    robots = During(0, 30, Reply(status=503), rules())
    fails_once = [Reply(status=502), page()]
    site = serve(robots, routes={"/p20": fails_once})
    crawl(*site.urls(200), JOBDIR=str(tmp_path / "job") if has_jobdir else None)
    assert [hit.path for hit in site.page_hits][-1] == "/p20"
