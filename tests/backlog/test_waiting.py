"""Requests wait in the scheduler, in the user's order, and cost other sites nothing."""

import json
import os
import random
import warnings
from collections import deque

import pytest
import scrapy
from scrapy.pqueues import ScrapyPriorityQueue

from scrapy_robots_ru.crawl import RobotsCrawl
from tests.support.crawl import BY_PRIORITY, FIFO, Follow
from tests.support.site import HANG, Reply, chain, page, rules
from tests.support.virtual import REFUSED, sleep

pytestmark = pytest.mark.virtual

STOCK = {"DOWNLOADER_MIDDLEWARES": {}}
WAITS = {"pace": rules("Crawl-delay: 10"), "hang": HANG, "503": Reply(status=503), "down": REFUSED}


class Foreign:
    """A scheduler that builds none of Scrapy's queues. It notes what is left at the end."""

    def __init__(self, crawler):
        self.crawler, self.queue = crawler, deque()

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def has_pending_requests(self):
        return bool(self.queue)

    def enqueue_request(self, request):
        self.queue.append(request)
        return True

    def next_request(self):
        return self.queue.popleft() if self.queue else None

    def close(self, reason):
        self.crawler.spider.result.notes = sorted(request.url for request in self.queue)


@pytest.fixture(params=["memory", "jobdir", "by priority", "by priority, jobdir"])
def queue(request, tmp_path):
    settings = BY_PRIORITY if "priority" in request.param else {}
    return settings | ({"JOBDIR": str(tmp_path / "job")} if "jobdir" in request.param else {})


@pytest.mark.slow
@pytest.mark.parametrize("wait", WAITS)
def test_a_long_backlog_costs_a_healthy_site_nothing(crawl, serve, time_alone, queue, wait):
    alone = time_alone(20, latency=0.5)
    slow, healthy = serve(WAITS[wait]), serve(routes=chain(20), latency=0.5)
    starts = [*slow.urls(500), {"url": healthy.url("/0"), "priority": -1}]
    result = crawl(*starts, ROBOTS_MAX_HELD=5, CLOSESPIDER_TIMEOUT=20, **queue)
    assert len(healthy.pages) == 20
    # For its first second, an attempt holds others up as Scrapy's own does.
    assert healthy.hits[-1].time < alone * 1.01 + (wait in ("hang", "down"))
    assert result.errors == []
    assert not result.logged("INFO", "out of our reach")


class Links(Follow):
    """The home page gives all requests at once."""

    def parse(self, response):
        if response.url.endswith("/"):
            for number, priority in enumerate([0, 0, 2, 0, 1, 2, 0, 1]):
                request = scrapy.Request(f"http://slow.test/{number}", priority=priority)
                self.crawler.engine.crawl(request)


@pytest.mark.parametrize("order", [{}, FIFO], ids=["lifo", "fifo"])
@pytest.mark.parametrize("outage", [0, 3])
def test_order_within_an_origin_is_stock_scrapys(crawl, serve, queue, order, outage, tmp_path):
    slow, home = serve(host="slow.test"), serve()
    settings = {"spider": Links, "CONCURRENT_REQUESTS": 1, **order, **queue}
    crawl(home.url(), **settings | STOCK | {"JOBDIR": None, "ROBOTSTXT_OBEY": False})
    expected, slow.hits = [hit.path for hit in slow.page_hits], []
    slow.routes["/robots.txt"] = [*[Reply(status=503)] * outage, rules("Crawl-delay: 5")]
    crawl(home.url(), **settings)
    assert [hit.path for hit in slow.page_hits] == expected
    assert len(expected) == 8


class ShortestFirst(ScrapyPriorityQueue):
    def priority(self, request):
        return len(request.url)


def test_the_users_own_priority_queue_holds(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 10"))
    settings = {"SCHEDULER_PRIORITY_QUEUE": ShortestFirst, "JOBDIR": str(tmp_path / "job")}
    starts = [site.url("/" + "a" * length) for length in (1, 5, 3, 6, 2, 4)]
    crawl(*starts, CLOSESPIDER_TIMEOUT=25, **settings)
    crawl(**settings)
    assert [len(hit.path) - 1 for hit in site.page_hits] == [1, 2, 3, 4, 5, 6]


def test_priority_between_origins_holds_where_the_user_chose_it(crawl, serve):
    sites = [serve(latency=1) for _ in range(3)]
    starts = [
        {"url": url, "priority": number} for number, s in enumerate(sites) for url in s.urls(5)
    ]
    crawl(*starts, CONCURRENT_REQUESTS=1, **BY_PRIORITY)
    last = [site.hits[-1].time for site in sites]
    assert last == sorted(last, reverse=True)


def test_slots_of_one_origin_do_not_wait_for_each_other(crawl, serve):
    site = serve()
    starts = [
        {"url": url, "meta": {"download_slot": slot}}
        for slot in ("slow", "quick")
        for url in site.urls(30, f"/{slot}")
    ]
    crawl(*starts, DOWNLOAD_SLOTS={"slow": {"delay": 10}})
    assert max(hit.time for hit in site.hits if "quick" in hit.path) < 1


def test_forbidden_requests_do_not_wait_behind_allowed_ones(crawl, serve, queue):
    site = serve(rules("Crawl-delay: 100", "Disallow: /no"))
    result = crawl(*site.urls(5), *site.urls(5, "/no"), CLOSESPIDER_TIMEOUT=50, **queue)
    assert len(result.errors) == 5


class Unstorable(Follow):
    async def start(self):
        # Scrapy 2.14's own queue leaves a file open for such a request.
        warnings.filterwarnings("ignore", category=ResourceWarning)
        for number, url in enumerate(self.starts):
            meta = {"function": lambda: 0} if number % 2 else {}
            yield scrapy.Request(url, priority=number, meta=meta, errback=self.failed)


def test_requests_that_cannot_be_stored_wait_in_memory(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 10"))
    result = crawl(*site.urls(10), spider=Unstorable, JOBDIR=str(tmp_path / "job"))
    assert len(result.items) == 10
    assert min(site.gaps) >= 10


def test_nor_are_they_lost_when_the_crawl_closes_for_an_outage(crawl, serve, tmp_path):
    site, job = serve(Reply(status=503)), str(tmp_path / "job")
    first = crawl(*site.urls(10), spider=Unstorable, JOBDIR=job)
    site.routes.clear()
    assert (len(first.errors), first.stats["finish_reason"]) == (5, "robots_unreachable")
    assert len(crawl(JOBDIR=job).items) == 5


@pytest.mark.parametrize("settings", [{}, BY_PRIORITY], ids=["default", "by priority"])
@pytest.mark.parametrize("later", [STOCK, {"ROBOTS_DRY_RUN": True}], ids=["removed", "dry run"])
def test_a_job_goes_on_without_the_package(crawl, serve, tmp_path, settings, later):
    site, down = serve(rules("Crawl-delay: 10")), serve(Reply(status=503))
    settings = settings | {"JOBDIR": str(tmp_path / "job")}
    crawl(*site.urls(30), *down.urls(30), CLOSESPIDER_TIMEOUT=25, **settings)
    down.routes.clear()
    crawl(**settings, **later)
    assert site.pages == down.pages == sorted(f"/p{n}" for n in range(30))


def test_what_is_added_to_a_jobdir_has_a_version(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 10"))
    crawl(*site.urls(3), CLOSESPIDER_TIMEOUT=5, JOBDIR=str(tmp_path))
    active = json.loads((tmp_path / "requests.queue/active.json").read_text())
    assert list(active) == [f"robots1|{site.origin}|"]
    assert json.loads((tmp_path / "robots-turns.json").read_text())["version"] == 1


class CountsFiles(Follow):
    def parse(self, response):
        if self.result.world.now > 5:  # until their rules came, Scrapy's own queue had them
            self.crawler.stats.max_value("files", len(os.listdir("/dev/fd")))


@pytest.mark.parametrize("queue", ["jobdir", "by priority, jobdir"], indirect=True)
@pytest.mark.slow
def test_open_files_are_bounded(crawl, serve, queue):
    sites = [serve(rules("Crawl-delay: 10")) for _ in range(300)]
    starts = [url for site in sites for url in site.urls(2)]
    result = crawl(*starts, spider=CountsFiles, LOG_LEVEL="INFO", **queue)
    assert result.stats["files"] < 220
    assert {len(site.hits) for site in sites} == {3}


@pytest.mark.slow
def test_queued_origins_keep_their_rules(crawl, serve, queue):
    sites = [serve(latency=0.1) for _ in range(44)]
    starts = [site.url(f"/{number}") for number in range(6) for site in sites]
    crawl(*starts, ROBOTS_CACHE_SIZE=10, **queue)
    assert {len(site.robots_hits) for site in sites} == {1}


@pytest.mark.slow
def test_a_broad_crawl_keeps_its_rate(crawl, world):
    def rate(paced, down):
        world.sites.clear()
        start, kinds = world.now, [WAITS["pace"]] * paced + [WAITS["503"], REFUSED] * down
        kinds, rng = kinds + [None] * (100 - len(kinds)), random.Random(0)
        sites = [world.serve(robots, latency=rng.uniform(0.5, 1.5)) for robots in kinds]
        starts = [url for site in sites for url in site.urls(25)]
        crawl(*starts, CLOSESPIDER_TIMEOUT=70, ROBOTS_MAX_HELD=20, LOG_LEVEL="INFO")
        return sum(hit.time < start + 70 for site in sites for hit in site.page_hits)

    assert rate(18, 2) >= 0.95 * rate(0, 0) > 800


def test_the_status_line_counts_the_whole_backlog(crawl, serve, queue):
    slow, down = serve(rules("Crawl-delay: 100")), serve(Reply(status=503))
    result = crawl(*slow.urls(361), *down.urls(7), CLOSESPIDER_TIMEOUT=70, **queue)
    assert result.logged("INFO", "367 requests held")[0].endswith(
        f"{slow.origin} (360, about 10:00:00 at its Crawl-delay); "
        f"{down.origin} (7, unreachable: HTTP 503)"
    )


def test_a_scheduler_out_of_reach(crawl, serve, time_alone):
    alone = time_alone(20, latency=0.5)
    slow, healthy = serve(WAITS["pace"]), serve(routes=chain(20), latency=0.5)
    result = crawl(*slow.urls(100), healthy.url("/0"), SCHEDULER=Foreign, CLOSESPIDER_TIMEOUT=25)
    assert len(result.logged("INFO", "The queue of Foreign is out of our reach")) == 1
    assert healthy.hits[-1].time < alone * 1.01
    assert min(slow.gaps) >= 10
    assert sorted(result.notes + [slow.url(path) for path in slow.pages]) == sorted(slow.urls(100))


def test_it_keeps_the_most_and_an_outage_still_ends(crawl, serve):
    slow, down = serve(WAITS["pace"]), serve(WAITS["503"])
    settings = {"SCHEDULER": Foreign, "ROBOTS_MAX_HELD": 10}
    result = crawl(*slow.urls(100), CLOSESPIDER_TIMEOUT=70, **settings)
    assert result.logged("INFO", "ROBOTS_MAX_HELD is reached")
    assert result.stats["downloader/request_count"] == 8
    assert len(crawl(*down.urls(50), **settings).errors) == 50


class WaitsForLogin:
    """Keeps pages until a request that is scheduled after them has been answered."""

    is_logged_in = False

    async def process_request(self, request):
        while "/p" in request.url and not self.is_logged_in:
            await sleep(0.1)

    def process_response(self, request, response):
        self.is_logged_in |= "login" in request.url
        return response


@pytest.mark.parametrize("robots", [page(), rules("Crawl-delay: 1")], ids=["open", "paced"])
def test_a_middleware_that_waits_for_a_scheduled_request(crawl, serve, robots):
    site = serve(robots)
    middlewares = {"scrapy_robots_ru.RobotsTxtMiddleware": 100, WaitsForLogin: 200}
    starts = [*site.urls(10), {"url": site.url("/login"), "priority": -1}]
    assert len(crawl(*starts, DOWNLOADER_MIDDLEWARES=middlewares).items) == 11


class LooksInside(Follow):
    def parse(self, response):
        self.result.notes.append(type(self.crawler.engine._slot.scheduler.mqs.pqueues))


def test_the_queues_own_attributes_stay_in_reach(crawl, serve):
    assert issubclass(crawl(serve().url(), spider=LooksInside).notes[0], dict)


class CountsOrigins(Follow):
    def parse(self, response):
        yield from map(scrapy.Request, self.settings["LINKS"] * (response.url == self.starts[0]))
        origins = RobotsCrawl.of(self.crawler).downloading.origins
        self.crawler.stats.max_value("most_origins", len(list(origins)))


def test_hosts_that_are_queued_on_disk_stay_within_the_cache_size(crawl, serve, tmp_path):
    first, *sites = [serve(rules("Disallow: /no")) for _ in range(300)]
    links = [site.url(path) for site in sites for path in ("/a", "/no")]
    settings = {"JOBDIR": str(tmp_path / "job"), "ROBOTS_CACHE_SIZE": 50, **BY_PRIORITY}
    result = crawl(first.url(), spider=CountsOrigins, LINKS=links, LOG_LEVEL="INFO", **settings)
    assert result.stats["most_origins"] == 50
    assert {len(site.robots_hits) for site in sites} == {1}
    assert [site.pages for site in sites] == [["/a"]] * 299
