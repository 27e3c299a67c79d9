"""A backlog in memory, behind a scheduler whose queue we cannot reach."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

from scrapy import Request

from .queue import BuildQueue
from .returning import skip_filter_once
from .storage import Key


class _Heaps:
    is_durable = keeps_places = False
    is_shared = True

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
        return None  # there is no telling the scheduler's own, to compare it with


class ForeignScheduler:
    """It takes over three methods of the scheduler's documented interface."""

    def __init__(self, build: BuildQueue, scheduler: Any, max_held: int) -> None:
        self._max_held = max_held
        self._heaps = _Heaps()
        self.push: Callable[[Request], object] = scheduler.enqueue_request
        self.pop: Callable[[], Request | None] = scheduler.next_request
        self._has_pending_requests = scheduler.has_pending_requests
        self._close_scheduler = getattr(scheduler, "close", lambda reason: None)
        self.queue = build(self, self._heaps, by_priority=False)
        scheduler.next_request = self._next_request
        scheduler.has_pending_requests = lambda: self.queue.size or self._has_pending_requests()
        scheduler.close = self._close

    def __len__(self) -> int:
        """As far as we can tell and get at."""
        return self.queue.size + (self.queue.takes_from_own and self._has_pending_requests())

    def _next_request(self) -> Request | None:
        self.queue.takes_from_own = self.queue.size < self._max_held
        return self.queue.pop()

    def _close(self, reason: str) -> Any:
        for key in list(self._heaps.sizes):
            while request := self._heaps.pop(key):
                skip_filter_once(request)
                self.push(request)
        return self._close_scheduler(reason)
