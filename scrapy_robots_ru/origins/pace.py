"""Whose turn it is at an origin that is paced or paused.

One request holds the turn, from the moment it is let go until its answer begins. So nothing
that happens to it on the way can bring it closer to the next one.
"""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Clock, Timer, wake
from ..base.events import Delayed, Events, OriginChanged
from ..compat.queries import Engine
from ..downloader.concurrency import ConcurrencyLoans
from .last_turns import PACES, Delay, Pace
from .rate import Pauses

# A later middleware may keep the holder until another request, which waits here, is done.
STUCK_AFTER = 1.0
STUCK_BEFORE_BACKLOG_AFTER = 30.0
_POLLS_PER_DELAY = 4  # while another spider or worker holds the turn


class SharedTurns(Protocol):
    def holds(self, origin: str) -> bool: ...

    async def take(self, origin: str, delay: Delay) -> float:
        """Take the turn and return 0, or return the time until it is free at the latest."""

    def give_back(self, origin: str, free_in: float) -> None: ...


class _Waiter(NamedTuple):
    is_early: bool  # those at the last stop go first
    minus_priority: int
    order: int
    request: Request
    spacing: float
    woken: Deferred[None]


class OriginQueue:
    __slots__ = (
        *("departed", "holder", "is_claiming", "not_before", "origin", "pace", "since", "timer"),
        "waiters",
    )
    timer: Timer

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.waiters: list[_Waiter] = []
        self.holder: Request | None = None
        self.pace: Pace | None = None  # the one that the holder has taken
        self.since = 0.0  # when the turn was granted, or claimed from other workers
        self.departed: float | None = None
        self.not_before = -math.inf
        self.is_claiming = False


class Turns:
    def __init__(
        self,
        clock: Clock,
        engine: Engine,
        events: Events,
        loans: ConcurrencyLoans,
        pauses: Pauses,
        delay_of: Callable[[str], Delay | None],
        shared: SharedTurns | None,
    ) -> None:
        self._clock = clock
        self._engine = engine
        self._events = events
        self._loans = loans
        self._pauses = pauses
        self._delay_of = delay_of
        self._shared = shared
        self._order = count()
        self._queues: dict[str, OriginQueue] = {}
        self._held: dict[Request, OriginQueue] = {}
        events.on(OriginChanged, self._changed)

    def __len__(self) -> int:
        return len(self._queues)

    def applies_to(self, origin: str) -> bool:
        return origin in self._queues or origin in self._pauses or bool(self._delay_of(origin))

    def wait_time(self, origin: str) -> float:
        """For a request in the backlog. Infinite means until `OriginChanged`."""
        if not self.applies_to(origin):
            return 0
        queue = self._queue(origin)
        wait = math.inf if queue.waiters else self._time_to_turn(queue)
        self._tidy(queue)
        if wait:
            self._announce(origin)
        return wait

    def take(self, request: Request, origin: str) -> bool:
        """Take the turn if it is free. The holder asks again later: a pause may have begun."""
        if not self.applies_to(origin):
            return True
        queue = self._queue(origin)
        is_next = queue.holder is request or not queue.waiters
        if queue.holder is request:
            self._clear_holder(queue)
        is_free = is_next and not self._time_to_turn(queue)
        if is_free:
            self._grant(queue, request)
        self._tidy(queue)
        return is_free

    async def wait(self, request: Request, origin: str, spacing: float | None = None) -> None:
        """Wait in memory. It ends early, with no turn, if the origin turns out unreachable.

        At the last stop it never does. There, `spacing` is the slot's delay, which the request
        has already passed and so has to keep here.
        """
        queue = self._queue(origin)
        waiter = _Waiter(
            spacing is None, -request.priority, next(self._order), request, spacing or 0, Deferred()
        )
        heappush(queue.waiters, waiter)
        holder = queue.holder
        # The holder may be queued behind `request`. It will ask again at its own last stop.
        if spacing is not None and holder and self._is_queued_in_slot(queue, holder):
            self._clear_holder(queue)
        self._announce(origin)
        with self._loans.lent(request, origin):
            self._advance(queue)
            await self._clock.wait(waiter.woken)

    async def depart(self, request: Request, origin: str) -> Pace | None:
        """The last stop: nothing stands between this and the network."""
        if not self.take(request, origin):
            await self.wait(request, origin, self._engine.slot_delay(request))
        if not (queue := self._held.get(request)):
            return None
        queue.departed = self._clock.now()
        queue.timer.cancel()
        return queue.pace

    def answered(self, request: Request, is_timed: bool = True) -> None:
        """The site has seen the request, or may have. `is_timed`: this is the first byte."""
        if queue := self._held.get(request):
            self._count_turn(queue, queue.departed if is_timed else None)
            self.release(request)

    def first_byte(self, request: Request) -> None:
        # After a pause, the next request waits to hear what this one is told.
        if (queue := self._held.get(request)) and queue.origin not in self._pauses:
            self.answered(request)

    def release(self, request: Request) -> None:
        if queue := self._held.get(request):
            self._clear_holder(queue)
            self._events.publish(OriginChanged(queue.origin))

    def close(self) -> None:
        """Other spiders of the process must not wait for this one."""
        for queue in list(self._held.values()):
            self._count_turn(queue, None)
            self._clear_holder(queue)

    def _queue(self, origin: str) -> OriginQueue:
        if not (queue := self._queues.get(origin)):
            queue = self._queues[origin] = OriginQueue(origin)
            queue.timer = Timer(self._clock, lambda: self._events.publish(OriginChanged(origin)))
        return queue

    def _announce(self, origin: str) -> None:
        if delay := self._delay_of(origin):
            self._events.publish(Delayed(origin, delay.seconds))

    def _time_to_turn(self, queue: OriginQueue) -> float:
        if queue.holder or queue.is_claiming:
            return math.inf
        origin, now = queue.origin, self._clock.now()
        wait = max(self._pauses.time_left(origin), queue.not_before - now)
        if not (delay := self._delay_of(origin)):
            return wait
        pace = PACES.of(origin, delay)
        wait = max(wait, pace.last_seen + delay.seconds - now)
        if pace.is_taken:
            return max(wait, delay.seconds / _POLLS_PER_DELAY)
        if wait or not self._shared or self._shared.holds(origin):
            return wait
        queue.is_claiming = True
        self._clock.spawn(self._claim(queue, self._shared, delay))
        return math.inf

    async def _claim(self, queue: OriginQueue, shared: SharedTurns, delay: Delay) -> None:
        wait = await shared.take(queue.origin, delay)
        queue.is_claiming, queue.since = False, self._clock.now()
        queue.not_before = queue.since + min(wait, delay.seconds / _POLLS_PER_DELAY)
        self._events.publish(OriginChanged(queue.origin))

    def _grant(self, queue: OriginQueue, request: Request) -> None:
        delay = self._delay_of(queue.origin)
        if not delay and queue.origin not in self._pauses:
            return
        queue.holder, queue.since, self._held[request] = request, self._clock.now(), queue
        if delay:
            queue.pace = PACES.of(queue.origin, delay)
            queue.pace.is_taken = True
        if not self._engine.sees_transfers:
            self._count_turn(queue, None)
            self._clear_holder(queue)

    def _count_turn(self, queue: OriginQueue, departed: float | None) -> None:
        if pace := queue.pace:
            pace.seen(now := self._clock.now(), departed)
            if self._shared:
                self._shared.give_back(queue.origin, pace.last_seen + pace.delay - now)

    def _clear_holder(self, queue: OriginQueue) -> None:
        assert queue.holder
        del self._held[queue.holder]
        if queue.pace:
            queue.pace.is_taken = False
        queue.holder = queue.pace = queue.departed = None

    def _is_queued_in_slot(self, queue: OriginQueue, holder: Request) -> bool:
        return queue.departed is None and self._engine.is_in_slot(holder)

    def _changed(self, event: OriginChanged) -> None:
        if queue := self._queues.get(event.origin):
            self._advance(queue)

    def _advance(self, queue: OriginQueue) -> None:
        self._free_if_stuck(queue)
        woken = []
        if self._pauses.failure(queue.origin):
            woken = [each for each in queue.waiters if each.is_early]
            queue.waiters = sorted(each for each in queue.waiters if not each.is_early)
        while queue.waiters and not self._clock.stopped and not self._time_to_turn(queue):
            waiter = heappop(queue.waiters)
            if not waiter.woken.called:  # or it was cancelled
                self._grant(queue, waiter.request)
                queue.not_before = self._clock.now() + waiter.spacing
                woken.append(waiter)
        self._tidy(queue)
        # Last: without asyncio, a woken request runs at once and calls us again.
        for waiter in woken:
            wake(waiter.woken)

    def _free_if_stuck(self, queue: OriginQueue) -> None:
        holder, held_for = queue.holder, self._clock.now() - queue.since
        if queue.departed is not None or held_for < STUCK_AFTER:
            return
        if not holder:
            if self._shared and not queue.waiters:
                self._shared.give_back(queue.origin, 0)  # it was claimed, and nothing came for it
        elif (
            (queue.waiters or held_for >= STUCK_BEFORE_BACKLOG_AFTER)
            and holder not in self._loans
            and not self._engine.is_in_slot(holder)
        ):
            self._count_turn(queue, None)  # the middleware may be fetching it
            self._clear_holder(queue)

    def _tidy(self, queue: OriginQueue) -> None:
        """Set the queue's timer, or forget the queue."""
        if queue.is_claiming or queue.departed is not None:
            return
        if queue.holder or (self._shared and self._shared.holds(queue.origin)):
            queue.timer.set(STUCK_AFTER)
        elif queue.waiters:
            if (wait := self._time_to_turn(queue)) < math.inf:
                queue.timer.set(wait)
        elif (wait := queue.not_before - self._clock.now()) > 0:
            queue.timer.set(wait)
        else:
            queue.timer.cancel()
            del self._queues[queue.origin]
