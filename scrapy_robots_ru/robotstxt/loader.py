"""Gets rules into the cache: one fetch at a time for an origin, with backoff."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from scrapy import Request
from twisted.internet.defer import Deferred

from ..clock import Clock, Timer, wake
from ..config import Config
from ..events import Events, GaveUp, OutageBegan, RulesLoaded
from ..exceptions import CrawlClosing
from ..rules.robotstxt import RobotsTxt
from .cache import CachedRobotsTxt, OriginState, RobotsCache
from .outcome import MAX_BACKOFF, Failed, Fetched, Outcome, Source, backoff

ATTEMPT_TIMEOUT = 30.0
SHORTEST_TIMEOUT = 1.0
PROBE_PATIENCE = 1.0  # how long requests wait for a site that has already failed
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16

_Waiter = tuple[Request, Deferred[None]]


@dataclass(slots=True)
class _Load:
    since: float
    waiters: list[_Waiter] | None = field(default_factory=list)  # None: nobody waits for it


class RobotsLoader:
    def __init__(
        self, config: Config, clock: Clock, cache: RobotsCache, source: Source, events: Events
    ) -> None:
        self._config = config
        self._clock = clock
        self._cache = cache
        self._source = source
        self._events = events
        self._loads: dict[str, _Load] = {}

    def loading_for(self, origin: str) -> float:
        """For how many seconds the origin's robots.txt has been on its way."""
        load = self._loads.get(origin)
        return self._clock.now() - load.since if load else 0

    async def load(self, origin: str, page: Request) -> CachedRobotsTxt | Failed:
        """The rules, after waiting for them if that makes sense."""
        with self._cache.pinned(origin) as state:
            starts = origin not in self._loads and self._clock.now() >= state.due
            if starts:
                self._loads[origin] = _Load(self._clock.now())
            if (load := self._loads.get(origin)) and load.waiters is not None:
                waiter: Deferred[None] = Deferred()
                load.waiters.append((page, waiter))
                if starts:
                    self._clock.spawn(self._load(origin, load, page))
                await self._clock.wait(waiter)
            known = state.rules or state.failure
            assert known, "a load leaves rules or a failure, or ends the wait with CrawlClosing"
            return known

    async def _load(self, origin: str, load: _Load, page: Request) -> None:
        patience = Timer(self._clock, lambda: self._release(load))
        with self._cache.pinned(origin) as state:
            if self._clock.now() > state.due + FORGET_FAILURE_AFTER:
                state.failure, state.failures, state.has_given_up = None, 0, False
            if state.has_given_up:
                patience.set(PROBE_PATIENCE)
            try:
                outcome = await self._attempts(origin, state, page)
                if isinstance(outcome, Fetched):
                    await self._keep(origin, state, outcome, page)
                elif not state.has_given_up:
                    state.has_given_up = True
                    self._events.publish(GaveUp(origin, outcome.reason, bool(state.rules)))
            except CrawlClosing:
                self._clock.stop()  # the waiters are kept for resume: they have not failed
                raise
            except Exception as error:
                state.failure = Failed(f"internal error: {type(error).__name__}", False, error)
                state.due = self._clock.now() + MAX_BACKOFF
                raise
            finally:
                patience.cancel()
                del self._loads[origin]
                self._release(load)

    async def _attempts(self, origin: str, state: OriginState, page: Request) -> Outcome:
        """Try until the site answers or the wait is over. Only a new origin gets the wait."""
        now, wait = self._clock.now, self._config.unreachable_wait
        timeout = min(max(wait, SHORTEST_TIMEOUT), ATTEMPT_TIMEOUT) if wait else ATTEMPT_TIMEOUT
        deadline = now() + (0 if state.rules or state.has_given_up else wait)
        is_outage = False
        while True:
            outcome = await self._source.fetch(origin, page, timeout)
            if isinstance(outcome, Fetched):
                return outcome
            state.failure = outcome
            state.failures += 1
            pause = max(backoff(state.failures), outcome.retry_after)
            state.due = now() + pause
            left = deadline - now()
            # A server that restarts refuses connections for a moment: that ends no outage.
            if left <= 0 or not (is_outage or outcome.is_transient):
                return outcome
            if not is_outage:
                is_outage = True
                self._events.publish(OutageBegan(origin, outcome.reason))
            await self._clock.sleep(min(pause, left))
            if outcome.retry_after > left:
                return outcome
            timeout = min(timeout, max(deadline - now(), SHORTEST_TIMEOUT))
            # Another request may have a proxy that works.
            if waiters := self._loads[origin].waiters:
                page = waiters[-state.failures % len(waiters)][0]

    async def _keep(self, origin: str, state: OriginState, fetched: Fetched, page: Request) -> None:
        robots = RobotsTxt.parse(fetched.body, self._config.agents)
        previous = state.rules.robots if state.rules else None
        await self._events.publish_and_wait(
            RulesLoaded(origin, robots, previous, fetched.body, page)
        )
        self._cache.keep(state, CachedRobotsTxt.of(fetched, robots))
        state.failure, state.failures, state.has_given_up = None, 0, False
        ttl = self._config.cache_ttl
        left = ttl - max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        state.due = self._clock.now() + (left if left > 0 else min(ttl, MAX_BACKOFF))

    def _release(self, load: _Load) -> None:
        waiters, load.waiters = load.waiters or [], None
        waiters.sort(key=lambda each: -each[0].priority)
        self._wake_in_turn(iter(waiters))

    def _wake_in_turn(self, waiters: Iterator[_Waiter]) -> None:
        """Scrapy starts a hundred tasks for each errback: 5,000 at once would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for _, waiter in batch:
            wake(waiter)
        if len(batch) == WOKEN_AT_A_TIME:
            Timer(self._clock, lambda: self._wake_in_turn(waiters)).set(0)
