"""Raises CONCURRENT_REQUESTS by one for each request that we make wait in the downloader."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from twisted.internet.defer import DeferredSemaphore

from ..base.clock import Clock, Timer
from ..compat.patches import ConcurrencyLimit
from ..context import Context
from ..origins.origin import SLOW_AFTER
from ..origins.outcome import Attempt, FileSource, Outcome
from ..pacing.names import domain_of
from .scraper_room import ScraperRoom

MAX_EXTRA_FETCHES = 100  # each has a socket open


class ExtraConcurrency:
    """Raises Scrapy's limits by what waits for us, so that other sites keep their share."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._engine = context.engine
        self._limit = ConcurrencyLimit(context.crawler, context.engine)
        self.scraper_room = ScraperRoom(self._limit.raise_bytes_by)
        self._max_held = context.config.max_held
        self._fetches: set[int] = set()
        self.held = 0  # requests that we make wait in the downloader

    @property
    def room(self) -> int:
        """By how much CONCURRENT_REQUESTS is raised. Past the cap, held requests count again."""
        return min(self.held, self._max_held) + min(len(self._fetches), MAX_EXTRA_FETCHES)

    def add(self, held: int = 0) -> None:
        """Count more waiting requests, or fewer, and set the limits to match."""
        self.held += held
        self._limit.raise_by(self.room, is_full=self.held >= self._max_held)

    @contextmanager
    def for_fetch(self, fetch_id: int, *, is_first: bool) -> Iterator[None]:
        """Make room for a fetch that is slow, or a further attempt. A quick first one counts
        against CONCURRENT_REQUESTS, as Scrapy's own does."""

        def add_one() -> None:
            if not self._engine.connections_per_host:  # a fixed pool of connections cannot grow
                self._fetches.add(fetch_id)
                self.add()

        timer = Timer(self._clock, add_one)
        timer.set(SLOW_AFTER if is_first else 0)
        try:
            yield
        finally:
            timer.cancel()
            self.end_fetch(fetch_id)

    def end_fetch(self, fetch_id: int) -> None:
        """Take back a fetch's room as it leaves the downloader, before the engine fills it."""
        if fetch_id in self._fetches:
            self._fetches.remove(fetch_id)
            self.add()


class BoundedSource:
    """Bounds the robots.txt fetches at once, which extra concurrency frees from Scrapy's limit."""

    def __init__(self, context: Context, source: FileSource) -> None:
        self._engine = context.engine
        self._per_domain = context.config.concurrency
        self._source = source
        self._semaphores = Semaphores(context.clock)

    async def fetch(self, attempt: Attempt) -> Outcome:
        if not attempt.is_robots_txt:  # it may wait long for its turn, and for robots.txt
            return await self._source.fetch(attempt)
        async with self._semaphores.hold(domain_of(attempt.origin), self._per_domain):
            if attempt.is_first:
                return await self._source.fetch(attempt)
            pool = self._engine.connections_per_host or MAX_EXTRA_FETCHES
            async with self._semaphores.hold("further attempts", max(pool // 2, 1)):
                return await self._source.fetch(attempt)


class Semaphores:
    """A semaphore for each key that is in use. Closing the crawl ends the wait."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_key: WeakValueDictionary[str, DeferredSemaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, key: str, size: int) -> AsyncIterator[None]:
        semaphore = self._by_key.setdefault(key, DeferredSemaphore(size))
        acquired = semaphore.acquire()
        if not acquired.called:
            await self._clock.wait(acquired)
        try:
            yield
        finally:
            if not self._clock.stopped:  # a stop has already ended every wait
                semaphore.release()
