"""What the backlogs of one crawl share: the requests that they have let go."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from scrapy import Request

from ..base.clock import Clock
from ..base.events import Events, OriginChanged
from ..compat.queries import Engine
from ..downloader.concurrency import ConcurrencyLoans, count_down
from ..origins.pace import STUCK_AFTER
from ..origins.readiness import Readiness


class Sender(Protocol):
    def outranks(self, request: Request, origin: str) -> bool: ...

    def expect_back(self, request: Request) -> None: ...


@dataclass(slots=True)
class Flight:
    sender: Sender
    origin: str
    slot: str
    since: float
    is_counted: bool = True


class Dispatch:
    """No more of an origin's requests are let go than its slot can send. The rest would fill
    the downloader, and stall other sites if this one hangs."""

    def __init__(
        self,
        clock: Clock,
        engine: Engine,
        events: Events,
        loans: ConcurrencyLoans,
        readiness: Readiness,
    ) -> None:
        self._clock = clock
        self._engine = engine
        self._events = events
        self._loans = loans
        self._readiness = readiness
        self.flights: dict[Request, Flight] = {}
        self._by_origin: Counter[str] = Counter()
        self._by_slot: Counter[tuple[str, str]] = Counter()

    def count(self, origin: str, slot: str) -> int:
        return self._by_slot.get((origin, slot), 0)

    def wait_time(self, origin: str, slot: str) -> float:
        out = self.count(origin, slot)
        if out and out >= self._engine.concurrency_of(slot):
            return math.inf
        return self.origin_wait_time(origin)

    def origin_wait_time(self, origin: str) -> float:
        return self._readiness.wait_time(origin, origin in self._by_origin)

    def send(self, request: Request, origin: str, slot: str, sender: Sender) -> None:
        if request in self.flights:  # a spider may yield one object twice
            return
        self.flights[request] = Flight(sender, origin, slot, self._clock.now())
        self._by_origin[origin] += 1
        self._by_slot[origin, slot] += 1
        self._readiness.reserve_turn(request, origin)

    def left(self, request: Request) -> None:
        if flight := self.flights.pop(request, None):
            self._stop_counting(flight)

    def can_return(self, request: Request, origin: str) -> bool:
        flight = self.flights.get(request)
        return flight is not None and flight.origin == origin

    def has_lost_its_place(self, request: Request) -> bool:
        """While it waited for robots.txt, to a more urgent request or to CONCURRENT_REQUESTS."""
        flight = self.flights[request]
        return self._loans.free < 0 or flight.sender.outranks(request, flight.origin)

    def free_the_stuck(self) -> None:
        """A middleware may keep a request until another one, which is in a backlog, is done."""
        long_ago = self._clock.now() - STUCK_AFTER
        for request, flight in list(self.flights.items()):
            if flight.since < long_ago and not (
                request in self._loans or self._engine.is_in_slot(request)
            ):
                self._stop_counting(flight)

    def _stop_counting(self, flight: Flight) -> None:
        if flight.is_counted:
            flight.is_counted = False
            count_down(self._by_origin, flight.origin)
            count_down(self._by_slot, (flight.origin, flight.slot))
            self._events.publish(OriginChanged(flight.origin))
