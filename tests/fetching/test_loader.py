"""Hours of backoff and expiry on a clock of the test's own."""

import gc
import time
import tracemalloc
from itertools import pairwise
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.settings import Settings
from twisted.internet import task
from twisted.internet.defer import Deferred

from scrapy_robots_ru import RobotsTxt
from scrapy_robots_ru.base.clock import Clock
from scrapy_robots_ru.base.config import Config
from scrapy_robots_ru.base.events import Events
from scrapy_robots_ru.exceptions import CrawlClosing
from scrapy_robots_ru.fetching.loader import Loader
from scrapy_robots_ru.origins import cache as cache_module
from scrapy_robots_ru.origins.cache import Origins
from scrapy_robots_ru.origins.origin import CachedRobotsTxt
from scrapy_robots_ru.origins.outcome import Failed, Fetched
from scrapy_robots_ru.pacing.pace import Paces
from scrapy_robots_ru.reporting.summary import Summary

DOWN = Failed("HTTP 503", is_transient=True)
PAGE = Request("http://a/")


class FakeClock(Clock):
    def __init__(self):
        super().__init__(lambda: False)
        self.time = task.Clock()
        self.now, self._call_later = self.time.seconds, self.time.callLater
        self.start, self._awaitable = Deferred.fromCoroutine, lambda deferred: deferred


class World:
    """A store, with the site that it asks and the listener that it tells."""

    def __init__(self, answer=None, **settings):
        self.clock = FakeClock()
        config, events = Config(Settings(settings)), Events()
        context = SimpleNamespace(config=config, clock=self.clock, events=events)
        context.crawler = context.engine = context.stats = None
        context.log, context.announce = SimpleNamespace(warning=self.gave_up), lambda *_: None
        self.cache = Origins(context, Paces(context))
        self.loader = Loader(context, self.cache, self)
        self.answer, self.body, self.asked, self.warnings = answer, b"", [], 0

    async def fetch(self, attempt):
        self.asked.append(self.clock.now())
        if self.answer == "hang":
            await self.clock.sleep(attempt.timeout)
            return DOWN
        return self.answer or Fetched(200, self.body, time.time())

    def gave_up(self, *_):
        self.warnings += 1

    def load(self, origin="a"):
        results = []
        self.clock.start(self.loader.rules(self.cache.named(origin), PAGE)).addBoth(results.append)
        return results

    def wait(self, seconds, step=0.25):
        self.clock.time.pump([step] * round(seconds / step))


def test_backoff_then_probes():
    world = World(DOWN)
    first = world.load()
    world.wait(119.75)
    assert first == []
    world.wait(0.25)
    assert first == world.load() == [DOWN]
    assert [b - a for a, b in pairwise(world.asked)] == [1, 2, 4, 8, 16, 30, 30, 29]
    assert world.clock.time.getDelayedCalls() in ([], [world.clock._timers[world.clock._ticker]])
    world.wait(30)
    assert world.load() == [DOWN]
    world.answer = None
    assert world.load() == [DOWN]
    world.wait(40)  # a quarter of the outage so far
    assert isinstance(world.load()[0], CachedRobotsTxt)
    assert world.warnings == 1
    assert not world.clock.time.getDelayedCalls()


def waiting_crowd():
    """Fifty requests whose robots.txt has just come, before any timer has run."""
    world, answer = World(), Deferred()
    world.fetch = lambda *_: answer
    crowd = [world.load() for _ in range(50)]
    answer.callback(Fetched(200, b"", time.time()))
    return world, crowd


def test_a_crowd_is_woken_a_few_at_a_time():
    world, crowd = waiting_crowd()
    assert [bool(each) for each in crowd] == [True] * 16 + [False] * 34
    world.wait(0.25)
    assert [type(result) for (result,) in crowd] == [CachedRobotsTxt] * 50


def test_closing_reaches_those_not_woken_yet():
    world, crowd = waiting_crowd()
    world.clock.stop()
    assert [failure.type for (failure,) in crowd[16:]] == [CrawlClosing] * 34
    assert world.clock.time.getDelayedCalls() == []


def test_retry_after_beyond_the_wait_is_respected():
    world = World(
        Failed("HTTP 429", is_transient=True, retry_after=3600), ROBOTS_UNREACHABLE_WAIT=120
    )
    results = world.load()
    world.wait(3599, step=1)
    assert results == world.load() == [world.answer]
    assert world.asked == [0]


def test_a_hanging_probe_holds_requests_for_a_moment_only():
    world = World("hang", DOWNLOAD_TIMEOUT=30)
    world.load()
    world.wait(200)
    probing = world.load()
    world.wait(1.25)
    assert probing == world.load() == [DOWN]


def test_an_old_failure_gets_the_whole_wait_again():
    world = World(DOWN)
    world.load()
    world.wait(1000, step=1)
    results = world.load()
    world.wait(60)
    world.answer = None
    world.wait(30)
    assert isinstance(results[0], CachedRobotsTxt)


def test_expiry_keeps_the_last_good_copy():
    world = World()
    good = world.load()
    world.wait(86_000, step=1000)
    assert [world.cache.named("a").current_rules] == good
    world.wait(1000, step=1000)
    assert world.cache.named("a").current_rules is None
    world.answer = DOWN
    assert world.load() == good
    assert len(world.asked) == 2


def test_a_waiting_origin_is_never_evicted():
    world = World(DOWN, ROBOTS_CACHE_SIZE=3)
    waiting = world.load("waiting")
    world.answer = None
    for origin in "abcdefgh":
        world.load(origin)
    assert len(list(world.cache)) == 3
    assert world.cache.named("waiting").last_known == DOWN
    world.wait(1)
    assert isinstance(waiting[0], CachedRobotsTxt)


def test_many_origins_leave_nothing_behind():
    world = World(ROBOTS_CACHE_SIZE=100)
    for number in range(3000):
        world.load(str(number))
    world.wait(1)
    assert len(list(world.cache)) == 100
    assert not world.clock.time.getDelayedCalls()
    assert not world.clock._tasks | world.clock._waiters.keys()


def test_huge_files_are_bounded_by_bytes(monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_BYTES", 2**20)
    world = World()
    world.body = b"User-agent: *\n" + b"".join(b"Disallow: /%d\n" % n for n in range(2000))
    for number in range(20):
        assert isinstance(world.load(str(number))[0], CachedRobotsTxt)
    assert len(list(world.cache)) == 4  # of 31 KB, counted as 249 KB each


@pytest.mark.parametrize(
    "line",
    [b"Disallow:/%d\n", b"Disallow: /*a%d*b\n", b"Clean-param: a%d&b&c\n", b"Allow: /\xea%d\n"],
)
def test_the_size_of_rules_is_no_less_than_what_they_allocate(line):
    body = b"User-agent: *\n" + b"".join(line % number for number in range(5000))
    tracemalloc.start()
    robots = RobotsTxt.parse(body, "Webalta")
    gc.collect()
    allocated = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert robots.allowed("/")
    assert allocated <= cache_module.estimated_size(body) <= 3 * allocated


def test_a_round_a_little_larger_than_the_cache_mostly_hits():
    world = World(ROBOTS_CACHE_SIZE=200)
    for origin in [str(number) for number in range(220)] * 20:
        world.cache.named(origin).current_rules or world.load(origin)
    assert len(world.asked) < 220 * 20 / 4


def test_summary_is_bounded_and_keeps_the_frequent():
    summary = Summary()
    for number in range(20_000):
        url = f"http://{'often' if number % 9 == 0 else number}/a"
        summary.add({"reason": "disallow", "url": url, "rule": "rule"}, "disallow")
    assert "Top sites: http://often (2223);" in summary.describe(dry_run=False)
    assert len(summary._sites.counts) <= 500
