"""A backlog in memory, behind a scheduler whose queue we cannot reach."""

from collections.abc import Callable

from scrapy import Request

from ..compat.queues import QueueFactory
from ..context import Context
from .local import Queues
from .queue import BuildQueue
from .returning import skip_filter_once


class ForeignScheduler:
    """Puts backlogs behind any scheduler, by taking over three of its documented methods."""

    def __init__(self, build: BuildQueue, context: Context) -> None:
        scheduler = context.engine.scheduler
        self._max_held = context.config.max_held
        self._queues = Queues(QueueFactory.first_in_first_out(context.crawler), "", {})
        self._queues.keeps_returned = False  # a FIFO queue keeps their order anyway
        self.push: Callable[[Request], object] = scheduler.enqueue_request
        self.pop: Callable[[], Request | None] = scheduler.next_request
        self._own_has_requests: Callable[[], bool] = scheduler.has_pending_requests
        self._close_scheduler = getattr(scheduler, "close", lambda reason: None)
        self.queue = build(self, self._queues, by_priority=False)
        scheduler.next_request = self._next_request
        scheduler.has_pending_requests = self._has_pending_requests
        scheduler.close = self._close

    def __len__(self) -> int:
        """The number of requests within reach. All in the scheduler's own queue count as one."""
        if self.queue.takes_from_own and self._own_has_requests():
            return self.queue.size + 1
        return self.queue.size

    def _has_pending_requests(self) -> bool:
        return self.queue.size > 0 or self._own_has_requests()

    def _next_request(self) -> Request | None:
        self.queue.takes_from_own = self.queue.size < self._max_held
        return self.queue.pop()

    def _close(self, reason: str) -> object:
        """Give the waiting requests back to the scheduler, which may store them, and close it."""
        for request in self._queues.drain():
            skip_filter_once(request)
            self.push(request)
        return self._close_scheduler(reason)
