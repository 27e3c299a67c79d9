"""Gets rules into the cache: one attempt at a time for an origin, and those who wait for it."""

import math
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Clock, Timer, wake
from ..base.config import Config
from ..base.events import Events, GaveUp, OriginChanged, OutageBegan, RulesLoaded
from ..exceptions import CrawlClosing
from ..origins.origin import CachedRobotsTxt, OriginState, RobotsCache
from ..origins.outage import FEW, LONGEST_WAIT, USUAL_WAIT, Demand, Phase, Trouble
from ..origins.outcome import MAX_BACKOFF, Attempt, Failed, Fetched, Source
from ..rules.origin import address_of

ATTEMPT_TIMEOUT = 30.0
SHORTEST_TIMEOUT = 1.0
PROBE_PATIENCE = 1.0  # how long requests wait for a site that has already failed them
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16


class _Waiter(NamedTuple):
    page: Request
    can_return: bool
    woken: Deferred[None]


class RobotsLoader:
    demand: Demand

    def __init__(
        self, config: Config, clock: Clock, cache: RobotsCache, source: Source, events: Events
    ) -> None:
        self._config = config
        self._clock = clock
        self._cache = cache
        self._source = source
        self._events = events
        wait = config.unreachable_wait
        self._wait_in_place = USUAL_WAIT if wait is None else wait
        self._wait_in_backlog = LONGEST_WAIT if wait is None else wait
        self._started: dict[str, float] = {}  # the attempts that run
        self._waiters: dict[str, list[_Waiter]] = {}
        self._timers: dict[str, Timer] = {}
        self.last_answer = -math.inf  # from any origin

    def is_loading(self, origin: str) -> bool:
        return origin in self._started

    def loading_for(self, origin: str) -> float:
        """For how many seconds the origin's robots.txt has been on its way."""
        now = self._clock.now()
        return now - self._started.get(origin, now)

    def outage(self, origin: str) -> Trouble | None:
        """The trouble that the origin's backlog is waiting out."""
        state = self._cache.get(origin)
        if not state or not (trouble := state.trouble):
            return None
        if trouble.phase is Phase.DEAD:
            self._weigh(origin, trouble)
        return None if trouble.is_over else trouble

    def probe_soon(self, origin: str) -> None:
        if (state := self._cache.get(origin)) and state.trouble:
            state.due = min(state.due, state.trouble.not_before)
            self._events.publish(OriginChanged(origin))

    async def load(
        self, origin: str, page: Request, can_return: bool = False, timeout: float = ATTEMPT_TIMEOUT
    ) -> CachedRobotsTxt | Failed | None:
        """The rules, after waiting if that makes sense. A request that `can_return` to the
        scheduler waits for one attempt, and gets None if the outage goes on."""
        with self._cache.pinned(origin) as state:
            now = self._clock.now()
            is_due = origin not in self._started and now >= state.due
            if is_due and now > state.due + FORGET_FAILURE_AFTER:
                state.trouble = None
            if is_due or self._keeps_waiting(origin, state, can_return):
                waiter = _Waiter(page, can_return, Deferred())
                self._waiters.setdefault(origin, []).append(waiter)
                if is_due:
                    self._start(origin, state, page, timeout)
                elif origin not in self._timers:
                    self._review(origin)
                await self._clock.wait(waiter.woken)
            if state.rules or (can_return and self.outage(origin)):
                return state.rules
            assert state.trouble, "a wait ends with rules, a failure or CrawlClosing"
            state.trouble.lost += 1
            self._announce_end(origin, state)
            return state.trouble.failure

    def _keeps_waiting(self, origin: str, state: OriginState, can_return: bool) -> bool:
        trouble, now = state.trouble, self._clock.now()
        is_patient = bool(trouble and self.outage(origin))
        if trouble and not can_return:
            asked = self._started.get(origin, now)
            # The attempt that falls on the end of the wait still counts.
            grace = PROBE_PATIENCE if origin in self._started else 0
            is_patient &= asked < trouble.since + self._wait_in_place + grace
        if origin not in self._started:
            return is_patient and not can_return
        return not trouble or is_patient or self.loading_for(origin) < PROBE_PATIENCE

    def _start(
        self, origin: str, state: OriginState, page: Request, timeout: float = ATTEMPT_TIMEOUT
    ) -> None:
        now = self._started[origin] = self._clock.now()
        if self._config.unreachable_wait and not (state.trouble and state.trouble.is_over):
            left = (state.trouble.since if state.trouble else now) + self._wait_in_place - now
            timeout = min(max(left, SHORTEST_TIMEOUT), timeout)
        if state.trouble:
            self._review_at(origin, now + PROBE_PATIENCE * 1.001)
        url = f"{address_of(origin)}/robots.txt"
        self._clock.spawn(self._attempt(Attempt(origin, url, page, timeout, not state.trouble)))

    async def _attempt(self, attempt: Attempt) -> None:
        origin = attempt.origin
        with self._cache.pinned(origin) as state:
            try:
                outcome = await self._source.fetch(attempt)
                if isinstance(outcome, Fetched):
                    await self._keep(origin, state, outcome, attempt.page)
                else:
                    self._note_failure(origin, state, outcome)
            except CrawlClosing:
                self._clock.stop()  # the waiters are kept for resume: they have not failed
                raise
            except Exception as error:
                failure = Failed(f"internal error: {type(error).__name__}", False, error)
                self._note_failure(origin, state, failure)
                raise
            finally:
                del self._started[origin]
                self._review(origin, has_just_failed=True)

    async def _keep(self, origin: str, state: OriginState, fetched: Fetched, page: Request) -> None:
        robots = self._config.parse(fetched.body)
        previous = state.rules.robots if state.rules else None
        rules = CachedRobotsTxt.of(fetched, robots)
        await self._events.publish_and_wait(
            RulesLoaded(origin, robots, previous, fetched.body, page, rules.unreadable)
        )
        self._cache.keep(state, rules)
        ttl, age = self._config.cache_ttl, max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        state.due = self._clock.now() + (ttl - age if age < ttl else min(ttl, MAX_BACKOFF))
        self.last_answer = max(self.last_answer, self._clock.now() - age)

    def _note_failure(self, origin: str, state: OriginState, failure: Failed) -> None:
        now, started = self._clock.now(), self._started[origin]
        trouble = state.trouble = state.trouble or Trouble(failure, started, now)
        trouble.add(failure, started, now)
        if state.rules:
            trouble.phase = Phase.GIVEN_UP
            self._announce_end(origin, state)
        else:
            self._weigh(origin, trouble)
        if trouble.phase is Phase.DOUBT and trouble.looks_dead(self.last_answer, self.demand):
            trouble.phase = Phase.DEAD
        state.due = trouble.next_attempt(now, self._wait_in_place)

    def _weigh(self, origin: str, trouble: Trouble) -> None:
        """An outage stays one: a server that restarts refuses connections for a moment."""
        if self._clock.now() >= trouble.since + self._wait_in_backlog:
            trouble.phase = Phase.GIVEN_UP
        elif trouble.phase in (Phase.DOUBT, Phase.DEAD) and (
            trouble.failure.is_transient or trouble.lost + self.demand.waiting_for(origin) > FEW
        ):
            trouble.phase = Phase.OUTAGE
            self._events.publish(OutageBegan(origin, trouble.failure.reason))

    def _announce_end(self, origin: str, state: OriginState) -> None:
        if (trouble := state.trouble) and not trouble.is_announced:
            trouble.is_announced = True
            self._events.publish(GaveUp(origin, trouble.failure.reason, bool(state.rules)))

    def _review(self, origin: str, has_just_failed: bool = False) -> None:
        """Start the next attempt if someone waits for it, and wake those whose wait is over."""
        if timer := self._timers.pop(origin, None):
            timer.cancel()
        state, now = self._cache.get(origin), self._clock.now()
        if not state or self._clock.stopped:
            return
        trouble, waiters = state.trouble, self._waiters.get(origin, [])
        if trouble and origin not in self._started:
            if waiters and now >= state.due and not has_just_failed:
                # Another request may have a proxy that works.
                self._start(origin, state, waiters[-trouble.attempts % len(waiters)].page)
                return
            if now < state.due:
                self._weigh(origin, trouble)
        stays = {kind: self._keeps_waiting(origin, state, kind) for kind in (False, True)}
        self._waiters[origin] = [each for each in waiters if stays[each.can_return]]
        if not self._waiters[origin]:
            del self._waiters[origin]
        if trouble and not trouble.is_over and origin not in self._started:
            ends = (trouble.since + self._wait_in_place, trouble.since + self._wait_in_backlog)
            moments = [end for end in ends if now < end < state.due]
            if moments or origin in self._waiters:
                self._review_at(origin, min(moments, default=state.due))
        self._events.publish(OriginChanged(origin))
        leaving = [each for each in waiters if not stays[each.can_return]]
        self._wake_in_turn(iter(sorted(leaving, key=lambda each: -each.page.priority)))

    def _review_at(self, origin: str, moment: float) -> None:
        if origin not in self._timers:
            self._timers[origin] = Timer(self._clock, lambda: self._review(origin))
        self._timers[origin].set(moment - self._clock.now())

    def _wake_in_turn(self, waiters: Iterator[_Waiter]) -> None:
        """Scrapy starts a hundred tasks for each errback: 5,000 at once would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for waiter in batch:
            wake(waiter.woken)
        if len(batch) == WOKEN_AT_A_TIME:
            Timer(self._clock, lambda: self._wake_in_turn(waiters)).set(0)
