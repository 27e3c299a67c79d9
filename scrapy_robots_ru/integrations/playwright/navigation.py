"""Keeps a page's `goto` working while its documents wait for their turn, or are stopped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any

from playwright.async_api import Page

from .visit import Visit

logger = logging.getLogger(__name__)


class _Stopped(Exception):
    """Carries the error for which we stopped a navigation."""


class Navigation:
    _visit: Visit
    _before_first: Callable[[], Awaitable[None]] | None

    def __init__(self, page: Page) -> None:
        self._page = page
        self._stop: asyncio.Future[Exception] = asyncio.Future()
        self._added = 0.0  # milliseconds, to the default timeouts
        vars(page).update(goto=self._goto, wait_for_load_state=self._wait_for_load_state)

    def begin(self, visit: Visit, before_first: Callable[[], Awaitable[None]]) -> None:
        self._visit, self._before_first = visit, before_first
        visit.on_document = self._rearm

    def stopped(self, error: Exception) -> None:
        """Note that we have stopped a navigation. If the page was loading, it never will end."""
        if not self._stop.done():
            self._stop.set_result(error)

    def _rearm(self) -> None:
        if self._stop.done():
            self._stop = asyncio.Future()

    async def _goto(self, *args: Any, **options: Any) -> Any:
        if before_first := self._before_first:
            self._before_first = None
            await before_first()
            self._allow_for_delay()
        self._rearm()
        self._visit.has_document = False
        try:
            return await self._unless_stopped(Page.goto(self._page, *args, **options))
        except _Stopped as stopped:
            if self._visit.has_document:
                return self._visit.first
            raise stopped.args[0] from stopped.args[0].__cause__

    async def _wait_for_load_state(self, *args: Any, **options: Any) -> None:
        with suppress(_Stopped):
            await self._unless_stopped(Page.wait_for_load_state(self._page, *args, **options))

    async def _unless_stopped(self, work: Awaitable[Any]) -> Any:
        call, stop = asyncio.ensure_future(work), self._stop
        try:
            await asyncio.wait([call, stop], return_when=asyncio.FIRST_COMPLETED)
            if stop.done():
                raise _Stopped(stop.result())
            return call.result()
        finally:
            call.cancel()
            call.add_done_callback(lambda _: call.cancelled() or call.exception())

    def _allow_for_delay(self) -> None:
        """Add the site's delay to the default timeouts, for the documents after the first."""
        page, ticket = self._page, self._visit.ticket
        delay = max(ticket.origin.delay, ticket.origin.pace.backoff.rate.gap) if ticket else 0
        more, self._added = 1000 * delay - self._added, 1000 * delay
        if not more:
            return
        try:  # Playwright has setters for these, and no getter
            settings = page._impl_obj._timeout_settings
            usual, navigation = settings.timeout(None), settings.navigation_timeout(None)
        except (AttributeError, TypeError):
            _warn_of_timeouts()
            return
        page.set_default_timeout(usual and usual + more)  # 0 is no timeout
        page.set_default_navigation_timeout(navigation and navigation + more)


@cache
def _warn_of_timeouts() -> None:
    logger.warning("Playwright's timeouts cannot be read, so Crawl-delay is not added to them")
