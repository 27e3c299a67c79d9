"""Held requests stall nobody, and none is lost."""

import pytest
import scrapy
from scrapy.core.downloader import Downloader
from scrapy.exceptions import IgnoreRequest

from tests.support.crawl import OURS, Follow, wait_until
from tests.support.media import Media
from tests.support.site import HANG, Reply, chain, page, redirect, rules

WAITS = {"hang": HANG, "outage": Reply(status=503), "pace": rules("Crawl-delay: 100")}


@pytest.mark.slow
@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("concurrency", [2, 16])
def test_other_sites_go_on_and_ctrl_c_loses_nothing(
    launch, serve, tmp_path, wait, concurrency, reactor
):
    slow, healthy = serve(WAITS[wait]), serve(routes=chain(10))
    settings = {"JOBDIR": str(tmp_path / "job"), "CONCURRENT_REQUESTS": concurrency, **reactor}
    running = launch(*slow.urls(60), {"url": healthy.url("/0"), "priority": -1}, **settings)
    wait_until(lambda: len(healthy.pages) == 10)
    assert len(slow.pages) <= 1
    running.interrupt()
    first = running.result()
    slow.routes["/robots.txt"] = rules()
    second = launch(**settings).result()
    assert first.errors == second.errors == []
    assert slow.pages == sorted(f"/p{n}" for n in range(60))
    assert len(first.items + second.items) == 70


class Remembers(Follow):
    async def start(self):
        for url in self.starts:
            options = {"priority": 7, "meta": {"mine": 1}, "cb_kwargs": {"mark": 2}}
            yield scrapy.Request(url, self.second, dont_filter="again" in url, **options)

    def second(self, response, mark):
        request = response.request
        self.result.notes.append(
            (request.dont_filter, request.priority, request.meta["mine"], mark)
        )


@pytest.mark.virtual
def test_a_held_request_comes_back_as_it_was(crawl, serve, tmp_path):
    site = serve(HANG, {"/moved": redirect("/plain")})
    settings = {"spider": Remembers, "JOBDIR": str(tmp_path / "job")}
    first = crawl(*map(site.url, ["/plain", "/again", "/moved"]), CLOSESPIDER_TIMEOUT=1, **settings)
    assert first.stats["finish_reason"] == "closespider_timeout"
    site.routes["/robots.txt"] = rules()
    assert sorted(crawl(**settings).notes) == [(False, 7, 1, 2), (True, 7, 1, 2)]
    assert site.pages == ["/again", "/moved", "/plain"]


class Inline(Follow):
    async def parse(self, response):
        try:
            request = scrapy.Request(response.css("a::attr(href)").get())
            yield {"url": (await self.crawler.engine.download_async(request)).url}
        except IgnoreRequest as error:
            self.result.notes.append(str(error))


@pytest.mark.virtual
def test_download_async_callers(crawl, serve, reactor):
    hanging, late = serve(HANG), serve([Reply(status=503), rules()])
    site = serve(routes={"/a": page(hanging.url()), "/b": page(late.url("/x"))})
    result = crawl(site.url("/a"), site.url("/b"), spider=Inline, CLOSESPIDER_TIMEOUT=4, **reactor)
    assert result.kept == ["/x"]
    assert ["crawl closed" in note for note in result.notes] == [True]


class GoesOn(Follow):
    async def parse(self, response):
        if links := response.css("a::attr(href)").getall():
            yield response.follow(links[0])
            yield {"url": (await self.crawler.engine.download_async(scrapy.Request(links[1]))).url}


class Counts:
    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def process_request(self, request):
        self.crawler.stats.max_value("most_active", len(self.crawler.engine.downloader.active))


@pytest.mark.virtual
def test_a_backlog_is_not_held_in_the_downloader(crawl, serve, reactor):
    site = serve([Reply(status=503), rules()])
    result = crawl(*site.urls(200), DOWNLOADER_MIDDLEWARES={OURS: 100, Counts: 1}, **reactor)
    assert result.stats["most_active"] <= 16 + 1  # CONCURRENT_REQUESTS, and robots.txt
    assert len(result.items) == 200


@pytest.mark.slow
@pytest.mark.virtual
@pytest.mark.parametrize("concurrency", [16, *[0] * (scrapy.version_info >= (2, 15))])
def test_max_held_caps_memory_and_drops_nothing(crawl, serve, reactor, concurrency):
    """Each page's callback downloads from a paced site, where it has to wait in place."""
    paced = serve(rules("Crawl-delay: 1"))
    site = serve(routes={f"/{n}": page(f"/{n + 1}", paced.url(f"/{n}")) for n in range(200)})
    settings = {"ROBOTS_MAX_HELD": 30, "DOWNLOADER_MIDDLEWARES": {OURS: 100, Counts: 1}}
    result = crawl(
        site.url("/0"), spider=GoesOn, CONCURRENT_REQUESTS=concurrency, **settings, **reactor
    )
    assert 30 <= result.stats["most_active"] <= 30 + 16 + 2
    assert len(result.items) == 200


@pytest.mark.virtual
def test_concurrent_requests_holds_for_a_backlog(crawl, serve, reactor):
    site = serve(Reply(delay=0.3), default=Reply(page(), delay=0.05))
    result = crawl(*site.urls(30), CONCURRENT_REQUESTS=3, **reactor)
    assert (site.most_in_flight, len(result.items)) == (3, 30)


@pytest.mark.slow
@pytest.mark.virtual
@pytest.mark.parametrize("latency", [0.9, 1, 1.1, 3])
def test_it_holds_across_sites_however_slow_their_rules_are(crawl, serve, latency):
    sites = [serve(latency=latency) for _ in range(60)]
    crawl(*(url for site in sites for url in site.urls(5)), LOG_LEVEL="INFO")
    times = sorted(hit.time for site in sites for hit in site.page_hits)
    assert len(times) == 300
    assert min(later - at for at, later in zip(times, times[16:], strict=False)) >= latency


@pytest.mark.virtual
def test_backlogs_share_the_downloader_with_the_scheduler(crawl, serve):
    slow = serve(Reply(delay=1.5), default=Reply(page(), delay=0.1))
    healthy = serve(routes={"/0": Reply(page("/1"), delay=1), "/1": page("/2")})
    crawl(*slow.urls(120), healthy.url("/0"), CONCURRENT_REQUESTS=4)
    assert healthy.hits[-1].time < slow.hits[-20].time


class LogsInFirst:
    """Makes each page wait for another request, which the gate holds too."""

    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    async def process_request(self, request):
        if request.url.endswith(("/p0", "/p1")):
            await self.crawler.engine.download_async(scrapy.Request(request.url + "/login"))


@pytest.mark.virtual
def test_a_middleware_that_downloads_does_not_deadlock(crawl, serve):
    site = serve(rules("Crawl-delay: 0.1"))
    middlewares = {OURS: 100, LogsInFirst: 200}
    result = crawl(*site.urls(2), DOWNLOADER_MIDDLEWARES=middlewares, CONCURRENT_REQUESTS=1)
    assert result.kept == ["/p0", "/p1"]
    assert min(site.gaps) >= 0.1


class FutureDownloader(Downloader):
    def __init__(self, crawler):
        super().__init__(crawler)
        self._limit = vars(self).pop("total_concurrency")

    def needs_backout(self):
        return len(self.active) >= self._limit


@pytest.mark.virtual
def test_without_lending_the_rules_still_hold(crawl, serve):
    site = serve([Reply(status=503), rules("Disallow: /no", "Crawl-delay: 0.1")])
    result = crawl(*site.urls(20), site.url("/no"), DOWNLOADER=FutureDownloader)
    assert len(result.logged("WARNING", "wait in place")) == 1
    assert len(site.pages) == len(result.items) == 20
    assert min(site.gaps) >= 0.1


def test_many_hanging_sites_stall_nobody(launch, serve):
    hanging, healthy = [serve(HANG) for _ in range(20)], serve(routes=chain(5))
    running = launch(*(site.url() for site in hanging), {"url": healthy.url("/0"), "priority": -1})
    wait_until(lambda: len(healthy.pages) == 5)
    running.interrupt()
    assert len(running.result().items) == 5


class HasFiles(Follow):
    def parse(self, response):
        yield {"url": response.url, "file_urls": response.css("img::attr(src)").getall()}
        yield from response.follow_all(css="a")


@pytest.mark.virtual
def test_files_of_a_paced_host_hold_up_no_other_site(crawl, serve, time_alone, tmp_path):
    alone, files = time_alone(100, latency=0.1), serve(rules("Crawl-delay: 2"))
    routes = {f"/p{n}": f'<img src="{files.url(f"/{n}")}">' + " " * 300_000 for n in range(100)}
    shop, healthy = serve(routes=routes), serve(routes=chain(100), latency=0.1)
    pipeline = {"scrapy.pipelines.files.FilesPipeline": 1}
    settings = {"ITEM_PIPELINES": pipeline, "FILES_STORE": str(tmp_path / "files")}
    result = crawl(*shop.urls(100), healthy.url("/0"), spider=HasFiles, **settings)
    assert (len(result.items), len(files.pages), min(files.gaps) >= 2) == (200, 100, True)
    assert healthy.hits[-1].time < alone * 1.1


@pytest.mark.virtual
def test_a_stop_tells_of_the_files_that_it_loses(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 100"), {"/": page("/a", "/b", "/c")})
    pipeline = {"scrapy.pipelines.files.FilesPipeline": 1}
    settings = {
        "ITEM_PIPELINES": pipeline,
        "FILES_STORE": str(tmp_path),
        "CLOSESPIDER_TIMEOUT": 150,
    }
    result = crawl(site.url(), spider=Media, clean=False, **settings)  # 2.14 logs each as an ERROR
    assert (len(result.items[0]["files"]), result.stats["robotstxt/left_waiting"]) == (1, 2)
    assert len(result.logged("WARNING", "a resume does not bring them back")) == 1
