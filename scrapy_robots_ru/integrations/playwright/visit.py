"""One of Scrapy's requests in a page of the browser, and all that the page does afterwards."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from playwright.async_api import Error, Page, Response, TimeoutError
from scrapy import Request

from ...rules.text import excerpt

_USUAL_TIMEOUT = 30_000
_STEP = 0.1
_NAVIGATIONS = ("goto", "reload", "go_back", "go_forward", "wait_for_load_state", "wait_for_url")
_SUBJECTS = ("selector", "url", "expression", "state", "event")  # what a call waits for
_WITH_TIMEOUT = [
    name
    for name, method in inspect.getmembers(Page, inspect.iscoroutinefunction)
    if "timeout" in inspect.signature(method).parameters and name != "wait_for_timeout"
]


class Visit:
    def __init__(self, request: Request, is_exempt: bool) -> None:
        self.request = request
        self.is_exempt = is_exempt
        self.page: Page | None = None
        self.url = request.url  # of its latest document: the page's own may lag behind its parts
        self.has_departed = False  # its first document has, which holds the turn already
        self.has_document = False
        self.headers: list[tuple[str, str]] | None = None  # of a later document than the first
        self.recorded: set[object] = set()  # a browser asks twice for some URLs; one record will do
        self._first: Response | None = None
        self._error: Exception | None = None
        self._is_cut_short = False
        self._waits = 0

    def enter(
        self, page: Page, before_first: Callable[[], Awaitable[None]], may_be_held: bool
    ) -> None:
        """Take over the timeouts of a page that `may_be_held`. An error in an init callback is only
        logged, so `before_first` runs in `goto`, where it can keep the page from loading."""
        self.page = page
        for name in _WITH_TIMEOUT if may_be_held else ():
            setattr(page, name, partial(self._patiently, name))
        page.on("response", self._on_response)
        goto = page.goto

        async def first_goto(*args: Any, **options: Any) -> Any:
            vars(page)["goto"] = goto
            await before_first()
            return await goto(*args, **options)

        vars(page)["goto"] = first_goto

    def leave(self) -> None:
        """The page goes on to another request."""
        assert self.page
        self.page.remove_listener("response", self._on_response)

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """The page waits for rules or for a turn. That time does not count as its own."""
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1

    def navigation_stopped(self, error: Exception) -> None:
        if self.has_document:
            self._is_cut_short = True  # if it was still loading, no load event will come
        else:
            self._error = error

    async def _on_response(self, response: Response) -> None:
        assert self.page
        with suppress(Error):  # a worker's has no frame, and a closed page no headers
            request = response.request
            if not request.is_navigation_request() or request.frame != self.page.main_frame:
                return
            is_file = response.headers.get("content-disposition", "").startswith("attachment")
            if response.status == 204 or 300 <= response.status < 400 or is_file:
                return
            self.url, self.has_document, self._is_cut_short = response.url, True, False
            if not self._first:
                self._first = response
                return
            self.headers = list(response.headers.items())  # this joins repeated headers
            self.headers = [
                (each["name"], each["value"]) for each in await response.headers_array()
            ]

    async def _patiently(self, name: str, *args: Any, **options: Any) -> Any:
        assert self.page
        milliseconds = options.get("timeout")
        if milliseconds is None:
            milliseconds = _default_timeout(self.page, name)
        elif hasattr(milliseconds, "total_seconds"):
            milliseconds = milliseconds.total_seconds() * 1000
        if name == "goto":
            self.has_document, self._error, self._is_cut_short = False, None, False
        call = getattr(Page, name)(self.page, *args, **options | {"timeout": 0})
        running, left = asyncio.ensure_future(call), milliseconds / 1000
        try:
            while left > 0 or not milliseconds:
                started = time.monotonic()
                await asyncio.wait([running], timeout=min(left, _STEP) if milliseconds else _STEP)
                if self._error and name == "goto":
                    raise self._error
                if running.done():
                    return running.result()
                if self._is_cut_short and name in ("goto", "wait_for_load_state"):
                    return self._first if name == "goto" else None
                left -= 0 if self._waits else time.monotonic() - started
            subject = next(iter((*args, *filter(None, map(options.get, _SUBJECTS)))), "")
            raise TimeoutError(
                f"Page.{name}: Timeout {milliseconds:g}ms exceeded.\n"
                f"Call log:\n  - {name}({excerpt(str(subject), 500)}), at {excerpt(self.url)}\n"
            )
        finally:
            running.cancel()
            running.add_done_callback(lambda task: task.cancelled() or task.exception())


def _default_timeout(page: Page, name: str) -> float:
    """Playwright has setters for these, and no getter."""
    settings = getattr(page._impl_obj, "_timeout_settings", None)
    getter = getattr(settings, "navigation_timeout" if name in _NAVIGATIONS else "timeout", None)
    return float(getter(None)) if getter else _USUAL_TIMEOUT
