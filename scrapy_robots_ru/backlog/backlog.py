"""One of the scheduler's queues, with a line beside it for each origin that must wait."""

from __future__ import annotations

import math
from bisect import insort
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakSet

from scrapy import Request

from ..base.clock import Clock, Timer
from ..base.config import Config
from ..base.events import Events, OriginChanged
from ..compat import patches
from ..compat.queries import Engine
from ..downloader.concurrency import count_down
from ..origins.origin import RobotsCache
from ..origins.readiness import Readiness
from ..rules.origin import host_of
from .dispatch import Dispatch
from .storage import Key, Order, Queue, Storage

MOVED_AT_A_TIME = 16  # from the user's queue to the lines; then the event loop has a turn
NEW_ORIGINS_DIVERTED = 1000
SORTED_UP_TO = 1000
PROXIES_TRIED = 16
_LONGEST_KEY = 200  # it becomes a file name

_Rank = tuple[bool, int]  # the lowest goes first


@dataclass(frozen=True, slots=True)
class Parts:
    """What every backlog of a crawl is given."""

    config: Config
    clock: Clock
    engine: Engine
    events: Events
    cache: RobotsCache
    readiness: Readiness
    dispatch: Dispatch


class _Line:
    __slots__ = ("front", "is_abandoned", "is_sorted", "key", "rank", "slot", "timer")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.slot = key.slot or host_of(key.origin)  # that of the last request let go
        self.front: list[Request] = []  # those that came back, and keep their place
        self.rank: _Rank | None = None  # set while it is ready
        self.timer: Timer | None = None
        self.is_sorted = False
        self.is_abandoned = False


class Backlog:
    def __init__(self, parts: Parts, main: Queue, storage: Storage, order: Order) -> None:
        self._parts = parts
        self._readiness = parts.readiness
        self._dispatch = parts.dispatch
        self._main = main
        self._order = order
        self.storage = storage
        self._lines: dict[str, dict[Key, _Line]] = {}
        self._ready: dict[_Rank, OrderedDict[_Line, None]] = {}
        self._in_main: Counter[str] = Counter()
        self._expected: WeakSet[Request] = WeakSet()
        self._main_goes_first = False
        self.size = 0  # of the lines together
        self.takes_from_main = True
        parts.events.on(OriginChanged, self._changed)
        self.sync()

    def sync(self) -> None:
        """Take up what the storage holds: after a resume, or as other workers change it."""
        for key in self.storage.sizes:
            self._line(key)
        lines = [line for lines in self._lines.values() for line in lines.values()]
        self.size = sum(map(self._size, lines))
        for line in lines:
            if not self._size(line) or not (line.rank or line.timer):
                self._place(line)

    @property
    def origins(self) -> Iterator[str]:
        return iter(self._lines)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def waiting_for(self, origin: str) -> int:
        lines = self._lines.get(origin, {}).values()
        return sum(map(self._size, lines)) + self._in_main.get(origin, 0)

    def push(self, request: Request) -> None:
        key = self._key_of(request)
        if key and self._is_diverted(key.origin, request):
            self._park(key, request)
            return
        self._main.push(request)
        if key and self._order is Order.OWN:
            self._in_main[key.origin] += 1
            self._parts.cache.pin(key.origin)

    def pop(self) -> Request | None:
        for _ in range(MOVED_AT_A_TIME):
            line = self._first_ready()
            if not line or self._is_turn_of_main(line):
                request = self._main.pop() if self.takes_from_main else None
                if request is not None:
                    if self._passes(request):
                        return request
                    continue
                if not line:
                    return None
            if request := self._let_go(line):
                return request
        patches.wake(self._parts.engine)
        return self._let_go(line) if (line := self._first_ready()) else None

    def outranks(self, request: Request, origin: str) -> bool:
        priorities = map(self.storage.priority, self._lines.get(origin, ()))
        return any(each is not None and each > request.priority for each in priorities)

    def expect_back(self, request: Request) -> None:
        if self._order is not Order.SHARED:  # a killed worker must not take it along
            self._expected.add(request)

    def abandon(self) -> None:
        """Let all that waits now go, to fail in the middleware."""
        for origin, lines in list(self._lines.items()):
            for line in lines.values():
                line.is_abandoned = True
            self._changed(OriginChanged(origin))

    def take_fronts(self) -> Iterator[tuple[Key, Request]]:
        for lines in self._lines.values():
            for line in lines.values():
                while line.front:
                    yield line.key, line.front.pop()

    def _key_of(self, request: Request) -> Key | None:
        if not (origin := self._readiness.origin_to_wait_for(request)):
            return None
        slot = str(self._parts.engine.slot_of(request)) if self._order is Order.BY_SLOT else ""
        key = Key(origin, "" if slot == host_of(origin) else slot)
        return key if len(origin) + len(key.slot) <= _LONGEST_KEY else None

    def _is_diverted(self, origin: str, request: Request) -> bool:
        """Sooner is better: a later move costs time, and turns a stack upside down."""
        readiness = self._readiness
        if self._parts.config.dry_run or readiness.takes_no_turn(request, origin):
            return False
        if self._order is Order.BY_SLOT or origin in self._lines:
            return True
        if readiness.is_new(origin):
            return len(self._lines) < NEW_ORIGINS_DIVERTED
        return not readiness.is_open(origin)

    def _passes(self, request: Request) -> bool:
        """Let a request from the user's queue go, or move it to its line."""
        if not (key := self._key_of(request)):
            return True
        origin = key.origin
        if origin in self._in_main:
            count_down(self._in_main, origin)
            self._parts.cache.unpin(origin)
        if self._parts.config.dry_run or self._readiness.takes_no_turn(request, origin):
            return True
        if self._order is Order.BY_SLOT or origin in self._lines:
            must_wait = True
        else:
            must_wait = self._dispatch.origin_wait_time(origin) > 0
        if must_wait:
            self._park(key, request)
        else:
            self._dispatch.send(request, origin, self._parts.engine.slot_of(request), self)
        return not must_wait

    def _park(self, key: Key, request: Request) -> None:
        if request in self._expected:
            line = self._line(key)
            insort(line.front, request, key=lambda each: -each.priority)
            self._expected.discard(request)
        else:
            self.storage.push(key, request)
            line = self._line(key)
        self.size += 1
        if self._size(line) == 1 or (line.rank and self._order is Order.OWN):
            self._place(line)

    def _line(self, key: Key) -> _Line:
        if not (lines := self._lines.get(key.origin)):
            lines = self._lines[key.origin] = {}
            self._parts.cache.pin(key.origin)
        if key not in lines:
            lines[key] = _Line(key)
        return lines[key]

    def _size(self, line: _Line) -> int:
        return self.storage.sizes.get(line.key, 0) + len(line.front)

    def _changed(self, event: OriginChanged) -> None:
        if lines := self._lines.get(event.origin):
            for line in list(lines.values()):
                if not line.is_sorted and self._parts.cache.current(event.origin):
                    self._sort(line)
                self._place(line)
            if self._ready:
                patches.wake(self._parts.engine)

    def _sort(self, line: _Line) -> None:
        """The rules have come: requests that take no turn need not wait behind those that do.
        In a long line, that would save too little to be worth reading it."""
        line.is_sorted = True
        key, size = line.key, self.storage.sizes.get(line.key, 0)
        if self._order is Order.SHARED or size > SORTED_UP_TO or self._parts.clock.stopped:
            return
        if self._readiness.is_open(key.origin):
            return
        for is_first_pass in (True, False):  # twice, which leaves a stack as it was too
            for request in list(iter(lambda: self.storage.pop(key), None)):
                if is_first_pass and self._readiness.takes_no_turn(request, key.origin):
                    self._main.push(request)
                    self.size -= 1
                    patches.wake(self._parts.engine)
                else:
                    self.storage.push(key, request)

    def _place(self, line: _Line) -> None:
        """Among the ready, under a timer, until the origin changes, or away if it is empty."""
        origin = line.key.origin
        wait = self._wait_time(line) if self._size(line) else math.inf
        rank = None if wait else self._rank(line)
        if rank != line.rank:
            if line.rank:
                del self._ready[line.rank][line]
                if not self._ready[line.rank]:
                    del self._ready[line.rank]
            if rank:
                self._ready.setdefault(rank, OrderedDict())[line] = None
            line.rank = rank
        if line.timer:
            line.timer.cancel()
            line.timer = None
        if 0 < wait < math.inf:
            line.timer = Timer(self._parts.clock, lambda: self._changed(OriginChanged(origin)))
            line.timer.set(wait)
        elif not self._size(line):
            del self._lines[origin][line.key]
            if not self._lines[origin]:
                del self._lines[origin]
                self._parts.cache.unpin(origin)

    def _wait_time(self, line: _Line) -> float:
        return 0 if line.is_abandoned else self._dispatch.wait_time(line.key.origin, line.slot)

    def _rank(self, line: _Line) -> _Rank:
        origin = line.key.origin
        # With no memory left for more rules, the origins that have theirs are finished first.
        is_put_off = self._parts.cache.is_overfull and self._readiness.is_new(origin)
        if self._order is not Order.OWN:
            return is_put_off, self._dispatch.count(origin, line.slot)
        priorities = [self.storage.priority(line.key), line.front and line.front[0].priority]
        return is_put_off, -max((p for p in priorities if isinstance(p, int)), default=0)

    def _first_ready(self) -> _Line | None:
        while self._ready:
            line = next(iter(self._ready[min(self._ready)]))
            if not self._wait_time(line) and self._rank(line) == line.rank:
                return line
            self._place(line)
        return None

    def _is_turn_of_main(self, line: _Line) -> bool:
        priority = self._main.priority() if self._order is Order.OWN else None
        if priority is not None and line.rank and priority != -line.rank[1]:
            return priority > -line.rank[1]
        self._main_goes_first = not self._main_goes_first
        return self._main_goes_first

    def _let_go(self, line: _Line) -> Request | None:
        assert line.rank
        self._ready[line.rank].move_to_end(line)
        before = self._size(line)
        request = line.front.pop(0) if line.front and self._is_front_next(line) else None
        request = request or self.storage.pop(line.key)
        self.size += self._size(line) - before
        if request and not line.is_abandoned:
            if self._order is not Order.BY_SLOT:
                line.slot = self._parts.engine.slot_of(request)
            self._dispatch.send(request, line.key.origin, line.slot, self)
        self._place(line)
        return request

    def _is_front_next(self, line: _Line) -> bool:
        if line.key not in self.storage.sizes:
            return True
        may_be_its_proxy = "proxy" in line.front[0].meta and len(line.front) < PROXIES_TRIED
        if may_be_its_proxy and not self._parts.cache.last_good(line.key.origin):
            return False
        priority = self.storage.priority(line.key)
        return priority is None or priority <= line.front[0].priority
