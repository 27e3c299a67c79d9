"""What waits in the downloader takes one of CONCURRENT_REQUESTS. We add one for each."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from twisted.internet.defer import Deferred

from ..base.clock import Clock, Timer, wake
from ..base.config import Config
from ..compat.patches import ConcurrencyLimit
from ..compat.queries import EngineView
from ..origins.names import domain_of
from ..origins.origin import SLOW_AFTER
from ..origins.outcome import Attempt, FileSource, Outcome

MAX_EXTRA_FETCHES = 100  # each has a socket open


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

    @contextmanager
    def for_fetch(self, fetch_id: int, is_first: bool) -> Iterator[None]:
        """A quick first fetch counts against CONCURRENT_REQUESTS, as Scrapy's own does. A slow one
        or a further attempt does not, so that it holds nobody up."""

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
        """As it leaves the downloader, or the engine would first fill its room with a page."""
        self._fetches.discard(fetch_id)
        self.add()


class _Semaphores:
    """One for each key, under any reactor. Closing the crawl ends the wait."""

    def __init__(self, clock: Clock, size: Callable[[], float]) -> None:
        self._clock = clock
        self._size = size
        self._users: dict[str, int] = {}
        self._waiters: dict[str, deque[Deferred[None]]] = {}

    @asynccontextmanager
    async def of(self, key: str) -> AsyncIterator[None]:
        self._users[key] = self._users.get(key, 0) + 1
        if self._users[key] > self._size():
            self._waiters.setdefault(key, deque()).append(waiter := Deferred[None]())
            await self._clock.wait(waiter)
        try:
            yield
        finally:
            self._users[key] -= 1
            if waiters := self._waiters.get(key):
                wake(waiters.popleft())
            elif not self._users[key]:
                del self._users[key]
                self._waiters.pop(key, None)


class BoundedSource:
    """Fetches that have extra concurrency are bounded here instead."""

    def __init__(
        self, source: FileSource, config: Config, clock: Clock, engine: EngineView
    ) -> None:
        self._source = source
        self._engine = engine
        self._by_domain = _Semaphores(clock, lambda: config.concurrency)
        self._further = _Semaphores(clock, self._most_further_attempts)

    async def fetch(self, attempt: Attempt) -> Outcome:
        if not attempt.is_robots_txt:  # it may wait long for its turn, and for robots.txt
            return await self._source.fetch(attempt)
        async with self._by_domain.of(domain_of(attempt.origin)):
            if attempt.is_first:
                return await self._source.fetch(attempt)
            async with self._further.of(""):
                return await self._source.fetch(attempt)

    def _most_further_attempts(self) -> int:
        pool = self._engine.connections_per_host
        return max(pool // 2, 1) if pool else MAX_EXTRA_FETCHES // 2
