"""However a request leaves its usual way, it gives back its turn, and the others go on."""

import asyncio
import threading

import pytest
import scrapy
from scrapy.core.scheduler import Scheduler
from scrapy.http import HtmlResponse

from scrapy_robots_ru.pacing.last_turns import LAST_TURNS
from tests.support.crawl import OURS, Follow
from tests.support.site import HANG, Reply, page, rules
from tests.support.virtual import sleep

pytestmark = pytest.mark.virtual

PACED = rules("Crawl-delay: 10")


class Breaks:
    def process_request(self, request):
        if request.url.endswith("/p2"):
            raise RuntimeError("its browser crashed")


def test_a_middleware_that_fails_may_have_fetched_it(crawl, serve):
    site = serve(PACED)
    result = crawl(*site.urls(5), DOWNLOADER_MIDDLEWARES={OURS: 100, Breaks: 200})
    assert result.failed == [("/p2", "RuntimeError")]
    assert list(map(round, site.gaps)) == [10, 20, 10]


class NamesTheHost:
    def process_request(self, request):
        request.headers["Host"] = "named.test"


def test_an_earlier_middleware_sets_the_host(crawl, serve):
    site = serve(PACED)
    result = crawl(*site.urls(4), DOWNLOADER_MIDDLEWARES={NamesTheHost: 50, OURS: 100})
    assert (len(result.items), list(map(round, site.gaps))) == (4, [10, 10, 10])


class DropsOne(Scheduler):
    def next_request(self):
        request = super().next_request()
        return None if request and request.url.endswith("/p2") and request.dont_filter else request


def test_a_scheduler_drops_the_holder_of_the_turn(crawl, serve):
    site = serve(PACED)
    assert crawl(*site.urls(5), SCHEDULER=DropsOne).kept == ["/p0", "/p1", "/p3", "/p4"]
    assert 10 <= min(site.gaps) <= max(site.gaps) < 12


class NotesTurns(Follow):
    async def start(self):
        self.crawler.signals.connect(self.note, scrapy.signals.engine_stopped)
        async for request in super().start():
            yield request

    def note(self):
        self.result.notes = [turn.is_taken for turn in LAST_TURNS._turns.values()]


def test_a_closed_crawl_leaves_no_turn_taken_for_the_next_spider(crawl, serve):
    assert crawl(*serve(PACED).urls(3), spider=NotesTurns, SCHEDULER=DropsOne).notes == [False]


class YieldsOneTwice(Follow):
    async def start(self):
        for request in [scrapy.Request(self.starts[0], dont_filter=True)] * 30:
            yield request


class DownloadsOneTwice(Follow):
    async def start(self):
        request, download = scrapy.Request(self.starts[0]), self.crawler.engine.download_async
        await asyncio.gather(*(download(request) for _ in range(30)), return_exceptions=True)
        yield None


@pytest.mark.parametrize("spider", [YieldsOneTwice, DownloadsOneTwice])
@pytest.mark.parametrize("robots", [None, PACED])
def test_one_object_is_sent_again(crawl, serve, robots, spider):
    site = serve(robots)
    crawl(site.url(), spider=spider, clean=False)  # Scrapy stumbles over it too
    assert site.pages == ["/"] * 30
    assert min(site.gaps) >= (10 if robots else 0)


class AddsALock:
    def process_request(self, request):
        request.meta["lock"] = threading.Lock()


@pytest.mark.slow
@pytest.mark.parametrize("robots", [PACED, HANG], ids=["paced", "hanging"])
@pytest.mark.parametrize("stop", [0.5, 25])
def test_a_stop_loses_no_request_whose_meta_a_middleware_has_filled(
    crawl, serve, tmp_path, robots, stop
):
    site = serve(robots)
    settings = {"DOWNLOADER_MIDDLEWARES": {AddsALock: 50, OURS: 100}, "JOBDIR": str(tmp_path / "j")}
    crawl(*site.urls(100), CLOSESPIDER_TIMEOUT=stop, **settings)
    site.routes.clear()
    crawl(**settings)
    assert site.pages == sorted(f"/p{number}" for number in range(100))


class DownloadsToo(Follow):
    async def start(self):
        yield scrapy.Request(self.starts[0])

    async def parse(self, response):
        if response.url == self.starts[0]:
            for url in self.starts[1:]:
                yield scrapy.Request(url)
            for url in self.starts[1:]:
                await self.crawler.engine.download_async(scrapy.Request(url + "-inline"))


@pytest.mark.parametrize("slot_delay", [0, 3])
def test_a_pause_begins_while_the_slot_is_full(crawl, serve, slot_delay):
    site = serve(default=[page(), Reply(status=429, headers={"Retry-After": 20}), page()])
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": slot_delay}
    crawl(site.url(), *site.urls(30), spider=DownloadsToo, **settings)
    assert len(set(site.pages)) == 61
    refused_at = site.page_hits[1].time
    assert not [hit for hit in site.page_hits if 0.1 < hit.time - refused_at < 20]


def test_the_holder_of_the_turn_is_queued_behind_one_that_needs_it(crawl, serve):
    site = serve(default=[Reply(status=429), page()])
    settings = {"DOWNLOAD_DELAY": 30, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    assert len(crawl(*site.urls(5), CLOSESPIDER_TIMEOUT=999, **settings).items) == 5


class LandsOn:
    """As a browser that ends on another URL."""

    def process_request(self, request):
        final = request.meta.get("final")
        return HtmlResponse(final, body=b"<html></html>") if final else None


def test_a_final_url_without_rules_or_whose_rules_never_come(crawl, serve, tmp_path):
    site, hanging = serve(), serve(HANG)
    finals = {"/a": "about:blank", "/b": hanging.url("/c")}
    starts = [{"url": site.url(path), "meta": {"final": url}} for path, url in finals.items()]
    settings = {"DOWNLOADER_MIDDLEWARES": {OURS: 100, LandsOn: 200}, "JOBDIR": str(tmp_path / "j")}
    first = crawl(*starts, CLOSESPIDER_TIMEOUT=5, LOGSTATS_INTERVAL=0, **settings)
    hanging.routes.clear()
    assert (first.items, crawl(**settings).kept) == ([{"url": "about:blank"}], ["/c"])


class GivesUpOnOne(Follow):
    async def parse(self, response):
        download, paths = self.crawler.engine.download_async, ("/cancelled", "/a", "/b")
        waiting = [asyncio.ensure_future(download(response.follow(path))) for path in paths]
        await sleep(1)
        waiting[0].cancel()
        for each in waiting[1:]:
            yield {"url": (await each).url}


def test_a_caller_cancels_its_wait(crawl, serve):
    site = serve(PACED)
    assert crawl(site.url(), spider=GivesUpOnOne).kept == ["/a", "/b"]
    assert (site.pages, list(map(round, site.gaps))) == (["/", "/a", "/b"], [10, 10])


def test_a_url_without_a_host_reaches_its_errback(crawl, serve):
    result = crawl("http://:80/", serve().url("/a"))
    assert (result.kept, [error.kinds[0] for error in result.errors]) == (["/a"], ["ValueError"])


class Garbles:
    def process_request(self, request):
        return request.replace(url="http://:80/") if request.url.endswith("/a") else None


def test_so_does_one_that_a_middleware_makes(crawl, serve):
    result = crawl(serve().url("/a"), DOWNLOADER_MIDDLEWARES={OURS: 100, Garbles: 200})
    assert [error.kinds[0] for error in result.errors] == ["ValueError"]
