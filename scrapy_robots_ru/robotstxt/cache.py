"""Rules by origin: one fetch at a time, backoff, expiry, and a bound on memory."""

import hashlib
import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from scrapy import Request
from twisted.internet.defer import Deferred

from ..clock import Alarm, Clock, wake
from ..config import Config
from ..exceptions import CrawlClosing
from ..rules.robotstxt import RobotsTxt, approximate_bytes
from .outcome import MAX_BACKOFF, Failed, Fetched, Outcome, Source, backoff

MAX_BYTES = 128 * 2**20
ATTEMPT_TIMEOUT = 30.0
SHORTEST_TIMEOUT = 1.0
PROBE_PATIENCE = 1.0  # how long requests wait for a site that has already failed
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16


@dataclass(frozen=True, slots=True)
class Rules:
    robots: RobotsTxt
    sha256: str
    fetched_at: float
    size: int


class Listener(Protocol):
    async def loaded(self, origin: str, rules: Rules, body: bytes, page: Request) -> None: ...

    def holding(self, origin: str, failure: Failed) -> None: ...

    def gave_up(self, origin: str, failure: Failed, has_rules: bool) -> None: ...


@dataclass(slots=True)
class _Site:
    rules: Rules | None = None  # the last good copy
    failure: Failed | None = None  # of the last attempt
    failures: int = 0
    has_given_up: bool = False
    due: float = -math.inf  # when to ask the site again
    is_loading: bool = False
    loading_since: float = 0
    holds_requests: bool = False
    waiters: list[tuple[Request, Deferred[None]]] = field(default_factory=list)
    pins: int = 0


class Store:
    def __init__(self, config: Config, clock: Clock, source: Source, listener: Listener) -> None:
        self._config = config
        self._clock = clock
        self._source = source
        self._listener = listener
        self._sites: dict[str, _Site] = {}
        self._evictable: OrderedDict[str, None] = OrderedDict()  # least recently used first
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._sites)

    @property
    def is_overfull(self) -> bool:
        """Whether origins with waiting requests alone take all the memory allowed."""
        return self._bytes > MAX_BYTES

    def current(self, origin: str) -> Rules | None:
        """The rules, if they can be used without asking the site."""
        site = self._sites.get(origin)
        if site is None or self._clock.now() >= site.due:
            return None
        if not site.pins:
            self._evictable.move_to_end(origin)
        return site.rules

    def last_known(self, origin: str) -> Rules | Failed | None:
        site = self._sites.get(origin)
        return (site.rules or site.failure) if site else None

    def loading_for(self, origin: str) -> float:
        """For how many seconds the origin's robots.txt has been on its way."""
        site = self._sites.get(origin)
        return self._clock.now() - site.loading_since if site and site.is_loading else 0

    @contextmanager
    def pinned(self, origin: str) -> Iterator[None]:
        """Keep the origin from being evicted."""
        site = self._sites.setdefault(origin, _Site())
        self._evictable.pop(origin, None)
        site.pins += 1
        self._evict()
        try:
            yield
        finally:
            site.pins -= 1
            if not site.pins:
                self._evictable[origin] = None
                self._evict()

    async def load(self, origin: str, page: Request) -> Rules | Failed:
        """The rules, after waiting for them if that makes sense."""
        with self.pinned(origin):
            site = self._sites[origin]
            starts = not site.is_loading and self._clock.now() >= site.due
            if starts or site.holds_requests:
                waiter: Deferred[None] = Deferred()
                site.waiters.append((page, waiter))
                if starts:
                    site.is_loading = site.holds_requests = True
                    site.loading_since = self._clock.now()
                    self._clock.spawn(self._load(origin, site, page))
                await self._clock.wait(waiter)
            known = site.rules or site.failure
            assert known, "a load leaves rules or a failure, or ends the wait with CrawlClosing"
            return known

    async def _load(self, origin: str, site: _Site, page: Request) -> None:
        patience = Alarm(self._clock, lambda: self._release(site))
        with self.pinned(origin):
            if self._clock.now() > site.due + FORGET_FAILURE_AFTER:
                site.failure, site.failures, site.has_given_up = None, 0, False
            if site.has_given_up:
                patience.set(PROBE_PATIENCE)
            try:
                outcome = await self._attempts(origin, site, page)
                if isinstance(outcome, Fetched):
                    await self._keep(origin, site, outcome, page)
                elif not site.has_given_up:
                    site.has_given_up = True
                    self._listener.gave_up(origin, outcome, site.rules is not None)
            except CrawlClosing:
                self._clock.stop()  # the waiters are kept for resume: they have not failed
                raise
            except Exception as error:
                site.failure = Failed(f"internal error: {type(error).__name__}", False, error)
                site.due = self._clock.now() + MAX_BACKOFF
                raise
            finally:
                patience.cancel()
                site.is_loading = False
                self._release(site)

    async def _attempts(self, origin: str, site: _Site, page: Request) -> Outcome:
        """Try until the site answers or the wait is over. Only a new origin gets the wait."""
        now, wait = self._clock.now, self._config.unreachable_wait
        timeout = min(max(wait, SHORTEST_TIMEOUT), ATTEMPT_TIMEOUT) if wait else ATTEMPT_TIMEOUT
        deadline = now() + (0 if site.rules or site.has_given_up else wait)
        is_outage = False
        while True:
            outcome = await self._source.fetch(origin, page, timeout)
            if isinstance(outcome, Fetched):
                return outcome
            site.failure = outcome
            site.failures += 1
            pause = max(backoff(site.failures), outcome.retry_after)
            site.due = now() + pause
            left = deadline - now()
            # A server that restarts refuses connections for a moment: that ends no outage.
            if left <= 0 or not (is_outage or outcome.may_pass):
                return outcome
            if not is_outage:
                is_outage = True
                self._listener.holding(origin, outcome)
            await self._clock.sleep(min(pause, left))
            if outcome.retry_after > left:
                return outcome
            timeout = min(timeout, max(deadline - now(), SHORTEST_TIMEOUT))
            # Another request may have a proxy that works.
            page = site.waiters[-site.failures % len(site.waiters)][0]

    async def _keep(self, origin: str, site: _Site, fetched: Fetched, page: Request) -> None:
        robots = RobotsTxt.parse(fetched.body, self._config.agents)
        digest = hashlib.sha256(fetched.body).hexdigest()
        rules = Rules(robots, digest, fetched.time, approximate_bytes(robots))
        await self._listener.loaded(origin, rules, fetched.body, page)
        self._bytes += rules.size - (site.rules.size if site.rules else 0)
        site.rules, site.failure, site.failures, site.has_given_up = rules, None, 0, False
        ttl = self._config.cache_ttl
        left = ttl - max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        site.due = self._clock.now() + (left if left > 0 else min(ttl, MAX_BACKOFF))
        self._evict()

    def _release(self, site: _Site) -> None:
        waiters, site.waiters, site.holds_requests = site.waiters, [], False
        waiters.sort(key=lambda each: -each[0].priority)
        self._wake_in_turn(iter(waiters))

    def _wake_in_turn(self, waiters: Iterator[tuple[Request, Deferred[None]]]) -> None:
        """Scrapy starts a hundred tasks for each errback: 5,000 at once would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for _, waiter in batch:
            wake(waiter)
        if len(batch) == WOKEN_AT_A_TIME:
            Alarm(self._clock, lambda: self._wake_in_turn(waiters)).set(0)

    def _evict(self) -> None:
        while self._evictable and (len(self) > self._config.cache_size or self.is_overfull):
            site = self._sites.pop(self._evictable.popitem(last=False)[0])
            self._bytes -= site.rules.size if site.rules else 0
