"""What waits in the downloader takes one of CONCURRENT_REQUESTS. We add one for each."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from weakref import WeakValueDictionary

from twisted.internet.defer import DeferredSemaphore

from ..base.clock import Clock, Timer
from ..base.config import Config
from ..compat.patches import ConcurrencyLimit
from ..compat.queries import EngineView
from ..origins.names import domain_of
from ..origins.origin import SLOW_AFTER
from ..origins.outcome import Attempt, FileSource, Outcome

MAX_EXTRA_FETCHES = 100  # each has a socket open
MAX_EXTRA_BYTES = 128 * 2**20  # of responses whose items wait for a held request


class ExtraConcurrency:
    def __init__(
        self, limit: ConcurrencyLimit, config: Config, clock: Clock, engine: EngineView
    ) -> None:
        self._limit = limit
        self._max_held = config.max_held
        self._clock = clock
        self._engine = engine
        self._fetches: set[int] = set()
        self.held = 0

    def add(self, held: int = 0) -> None:
        self.held += held
        # Past the cap, held requests count again, and the engine stops taking in more.
        extra = min(self.held, self._max_held) + min(len(self._fetches), MAX_EXTRA_FETCHES)
        self._limit.raise_by(extra, self.held >= self._max_held)
        self._limit.raise_bytes_by(MAX_EXTRA_BYTES if self.held else 0)

    @contextmanager
    def for_fetch(self, fetch_id: int, is_first: bool) -> Iterator[None]:
        """Make room for a fetch that is slow, or a further attempt. A quick first one counts
        against CONCURRENT_REQUESTS, as Scrapy's own does."""

        def add_one() -> None:
            if not self._engine.connections_per_host:  # a fixed pool would not grow too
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
        """Take its room back as it leaves the downloader, before the engine fills it."""
        self._fetches.discard(fetch_id)
        self.add()


class BoundedSource:
    """Bounds the robots.txt fetches at once, which extra concurrency frees from Scrapy's limit."""

    def __init__(
        self, source: FileSource, config: Config, clock: Clock, engine: EngineView
    ) -> None:
        self._source = source
        self._clock = clock
        self._engine = engine
        self._per_domain = config.concurrency
        self._by_domain: WeakValueDictionary[str, DeferredSemaphore] = WeakValueDictionary()

    async def fetch(self, attempt: Attempt) -> Outcome:
        if not attempt.is_robots_txt:  # it may wait long for its turn, and for robots.txt
            return await self._source.fetch(attempt)
        new = DeferredSemaphore(self._per_domain)
        async with self._holding(self._by_domain.setdefault(domain_of(attempt.origin), new)):
            if attempt.is_first:
                return await self._source.fetch(attempt)
            async with self._holding(self._further_attempts):
                return await self._source.fetch(attempt)

    @cached_property
    def _further_attempts(self) -> DeferredSemaphore:
        return DeferredSemaphore(
            max((self._engine.connections_per_host or MAX_EXTRA_FETCHES) // 2, 1)
        )

    @asynccontextmanager
    async def _holding(self, semaphore: DeferredSemaphore) -> AsyncIterator[None]:
        if not (acquired := semaphore.acquire()).called:
            await self._clock.wait(acquired)
        try:
            yield
        finally:
            if not self._clock.stopped:  # or its waiters have had their answer
                semaphore.release()
