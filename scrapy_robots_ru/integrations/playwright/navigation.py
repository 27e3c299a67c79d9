"""Keeps a page's `goto` working while its documents wait for their turn, or are stopped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from playwright.async_api import Page, Response

from .visit import Visit

logger = logging.getLogger(__name__)

_T = TypeVar("_T")


class _Stopped(Exception):
    """Carries the error for which we stopped a navigation."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Navigation:
    """Takes the place of one page's `goto` and `wait_for_load_state`."""

    _visit: Visit
    _before_first: Callable[[], Awaitable[None]] | None

    def __init__(self, page: Page) -> None:
        self._page = page
        self._stop: asyncio.Future[Exception] = asyncio.Future()
        self._added_ms = 0.0  # to the default timeouts
        self._own_goto: Callable[..., Awaitable[Response | None]] = partial(Page.goto, page)
        self._own_wait: Callable[..., Awaitable[None]] = partial(Page.wait_for_load_state, page)
        vars(page).update(goto=self._goto, wait_for_load_state=self._wait_for_load_state)

    def begin(self, visit: Visit, before_first: Callable[[], Awaitable[None]]) -> None:
        """Start a visit. Its first `goto` awaits `before_first`."""
        self._visit = visit
        self._before_first = before_first
        visit.on_document = self._rearm

    def stopped(self, error: Exception) -> None:
        """Note that we have stopped a navigation. If the page was loading, it never will end."""
        if not self._stop.done():
            self._stop.set_result(error)

    def _rearm(self) -> None:
        """Forget the last navigation that was stopped."""
        if self._stop.done():
            self._stop = asyncio.Future()

    async def _goto(self, *args: object, **options: object) -> Response | None:
        before_first = self._before_first
        if before_first:
            self._before_first = None
            await before_first()
            self._allow_for_delay()
        self._rearm()
        self._visit.has_document = False
        try:
            return await self._unless_stopped(self._own_goto(*args, **options))
        except _Stopped as stopped:
            if self._visit.has_document:
                return self._visit.first_response
            raise stopped.error from stopped.error.__cause__

    async def _wait_for_load_state(self, *args: object, **options: object) -> None:
        with suppress(_Stopped):
            await self._unless_stopped(self._own_wait(*args, **options))

    async def _unless_stopped(self, work: Awaitable[_T]) -> _T:
        """The result of `work`, or `_Stopped` as soon as we stop a navigation."""
        call = asyncio.ensure_future(work)
        stop = self._stop
        try:
            either: list[asyncio.Future[_T] | asyncio.Future[Exception]] = [call, stop]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if stop.done():
                raise _Stopped(stop.result())
            return call.result()
        finally:
            call.cancel()
            call.add_done_callback(_ignore_error)

    def _allow_for_delay(self) -> None:
        """Add the site's delay to the default timeouts, for the documents after the first."""
        ticket = self._visit.ticket
        delay = max(ticket.origin.delay, ticket.origin.pace.backoff.gap) if ticket else 0
        more_ms = 1000 * delay - self._added_ms
        self._added_ms = 1000 * delay
        if not more_ms:
            return
        try:  # Playwright has setters for these, and no getter
            settings = self._page._impl_obj._timeout_settings
            usual = settings.timeout(None)
            navigation = settings.navigation_timeout(None)
        except (AttributeError, TypeError):
            _warn_of_timeouts()
            return
        # A timeout of 0 is none, and stays so.
        self._page.set_default_timeout(usual + more_ms if usual else 0)
        self._page.set_default_navigation_timeout(navigation + more_ms if navigation else 0)


def _ignore_error(call: asyncio.Future[_T]) -> None:
    """Read the error of a call that nobody waits for, or asyncio would log it."""
    if not call.cancelled():
        call.exception()


@cache
def _warn_of_timeouts() -> None:
    logger.warning("Playwright's timeouts cannot be read, so Crawl-delay is not added to them")
