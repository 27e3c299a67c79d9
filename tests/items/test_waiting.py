"""An item that waits for its page is a request like any other."""

import pickle
from urllib.parse import quote

import pytest
from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from tests.support.crawl import BY_PRIORITY, FIFO, OURS, Result
from tests.support.feeds import ON, ReadsAFeed, with_feed, with_feeds
from tests.support.site import Reply, chain, page, redirect, rules, tag
from tests.support.virtual import During, sleep

pytestmark = pytest.mark.virtual

PACED = rules("Crawl-delay: 10")


@pytest.fixture
def job(tmp_path):
    return {"JOBDIR": str(tmp_path / "job")}


@pytest.fixture(params=["job", "job by priority", "redis"])
def stored(request, job):
    if request.param == "redis":
        return request.getfixturevalue("redis").scheduler
    return job if request.param == "job" else job | BY_PRIORITY


def test_a_stop_and_a_resume_lose_no_item(crawl, serve, stored):
    routes = {"/p3": tag("noindex"), "/p4": redirect("/moved"), "/p5": [Reply(status=500), page()]}
    site = serve(PACED, routes)
    feed = with_feed(site, [*site.urls(20), site.url("/p0")])
    runs = [crawl(feed, spider=ReadsAFeed, CLOSESPIDER_TIMEOUT=35, **stored, **ON)]
    left = 21 - len(runs[0].items) - len(runs[0].records)
    assert runs[0].stats["robotstxt/items_left_waiting"] == left > 10
    while runs[-1].stats["finish_reason"] != "finished":
        runs.append(crawl(feed, spider=ReadsAFeed, CLOSESPIDER_TIMEOUT=35, **stored, **ON))
    kept = sorted(path for run in runs for path in run.kept)
    assert kept == sorted(["/p0", *(f"/p{n}" for n in range(20) if n != 3)])
    assert [drop for run in runs for drop in run.dropped] == [("noindex", "/p3")]
    assert [note for run in runs for note in run.notes] == [feed]
    assert not any("scheduler/unserializable" in run.stats or run.errors for run in runs)
    assert not runs[0].logged("WARNING", "are lost")
    assert "left waiting" not in runs[-1].log.lower()


def test_a_rate_limit_costs_no_item(crawl, serve):
    site = serve(default=During(0, 300, Reply(status=429, headers={"Retry-After": "60"})))
    result = crawl(with_feed(site, site.urls(40)), spider=ReadsAFeed, **ON)
    assert (len(result.items), result.records) == (40, [])


def test_an_outage_keeps_them_for_the_next_run(crawl, serve, job):
    site, down = serve(), serve(Reply(status=503))
    result = crawl(with_feed(site, down.urls(5)), spider=ReadsAFeed, **job, **ON)
    assert (result.stats["finish_reason"], result.records) == ("robots_unreachable", [])
    down.routes["/robots.txt"] = rules("Disallow: /p0")
    assert crawl(spider=ReadsAFeed, **job, **ON).kept == ["/p1", "/p2", "/p3", "/p4"]


def test_without_a_stored_queue_a_stop_counts_them(crawl, serve, world):
    site = serve(rules("Crawl-delay: 100"))
    result = crawl(with_feed(site, site.urls(50)), spider=ReadsAFeed, CLOSESPIDER_TIMEOUT=150, **ON)
    assert (len(result.items), result.records, world.now < 152) == (1, [], True)
    assert "\n  Items left waiting for their pages: 49" in result.log
    assert result.logged("WARNING", "49 item(s) wait for their pages, so they are lost")
    assert result.stats["robotstxt/items_lost"] == 49


@pytest.fixture
def stopped(crawl, serve, job):
    """A site whose job was stopped while the items for /p0 and /p1 waited."""
    site = serve(PACED, {"/p1": tag("noindex")})
    crawl(with_feed(site, site.urls(2)), spider=ReadsAFeed, CLOSESPIDER_TIMEOUT=5, **job, **ON)
    return site


@pytest.mark.parametrize("dry_run", [False, True])
def test_stored_items_are_judged_though_the_option_is_off(crawl, stopped, job, dry_run):
    result = crawl(spider=ReadsAFeed, ROBOTS_DRY_RUN=dry_run, **job)
    assert result.kept == (["/p0", "/p1"] if dry_run else ["/p0"])
    assert (result.dropped, result.notes) == ([("noindex", "/p1")], [])


class NotesMeta(ReadsAFeed):
    def parse(self, response):
        self.result.notes.append(response.meta["_robots_item"])


def test_without_the_package_parse_gets_the_page_with_the_item(crawl, stopped, job, tmp_path):
    files = [path for path in (tmp_path / "job").rglob("*") if path.is_file()]
    assert not any(b"scrapy_robots_ru" in path.read_bytes() for path in files)
    result = crawl(spider=NotesMeta, DOWNLOADER_MIDDLEWARES={}, **job)
    first = min(result.notes, key=lambda stored: stored["url"])
    assert first | {"id": "0123456789ab-0"} == in_format_1(stopped)


def in_format_1(site):
    return {
        "version": 1,
        "id": "0123456789ab-0",
        "item": {"url": site.url("/p0")},
        "url": site.url("/p0"),
        "list_url": site.url("/feed"),
        "list_noindex_rule": None,
        "list_noindex_line": None,
    }


def test_format_1_is_read(crawl, serve):
    site = serve()
    start = {"url": site.url("/p0"), "meta": {"_robots_item": in_format_1(site)}}
    result = crawl(start, spider=ReadsAFeed, **ON)
    assert (result.kept, result.notes) == (["/p0"], [])


def test_an_item_of_a_later_format_is_an_error_and_reaches_no_callback(crawl, serve):
    site = serve()
    start = {"url": site.url(), "meta": {"_robots_item": {"version": 2}}}
    result = crawl(start, spider=ReadsAFeed, clean=False, **ON)
    assert len(result.logged("ERROR", "a later release has stored it")) == 1
    assert (site.pages, result.notes, result.errors) == ([], [], [])


class Unpicklable(str):
    def __reduce__(self):
        raise pickle.PicklingError


class GivesUnpicklables(ReadsAFeed):
    def item_for(self, url):
        return {"url": url, "odd": Unpicklable()}


class Cleans:
    def process_item(self, item):
        del item["odd"]
        return item


def test_an_item_that_cannot_be_stored_waits_in_memory(crawl, serve, stored):
    site = serve(PACED, {"/p1": tag("noindex"), "/p2": redirect("/p1", 301)})
    feed = with_feed(site, site.urls(6))
    result = crawl(feed, spider=GivesUnpicklables, ITEM_PIPELINES={Cleans: 1}, **stored, **ON)
    assert result.kept == ["/p0", "/p3", "/p4", "/p5"]
    assert result.dropped == [("noindex", "/p1"), ("noindex", "/p2")]
    assert min(site.gaps) >= 10
    assert len(result.logged("WARNING", "cannot store an item")) == ("JOBDIR" not in stored)


class GivesSomeUnpicklables(ReadsAFeed):
    def item_for(self, url):
        return {"url": url, "odd": Unpicklable() if "/odd" in url else ""}


def test_a_stop_tells_the_items_that_a_jobdir_could_not_store_as_lost(crawl, serve, job):
    site = serve(PACED)
    feed = with_feed(site, site.urls(5) + site.urls(7, "/odd"))
    settings = {"ITEM_PIPELINES": {Cleans: 1}, **job, **ON}
    first = crawl(feed, spider=GivesSomeUnpicklables, CLOSESPIDER_TIMEOUT=35, **settings)
    resumed = crawl(spider=GivesSomeUnpicklables, **settings)
    lost = 12 - len(first.items) - len(resumed.items)
    assert 0 < first.stats["robotstxt/items_lost"] == lost < 7
    assert first.stats["robotstxt/items_left_waiting"] == len(resumed.items) > 0
    assert first.logged("WARNING", f"{lost} item(s) wait for their pages, so they are lost")


def test_a_stop_records_the_items_that_redis_could_not_store(crawl, serve, redis, world):
    site = serve(rules("Crawl-delay: 100"))
    settings = {"CLOSESPIDER_TIMEOUT": 50, **redis.scheduler, **ON}
    result = crawl(with_feed(site, site.urls(9)), spider=GivesUnpicklables, **settings)
    assert [reason for reason, _ in result.dropped] == ["unreachable"] * 9
    assert world.now < 52


@pytest.mark.parametrize("settings", [{}, FIFO, {"DEPTH_PRIORITY": -1}])
def test_items_go_ahead_of_further_lists(crawl, serve, settings):
    site = serve(PACED)
    crawl(with_feeds(site, 3, 10), spider=ReadsAFeed, **settings, **ON)
    assert [n for n, hit in enumerate(site.page_hits) if "feed" in hit.path] == [0, 11, 22]


def test_the_pages_count_for_no_limit_of_pages_or_depth(crawl, serve):
    site = serve(PACED)
    first = with_feeds(site, 12, 10)
    result = crawl(first, spider=ReadsAFeed, CLOSESPIDER_PAGECOUNT=12, **ON)  # and robots.txt
    assert (len(result.items), result.stats["robotstxt/items_left_waiting"]) == (100, 10)
    assert len(crawl(first, spider=ReadsAFeed, DEPTH_LIMIT=1, **ON).items) == 20


def test_a_limit_of_items_stops_the_fetches(crawl, serve):
    site = serve(PACED)
    result = crawl(with_feeds(site, 3, 10), spider=ReadsAFeed, CLOSESPIDER_ITEMCOUNT=5, **ON)
    assert (len(result.items), len(site.pages)) == (5, 6)


class Counts(BaseSpiderMiddleware):
    def __init__(self, crawler):
        super().__init__(crawler)
        crawler.signals.connect(self.scraped, signals.item_scraped)

    def process_spider_input(self, response):
        self.crawler.stats.inc_value("responses")

    def get_processed_item(self, item, response):
        return item | {"times": item.get("times", 0) + 1}

    def scraped(self, item, response):
        self.crawler.stats.inc_value(f"from {response.url}")


def test_spider_middlewares_see_an_item_once_and_never_its_page(crawl, serve, reactor):
    site = serve()
    feed = with_feed(site, site.urls(3))
    result = crawl(feed, spider=ReadsAFeed, SPIDER_MIDDLEWARES={Counts: 5}, **ON, **reactor)
    assert [item["times"] for item in result.items] == [1] * 3
    assert (result.stats["responses"], result.stats[f"from {feed}"]) == (1, 3)


def test_a_large_feed_of_a_paced_site_holds_up_no_other(crawl, serve, time_alone):
    alone = time_alone(100, latency=0.1)
    site, healthy = serve(PACED, latency=1), serve(routes=chain(100), latency=0.1)
    settings = {"SCRAPER_SLOT_MAX_ACTIVE_SIZE": 10_000, "LOG_LEVEL": "INFO"}
    feed = with_feed(site, site.urls(300))
    result = crawl(feed, healthy.url("/0"), spider=ReadsAFeed, **settings, **ON)
    assert len(result.items) == 400
    assert healthy.hits[-1].time < alone * 1.05


class FollowsByHand(ReadsAFeed):
    def item_for(self, url):
        return Request(url, priority=100)


def test_that_of_a_slow_site_costs_others_what_the_spiders_own_requests_would(crawl, serve, world):
    site, healthy = serve(latency=1), serve(routes=chain(50), latency=0.1)
    starts = with_feed(site, site.urls(100)), healthy.url("/0")
    crawl(*starts, spider=FollowsByHand, DOWNLOADER_MIDDLEWARES={})
    by_hand = healthy.hits[-1].time
    world.now = 0
    crawl(*starts, spider=ReadsAFeed, **ON)
    assert healthy.hits[-1].time < by_hand * 1.05


def test_items_do_not_hold_up_their_lists_other_links(crawl, serve):
    site, other = serve(PACED), serve()
    feed = with_feed(site, site.urls(50))
    site.routes["/feed"].headers["Next"] = other.url()
    crawl(feed, spider=ReadsAFeed, **ON)
    assert other.page_hits[0].time < 1


class ThroughAService:
    """Builds its request anew, with none of the meta."""

    def process_request(self, request):
        if "/p" in request.url and "service.test" not in request.url:
            return Request(f"http://service.test/?url={quote(request.url)}", request.callback)
        return None


def test_an_item_follows_the_request_that_a_middleware_sends_in_its_place(crawl, serve, job):
    site = serve()
    serve(host="service.test", routes={f"/?url={quote(site.url('/p1'))}": tag("noindex")})
    feed = with_feed(site, site.urls(3))
    middlewares = {OURS: 100, ThroughAService: 543}
    result = crawl(feed, spider=ReadsAFeed, DOWNLOADER_MIDDLEWARES=middlewares, **job, **ON)
    assert (result.kept, result.dropped) == (["/p0", "/p2"], [("noindex", "/p1")])
    assert result.notes == [feed]


def test_a_forbidden_page_is_one_drop_if_the_service_comes_first(crawl, serve):
    site, _ = serve(rules("Disallow: /p1")), serve(host="service.test")
    middlewares = {ThroughAService: 60, OURS: 100}
    feed = with_feed(site, site.urls(2))
    result = crawl(feed, spider=ReadsAFeed, DOWNLOADER_MIDDLEWARES=middlewares, **ON)
    assert (result.kept, result.dropped) == (["/p0"], [("disallow", "/p1")])


class IgnoresPages(ReadsAFeed):
    async def start(self):
        self.crawler.signals.connect(self.scheduled, signals.request_scheduled)
        async for request in super().start():
            yield request

    def scheduled(self, request):
        if "/p" in request.url:
            raise IgnoreRequest


def test_an_item_whose_request_is_kept_from_the_scheduler_is_judged_all_the_same(crawl, serve):
    site = serve(routes={"/p1": tag("noindex")})
    result = crawl(with_feed(site, site.urls(3)), spider=IgnoresPages, **ON)
    assert (result.kept, result.dropped) == (["/p0", "/p2"], [("noindex", "/p1")])


class NeedsAKey:
    def process_request(self, request):
        if "/p" in request.url:
            request.headers["X-Account"] = request.meta["account"]


def test_a_middlewares_bug_gets_one_error_with_its_traceback(crawl, serve):
    site = serve()
    settings = {"DOWNLOADER_MIDDLEWARES": {OURS: 100, NeedsAKey: 543}, **ON}
    result = crawl(with_feed(site, site.urls(3)), spider=ReadsAFeed, clean=False, **settings)
    assert (len(result.records), len(result.logged("ERROR"))) == (3, 1)
    assert "KeyError: 'account'\n" in result.log.partition("Traceback")[2]


class SlowPipeline:
    inside = 0

    async def process_item(self, item):
        self.inside += 1
        Result.current.notes.append(self.inside)
        await sleep(1)
        self.inside -= 1
        return item


def test_concurrent_items_bounds_a_lists_items_in_the_pipelines(crawl, serve, reactor):
    site = serve()
    settings = {
        "ITEM_PIPELINES": {SlowPipeline: 1},
        "CONCURRENT_ITEMS": 2,
        "CLOSESPIDER_TIMEOUT": 9,
    }
    result = crawl(with_feed(site, site.urls(40)), spider=ReadsAFeed, **settings, **ON, **reactor)
    assert (len(result.items), max(result.notes[1:])) == (40, 2)
