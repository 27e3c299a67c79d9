"""Crawl-delay, by the time at which the site sees each request."""

from collections import Counter
from statistics import mean
from urllib.parse import quote

import pytest
import scrapy
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.extensions.httpcache import FilesystemCacheStorage
from scrapy.http import HtmlResponse

from tests.support.crawl import OURS, Follow
from tests.support.site import Reply, chain, page, redirect, rules
from tests.support.virtual import World, answer, sleep

pytestmark = pytest.mark.virtual

DELAY = 0.3
PACED = rules(f"Crawl-delay: {DELAY}", "Disallow: /no")
NEVER = rules("Crawl-delay: 200", "Disallow: /no")


def test_every_reactor(crawl, serve, reactor):
    site = serve(PACED)
    result = crawl(*site.urls(6), **reactor)
    assert len(site.gaps) == 5
    assert min(site.gaps) >= DELAY
    assert len(result.logged("INFO", "has a Crawl-delay")) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOAD_DELAY": DELAY},
        {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.01},
        {"DOWNLOAD_SLOTS": {"site1.test": {"delay": 0.01, "concurrency": 4}}},
        {"ROBOTS_CACHE_TTL": 0.2},
        {"DOWNLOADER_MIDDLEWARES": {OURS: 999}},
    ],
    ids=str,
)
def test_no_setting_undercuts_it(crawl, serve, settings):
    site = serve(PACED)
    assert len(crawl(*site.urls(7), **settings).items) == 7
    assert min(site.gaps) >= DELAY


def test_slots_retries_and_redirects(crawl, serve):
    site = serve(PACED, {"/flaky": [Reply(status=500), Reply(status=500), page()]})
    other = serve(routes={f"/p{n}": redirect(site.url(f"/r{n}")) for n in range(3)})
    slotted = [{"url": url, "meta": {"download_slot": url}} for url in site.urls(3)]
    crawl(site.url("/flaky"), *slotted, *other.urls(3))
    assert len(site.pages) == 9
    assert min(site.gaps) >= DELAY


@pytest.mark.parametrize("concurrency", [1, 8])
def test_no_bunch_behind_a_slow_response(crawl, serve, concurrency, reactor):
    site = serve(PACED, {"/slow": Reply(page(), delay=1.3)})
    first = {"url": site.url("/slow"), "priority": 1}
    slotted = [{"url": url, "meta": {"download_slot": url}} for url in site.urls(3, "/own")]
    crawl(first, *slotted, *site.urls(2), CONCURRENT_REQUESTS_PER_DOMAIN=concurrency, **reactor)
    assert len(site.pages) == 6
    assert min(site.gaps) >= DELAY


class CollectsSlots(Follow):
    def parse(self, response):
        self.crawler.engine.downloader._slot_gc(age=0)
        yield from super().parse(response)


def test_collected_slot_and_evicted_rules(crawl, serve):
    site, other = serve(PACED), serve()
    for n in range(4):
        site.routes[f"/{n}"] = page(other.url(f"/{n}"))
        other.routes[f"/{n}"] = page(site.url(f"/{n + 1}"))
    crawl(site.url("/0"), spider=CollectsSlots, ROBOTS_CACHE_SIZE=1)
    assert len(site.robots_hits) == len(site.pages) == 5
    assert min(site.gaps) >= DELAY


def test_new_rules_apply_to_held_requests(crawl, serve):
    site = serve([rules("Crawl-delay: 0.3"), rules("Crawl-delay: 0.6", "Disallow: /no")])
    result = crawl(*site.urls(3), {"url": site.url("/no"), "priority": -1}, ROBOTS_CACHE_TTL=0.25)
    assert result.failed == [("/no", "RobotsForbidden")]
    assert site.gaps[-1] >= 0.6


def test_larger_delay_of_the_user_wins(crawl, serve):
    site = serve(PACED)
    crawl(*site.urls(4), DOWNLOAD_DELAY=0.6, RANDOMIZE_DOWNLOAD_DELAY=False)
    assert min(site.gaps) >= 0.6 - 1e-4  # Scrapy counts from its slot


def test_first_page_and_forbidden_requests_do_not_wait(crawl, serve, world):
    site = serve(NEVER, {"/": page("/no1", "/no2")})
    result = crawl(*site.urls(3, "/no-"), site.url())
    assert (result.kept, len(result.errors)) == (["/"], 5)
    assert world.now < 5


def test_cache_hits_take_no_turn(crawl, serve, world, tmp_path, reactor):
    site = serve(NEVER, {"/new": page(*[f"/p{n}" for n in range(40)])})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache"), **reactor}
    crawl(*site.urls(40), ROBOTS_MAX_CRAWL_DELAY=0, **cache)
    assert len(crawl(*site.urls(20), site.url("/new"), **cache).items) == 41
    assert len(site.pages) == 41
    assert world.now < 5


class Intercepts:
    def process_request(self, request):
        if "/ignored" in request.url:
            raise scrapy.exceptions.IgnoreRequest
        return request.replace(url="data:," + request.url[-1]) if "/moved" in request.url else None


def test_a_request_that_is_not_sent_gives_its_turn_back(crawl, serve, world):
    site = serve(NEVER)
    starts = [
        *site.urls(3, "/ignored"),
        *site.urls(3, "/moved"),
        {"url": site.url(), "priority": -1},
    ]
    assert len(crawl(*starts, DOWNLOADER_MIDDLEWARES={OURS: 100, Intercepts: 200}).items) == 4
    assert world.now < 5


def test_higher_priority_goes_first(crawl, serve, reactor):
    site = serve(Reply(rules("Crawl-delay: 0.05"), delay=0.5))
    crawl(*({"url": site.url(f"/{n}"), "priority": n} for n in (2, 5, 1, 4, 3)), **reactor)
    assert [hit.path for hit in site.page_hits] == ["/5", "/4", "/3", "/2", "/1"]


def test_cap(crawl, serve):
    site = serve(NEVER)
    result = crawl(*site.urls(4), ROBOTS_MAX_CRAWL_DELAY=DELAY, ROBOTS_CACHE_TTL=0.2)
    assert min(site.gaps) >= DELAY
    assert len(result.logged("WARNING", "ROBOTS_MAX_CRAWL_DELAY")) == 1


def test_a_slow_crawl_explains_itself(crawl, serve):
    sites = [serve(NEVER) for _ in range(12)]
    starts = [url for site in sites for url in site.urls(4)]
    result = crawl(*starts, LOGSTATS_INTERVAL=0.5, CLOSESPIDER_TIMEOUT=3)
    assert len(result.logged("INFO", "has a Crawl-delay")) == 10
    line = result.logged("INFO", "36 requests held for http://site")[0]
    assert "(3, about 0:10:00 at its Crawl-delay); and 7 more" in line


@pytest.mark.parametrize("latency", [0.001, 0.1, 0.5, 0.9])
def test_the_mean_gap_is_within_five_percent(crawl, serve, latency):
    site = serve(rules("Crawl-delay: 1"), latency=latency)
    crawl(*site.urls(80))
    assert min(site.gaps) >= 1
    assert mean(site.gaps) < 1.05


@pytest.mark.parametrize("slow", [0, 1, 6])
@pytest.mark.parametrize("connecting", [0.4, 0.98, 3])
def test_a_request_that_is_slow_to_reach_the_server(crawl, serve, slow, connecting):
    site = serve(rules("Crawl-delay: 1"), latency=0.2)
    starts = [{"url": url} for url in site.urls(10)]
    starts[slow]["meta"] = {"connecting": connecting}
    crawl(*starts)
    assert min(site.gaps) >= 1


def test_connections_that_are_opened_beside_slow_bodies(crawl, serve):
    site = serve(rules("Crawl-delay: 1"))
    slow = {"connecting": 0.4, "reading": 5}
    crawl(*({"url": url, "meta": slow if n < 4 else {}} for n, url in enumerate(site.urls(9))))
    assert 1 <= min(site.gaps) <= max(site.gaps) < 1.5


class FetchesItself:
    async def process_request(self, request):
        if not request.url.endswith("/robots.txt"):
            await sleep([0, 0.25, 2][int(request.url[-1]) % 3])
            reply = await answer(World.current.sites["site1.test"], request)
            return HtmlResponse(request.url, status=reply.status, headers=reply.headers)
        return None


class Service:
    """Replaces a page's request with one to its own host, which then fetches the page."""

    def process_request(self, request):
        if "site1.test/p" in request.url:
            return request.replace(url="http://service.test/?url=" + quote(request.url, safe=""))
        return None


def test_a_later_middleware_that_fetches_the_page_itself(crawl, serve, reactor):
    refusal = Reply(status=429, headers={"Retry-After": 50})
    site = serve(PACED, {"/p3": [Reply(status=500), page()], "/p5": [refusal, page()]})
    crawl(*site.urls(12), DOWNLOADER_MIDDLEWARES={OURS: 100, FetchesItself: 800}, **reactor)
    assert len(site.pages) == 14
    assert DELAY <= min(site.gaps) < 50 <= max(site.gaps)


@pytest.mark.parametrize("priority", [50, 700])
def test_a_middleware_that_sends_it_to_a_service(crawl, serve, tmp_path, priority):
    site = serve(rules("Crawl-delay: 10", "Disallow: /p3"))
    service, other = serve(host="service.test"), serve(routes=chain(5))
    settings = {"DOWNLOADER_MIDDLEWARES": {OURS: 100, Service: priority}, "JOBDIR": str(tmp_path)}
    first = crawl(*site.urls(8), other.url("/0"), CLOSESPIDER_TIMEOUT=25, **settings)
    second = crawl(**settings)
    assert first.dropped + second.dropped == [("disallow", "/p3")]
    assert (len(service.pages), site.pages) == (7, [])
    assert 10 <= min(service.gaps) <= max(service.gaps) < 10.5
    assert other.hits[-1].time < 1


class Three(Follow):
    """Starts two more spiders in its process."""

    async def start(self):
        runner = AsyncCrawlerRunner(self.settings.copy_to_dict())
        for part in (self.starts[0::3], self.starts[1::3]):
            runner.crawl(Follow, starts=part, result=self.result)
        for url in self.starts[2::3]:
            yield scrapy.Request(url)
        await runner.join()


def test_spiders_of_one_process_share_the_turns(crawl, serve):
    site = serve(rules("Crawl-delay: 1"))
    crawl(*site.urls(30), spider=Three)
    assert (len(site.pages), len(site.robots_hits)) == (30, 3)
    assert 1 <= min(site.gaps) <= mean(site.gaps) < 1.05


def test_across_a_stop_and_resume(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 6"))
    crawl(*site.urls(4), JOBDIR=str(tmp_path), CLOSESPIDER_TIMEOUT=7)
    crawl(JOBDIR=str(tmp_path))
    assert site.gaps == pytest.approx([6.01] * 3, abs=0.01)


@pytest.mark.parametrize("saved", ["{", "[]", '{"version": 2}', '{"version": 1, "turns": [1]}'])
def test_damaged_turns_do_not_stop_a_resume(crawl, serve, tmp_path, saved):
    (tmp_path / "robots-turns.json").write_text(saved)
    result = crawl(serve(PACED).url(), JOBDIR=str(tmp_path))
    assert (result.kept, len(result.logged("WARNING", "could not be read"))) == (["/"], 1)


class CountsReads(FilesystemCacheStorage):
    def retrieve_response(self, spider, request):
        spider.result.notes.append(request.url)
        return super().retrieve_response(spider, request)


@pytest.mark.virtual
@pytest.mark.parametrize("job", [None, "job"])
def test_a_cache_entry_is_read_once_more_than_by_scrapy(crawl, serve, tmp_path, job):
    site = serve(rules("Crawl-delay: 10"), {"/": page(*(f"/link{n}" for n in range(9)))})
    cache = {"HTTPCACHE_DIR": str(tmp_path / "cache"), "HTTPCACHE_STORAGE": CountsReads}
    for run in ("misses", "hits"):
        settings = {"HTTPCACHE_ENABLED": True, "JOBDIR": job and str(tmp_path / run), **cache}
        reads = Counter(crawl(site.url(), *site.urls(30), **settings).notes)
        assert (len(reads), max(reads.values())) == (41, 2)


@pytest.mark.virtual
def test_turns_that_cannot_be_saved_cost_only_a_warning(crawl, serve, tmp_path):
    (tmp_path / "robots-turns.json").mkdir()
    result = crawl(*serve(rules("Crawl-delay: 5")).urls(2), JOBDIR=str(tmp_path))
    assert (len(result.items), len(result.logged("WARNING", "could not be written"))) == (2, 1)


@pytest.mark.virtual
def test_only_recent_turns_are_saved(crawl, serve, tmp_path):
    early, late = serve(rules("Crawl-delay: 1")), serve(rules("Crawl-delay: 60"))
    crawl(early.url(), *late.urls(2), JOBDIR=str(tmp_path))
    saved = (tmp_path / "robots-turns.json").read_text()
    assert (early.host in saved, late.host in saved) == (False, True)


@pytest.mark.virtual
def test_other_sites_in_its_slot_keep_their_jitter(crawl, serve):
    paced, other = serve(rules("Crawl-delay: 2")), serve(routes=chain(60))
    starts = [{"url": url, "meta": {"download_slot": other.host}} for url in paced.urls(3)]
    crawl(*starts, other.url("/0"), DOWNLOAD_DELAY=1)
    assert max(other.gaps[-40:]) - min(other.gaps[-40:]) > 0.2
