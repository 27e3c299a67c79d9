"""A backlog in memory, behind a scheduler whose queue we cannot reach."""

from heapq import heappop, heappush
from itertools import count
from typing import Any

from scrapy import Request

from .backlog import Backlog, Parts
from .returning import skip_filter_once
from .storage import Key, Order


class _Heaps:
    is_durable = False

    def __init__(self) -> None:
        self._heaps: dict[Key, list[tuple[int, int, Request]]] = {}
        self._order = count()
        self.sizes: dict[Key, int] = {}

    def push(self, key: Key, request: Request) -> None:
        heap = self._heaps.setdefault(key, [])
        heappush(heap, (-request.priority, next(self._order), request))
        self.sizes[key] = len(heap)

    def pop(self, key: Key) -> Request | None:
        if not (heap := self._heaps.get(key)):
            return None
        request = heappop(heap)[2]
        self.sizes[key] -= 1
        if not heap:
            del self._heaps[key], self.sizes[key]
        return request

    def priority(self, key: Key) -> int | None:
        return -self._heaps[key][0][0] if key in self._heaps else None


class ForeignScheduler:
    """It takes over three methods of the scheduler's documented interface."""

    def __init__(self, parts: Parts, scheduler: Any) -> None:
        self._max_held = parts.config.max_held
        self._heaps = _Heaps()
        self.push, self.pop = scheduler.enqueue_request, scheduler.next_request
        self._has_pending_requests = scheduler.has_pending_requests
        self._close_scheduler = getattr(scheduler, "close", lambda reason: None)
        self.backlog = Backlog(parts, self, self._heaps, Order.SHARED)
        scheduler.next_request = self._next_request
        scheduler.has_pending_requests = lambda: self.backlog.size or self._has_pending_requests()
        scheduler.close = self._close

    def __len__(self) -> int:
        """As far as we can tell and get at."""
        return self.backlog.size + (self.backlog.takes_from_main and self._has_pending_requests())

    def priority(self) -> None:
        return None

    def _next_request(self) -> Request | None:
        self.backlog.takes_from_main = self.backlog.size < self._max_held
        return self.backlog.pop()

    def _close(self, reason: str) -> Any:
        for key in list(self._heaps.sizes):
            while request := self._heaps.pop(key):
                skip_filter_once(request)
                self.push(request)
        return self._close_scheduler(reason)
