"""A request that waits in a middleware takes one of CONCURRENT_REQUESTS. We lend that one out."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from scrapy import Request

from ..base.clock import Clock, Timer
from ..base.events import Events, OriginChanged
from ..compat.patches import ConcurrencyLimit
from ..compat.queries import Engine
from ..origins.outcome import Attempt, Outcome, Source

_K = TypeVar("_K")

SLOW_FETCH = 0.5
MAX_SLOW_FETCHES = 100  # each has a socket open


def count_down(counts: Counter[_K], key: _K) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]


class ConcurrencyLoans:
    def __init__(
        self,
        engine: Engine,
        limit: ConcurrencyLimit,
        events: Events,
        max_held: int,
        is_out_of_memory: Callable[[], bool],
    ) -> None:
        self._engine = engine
        self._limit = limit
        self._events = events
        self._max_held = max_held
        self._is_out_of_memory = is_out_of_memory
        self._held: dict[Request, str] = {}
        self.by_origin: Counter[str] = Counter()
        self._lent_for_held = 0
        self._slow_fetches = 0

    def __contains__(self, request: Request) -> bool:
        return request in self._held

    def __len__(self) -> int:
        return len(self._held)

    @contextmanager
    def lent(self, request: Request, origin: str) -> Iterator[None]:
        if request not in self._held:
            self._held[request] = origin
            self.by_origin[origin] += 1
            self._apply()
        try:
            yield
        finally:
            self._reclaim(request)

    def _reclaim(self, request: Request) -> None:
        if origin := self._held.pop(request, None):
            count_down(self.by_origin, origin)
            self._apply()
            if origin not in self.by_origin:
                self._events.publish(OriginChanged(origin))

    def add_slow_fetches(self, count: int) -> None:
        self._slow_fetches += count
        self._apply()

    @property
    def free(self) -> int:
        """How many more requests CONCURRENT_REQUESTS lets run."""
        limit = self._limit.own
        if limit is None:
            return self._max_held + 1
        return limit - (len(self._engine.requests) - len(self._held) - self._lent_for_fetches)

    @property
    def _lent_for_fetches(self) -> int:
        if self._engine.connections_per_host:  # the pool would have no connection for the place
            return 0
        return min(self._slow_fetches, MAX_SLOW_FETCHES)

    def _apply(self) -> None:
        # Past the cap, held requests keep their places and the engine stops taking in more.
        cap = self._lent_for_held if self._is_out_of_memory() else self._max_held
        self._lent_for_held = min(len(self._held), cap)
        is_full = len(self._held) >= max(cap, 1)
        self._limit.raise_by(self._lent_for_held + self._lent_for_fetches, is_full)


class LendingSource:
    """Lends the place of a fetch that hangs. Quick ones keep theirs, or a broad crawl would
    open thousands of connections at once."""

    def __init__(self, source: Source, loans: ConcurrencyLoans, clock: Clock) -> None:
        self._source = source
        self._loans = loans
        self._clock = clock

    async def fetch(self, attempt: Attempt) -> Outcome:
        is_lent = False

        def lend() -> None:
            nonlocal is_lent
            is_lent = True
            self._loans.add_slow_fetches(1)

        timer = Timer(self._clock, lend)
        timer.set(SLOW_FETCH)
        try:
            return await self._source.fetch(attempt)
        finally:
            timer.cancel()
            if is_lent:
                self._loans.add_slow_fetches(-1)
