"""Time and waiting, under any reactor or none. Closing the crawl ends every wait."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar, cast

from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from ..exceptions import CrawlClosing

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

CLOSING_CHECK_INTERVAL = 0.1  # Scrapy has no signal for the start of a close
_LOOKS = 10  # how often `unless_closing` asks `is_excused` within one timeout


class _Scheduled(Protocol):
    """A call that asyncio or the reactor will make."""

    def cancel(self) -> None: ...


def wake(waiter: Deferred[None]) -> None:
    """End a wait, unless it has ended."""
    if not waiter.called:
        waiter.callback(None)


class Clock:
    """The waits, timers and background tasks of one crawl."""

    start = staticmethod(deferred_from_coro)
    _awaitable = staticmethod(maybe_deferred_to_future)

    def __init__(self, is_closing: Callable[[], bool]) -> None:
        self._is_closing = is_closing
        self._stopped = False
        self._waiters: dict[Deferred[Any], None] = {}
        self._timers: dict[Timer, _Scheduled] = {}
        self._tasks: set[Deferred[None]] = set()
        self._ticker = Timer(self, self._end_waits_if_closing)
        self.now = time.monotonic

    @property
    def stopped(self) -> bool:
        return self._stopped or self._is_closing()

    async def wait(self, waiter: Deferred[_T]) -> _T:
        """Wait for a result, or raise CrawlClosing as the crawl closes.

        Callers must not share a Deferred: only the first of them would get the result.
        """
        if not waiter.called:
            if self.stopped:
                waiter.errback(CrawlClosing())
            elif self._ticker not in self._timers:
                self._ticker.set(CLOSING_CHECK_INTERVAL)
        self._waiters[waiter] = None
        try:
            return await self._awaitable(waiter)
        finally:
            del self._waiters[waiter]

    async def sleep(self, seconds: float, or_until: Deferred[None] | None = None) -> None:
        waiter = or_until or Deferred()
        timer = Timer(self, lambda: wake(waiter))
        timer.set(seconds)
        try:
            await self.wait(waiter)
        finally:
            timer.cancel()

    async def unless_closing(
        self,
        work: Callable[[], Awaitable[_T]],
        timeout: float,
        is_excused: Callable[[], bool] | None = None,
    ) -> _T:
        """Run `work`, and cancel it if the crawl closes or the time runs out first.

        The timeout does not run while `is_excused` returns True.
        """
        if self.stopped:
            raise CrawlClosing
        done: Deferred[_T] = Deferred()
        left = timeout
        step = timeout / _LOOKS if is_excused else timeout

        async def run() -> _T:
            return await work()

        def count_down() -> None:
            nonlocal left
            if not (is_excused and is_excused()):
                left -= step
            if left > 0:
                timer.set(step)
            elif not done.called:
                done.errback(TimeoutError(f"no whole answer in {timeout:.0f} seconds"))

        timer = Timer(self, count_down)
        timer.set(step)
        running = self.start(run())
        running.addBoth(lambda result: None if done.called else done.callback(result))
        try:
            return await self.wait(done)
        finally:
            timer.cancel()
            running.cancel()

    def every(self, seconds: float, function: Callable[[], object]) -> None:
        """Call `function` at this interval, until the crawl closes."""

        def ring() -> None:
            timer.set(seconds)
            if not self.stopped:
                function()

        timer = Timer(self, ring)
        timer.set(seconds)

    def spawn(self, coroutine: Coroutine[Any, Any, object]) -> None:
        """Run a task in the background. The crawl's close waits for it, and its error is logged."""

        async def run() -> None:
            try:
                await coroutine
            except CrawlClosing:
                pass
            except Exception:
                logger.exception("Unexpected error in a robots.txt task")

        task = self.start(run())
        self._tasks.add(task)
        task.addBoth(lambda _: self._tasks.discard(task))

    def stop(self) -> None:
        """Cancel every timer, and end every wait with CrawlClosing."""
        self._stopped = True
        for timer in list(self._timers):
            timer.cancel()
        for waiter in list(self._waiters):
            if not waiter.called:
                waiter.errback(CrawlClosing())

    async def close(self) -> None:
        """Stop all timers and waits, and wait for the background tasks to end."""
        self.stop()
        while self._tasks:
            await self._awaitable(self._tasks.pop())

    def _call_later(self, delay: float, function: Callable[[], object]) -> _Scheduled:
        if is_asyncio_available():
            return asyncio.get_event_loop().call_later(delay, function)
        from twisted.internet import reactor

        scheduled: _Scheduled = cast(Any, reactor).callLater(delay, function)
        return scheduled

    def _end_waits_if_closing(self) -> None:
        if self.stopped:
            self.stop()
        elif self._waiters:
            self._ticker.set(CLOSING_CHECK_INTERVAL)


class Timer:
    """A timer that can be set again, and that does not outlive the crawl."""

    __slots__ = ("_clock", "_function")

    def __init__(self, clock: Clock, function: Callable[[], object]) -> None:
        self._clock = clock
        self._function = function

    def set(self, delay: float) -> None:
        """Ring in `delay` seconds; never, if that is infinite."""
        self.cancel()
        clock = self._clock
        if not clock._stopped and delay < math.inf:
            clock._timers[self] = clock._call_later(max(delay, 0), self._ring)

    def cancel(self) -> None:
        scheduled = self._clock._timers.pop(self, None)
        if scheduled:
            scheduled.cancel()

    def _ring(self) -> None:
        del self._clock._timers[self]
        self._function()
