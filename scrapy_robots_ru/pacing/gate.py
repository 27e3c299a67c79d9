"""Requests that wait for their turn.

The gate lets requests on by priority, and only as fast as they can be sent. A paced origin's
turn is counted from the moment a request really leaves for the network, so neither a slot's
queue nor its delay can bring two requests closer.
"""

import math
from collections.abc import Awaitable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol

from scrapy import Request
from scrapy.http import Response
from twisted.internet.defer import Deferred

from ..clock import Clock, Timer
from ..compat.patches import Download, stop_jitter
from ..compat.queries import Engine
from ..events import Delayed, Events
from .loans import ConcurrencyLoans
from .pace import MARGIN, Pace

STUCK_AFTER = 1.0
_AFTER_THE_ENGINE = 0.002


class Delay(NamedTuple):
    seconds: float
    group: str  # of robots.txt; workers in one group share their turns


class SharedTurns(Protocol):
    async def take_turn(self, origin: str, group: str, seconds: float) -> float:
        """Take the turn for so long and return 0, or return the time until it is free."""

    async def extend_turn(self, origin: str, group: str, seconds: float) -> None: ...


class OriginQueue:
    """The queue of a paced origin, or the backlog of an unpaced one in one download slot."""

    __slots__ = ("group", "key", "out", "pace", "queue", "sending", "timer", "users", "window")
    timer: Timer

    def __init__(self, key: tuple[str, str | None], window: int, pace: Pace) -> None:
        self.key = key
        self.window = window  # how many may be out at a time
        self.pace = pace
        self.group = ""
        self.queue: list[tuple[int, int, Request, Deferred[None]]] = []
        self.out = 0
        self.users = 0  # paced requests past the queue and still in the downloader
        self.sending = 0  # of those, on the network


class Gate:
    def __init__(
        self,
        clock: Clock,
        engine: Engine,
        loans: ConcurrencyLoans,
        shared: SharedTurns | None,
        events: Events,
    ) -> None:
        self._clock = clock
        self._engine = engine
        self._loans = loans
        self._shared = shared
        self._events = events
        self._order = count()
        self._lanes: dict[tuple[str, str | None], OriginQueue] = {}
        self._ready: dict[OriginQueue, None] = {}  # those that lack only a free place
        self._out: dict[Request, tuple[OriginQueue, float]] = {}
        self._paced: dict[Request, OriginQueue] = {}
        self._is_releasing = False
        self._engine_goes_first = False
        self._release_soon = Timer(clock, self._release)
        clock.on_tick.append(self._free_the_stuck)

    def __len__(self) -> int:
        return len(self._lanes)

    async def wait_for_turn(self, request: Request, origin: str, delay: Delay | None) -> None:
        if delay:
            lane = self._paced_lane(origin, delay)
        elif self._engine.can_lend:
            slot, concurrency = self._engine.slot_of(request)
            lane = self._lane((origin, slot), concurrency, 0)
        else:
            return
        waiter: Deferred[None] = Deferred()
        heappush(lane.queue, (-request.priority, next(self._order), request, waiter))
        self._loans.lend(request, origin)
        self._advance(lane)
        if not waiter.called:
            if delay:
                self._events.publish(Delayed(origin, delay.seconds))
            await self._clock.wait(waiter)

    def keep_pace(self, request: Request, origin: str, delay: Delay) -> None:
        """Hold `request` to `delay` if it gets as far as the network, but do not queue it."""
        lane = self._paced_lane(origin, delay)
        self._track(request, lane)
        self._advance(lane)

    def change_pace(self, request: Request, origin: str, delay: Delay | None) -> None:
        """The rules changed while `request` waited for its turn."""
        if delay:
            self.keep_pace(request, origin, delay)
        elif lane := self._lanes.get((origin, None)):
            lane.pace.delay = 0
            self._advance(lane)

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        lane = self._paced.get(request)
        return self._paced_transfer(request, lane, download) if lane else download(request)

    def left(self, request: Request) -> None:
        """`request` has left the downloader."""
        if lane := self._paced.pop(request, None):
            lane.users -= 1
            self._update(lane)
        self._come_back(request)
        if not self._ready:
            return
        # The last free place goes to the scheduler every other time: no backlog starves it.
        if self._loans.free == 1 and self._loans.limit.own != 1:
            self._engine_goes_first = not self._engine_goes_first
            if self._engine_goes_first:
                self._release_soon.set(_AFTER_THE_ENGINE)
                return
        self._release()

    async def _paced_transfer(
        self, request: Request, lane: OriginQueue, download: Download
    ) -> Response:
        origin, pace, now = lane.key[0], lane.pace, self._clock.now
        stop_jitter(self._engine, request, pace.delay)
        try:
            while wait := await self._time_to_turn(lane):
                self._loans.lend(request, origin)
                self._events.publish(Delayed(origin, pace.delay))
                await self._clock.sleep(wait)
        finally:
            self._loans.reclaim(request)
        pace.departed(departed := now())
        lane.sending += 1
        self._come_back(request)
        self._advance(lane)
        try:
            return await download(request)
        finally:
            pace.answered(departed, now())
            lane.sending -= 1
            self._advance(lane)
            if self._shared and (rest := pace.next_turn - now()) > 0:
                self._clock.spawn(self._shared.extend_turn(origin, lane.group, rest))

    async def _time_to_turn(self, lane: OriginQueue) -> float:
        pace, now = lane.pace, self._clock.now
        if self._shared and now() >= pace.next_turn:
            turn = pace.delay * (1 + MARGIN)
            if wait := await self._shared.take_turn(lane.key[0], lane.group, turn):
                return wait
        return max(pace.next_turn - now(), 0)

    def _lane(self, key: tuple[str, str | None], window: int, delay: float) -> OriginQueue:
        if key not in self._lanes:
            lane = self._lanes[key] = OriginQueue(key, window, Pace(delay))
            lane.timer = Timer(self._clock, lambda: self._advance(lane))
        return self._lanes[key]

    def _paced_lane(self, origin: str, delay: Delay) -> OriginQueue:
        lane = self._lane((origin, None), 1, delay.seconds)
        lane.pace.delay, lane.group = delay
        return lane

    def _track(self, request: Request, lane: OriginQueue) -> None:
        if self._engine.sees_transfers and request not in self._paced:
            self._paced[request] = lane
            lane.users += 1

    def _come_back(self, request: Request) -> None:
        if out := self._out.pop(request, None):
            out[0].out -= 1
            self._update(out[0])

    def _advance(self, lane: OriginQueue) -> None:
        self._update(lane)
        self._release()

    def _update(self, lane: OriginQueue) -> None:
        """Mark the lane ready, set its timer, or forget it."""
        wait = lane.pace.next_turn - self._clock.now()
        has_connection = lane.sending < (self._engine.connections_per_host or math.inf)
        if lane.queue and lane.out < lane.window and wait <= 0 and has_connection:
            self._ready[lane] = None
            return
        self._ready.pop(lane, None)
        if wait > 0:  # even an empty lane stays until its turn, whatever the store evicts
            lane.timer.set(wait)
        elif not (lane.queue or lane.out or lane.users):
            lane.timer.cancel()
            del self._lanes[lane.key]
            del lane.timer  # it refers to the lane

    def _release(self, extra_places: int = 0) -> None:
        # Without asyncio, a woken request runs at once and may call us again.
        if self._is_releasing:
            return
        self._is_releasing = True
        try:
            while self._ready and self._loans.free + extra_places > 0:
                if self._clock.stopped or self._engine.paused:
                    break
                self._release_first(next(iter(self._ready)))
        finally:
            self._is_releasing = False

    def _release_first(self, lane: OriginQueue) -> None:
        del self._ready[lane]
        _, _, request, waiter = heappop(lane.queue)
        if not waiter.called:
            self._loans.reclaim(request)
            if not self._engine.sees_transfers:
                lane.pace.departed(self._clock.now())
            elif request not in self._out:
                self._out[request] = lane, self._clock.now()
                lane.out += 1
                if lane.pace.delay:
                    self._track(request, lane)
        self._update(lane)
        if not waiter.called:
            waiter.callback(None)

    def _free_the_stuck(self) -> None:
        """A later middleware may keep a request until another one, which we hold, is done."""
        long_ago = self._clock.now() - STUCK_AFTER
        for request, (_, since) in list(self._out.items()):
            is_waiting = request in self._loans or self._engine.is_in_slot(request)
            if since < long_ago and not is_waiting:
                self._come_back(request)
        if self._ready:
            free = self._loans.free
            self._release(1 - free if free <= 0 and self._engine.slots_are_empty() else 0)
