"""One of Scrapy's requests in a page of the browser, and all that the page does afterwards."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from enum import Enum, auto
from typing import TypeVar

from playwright.async_api import Error, Page, Response
from scrapy import Request
from scrapy.http import Headers

from ...base import metakeys
from ...downloader.ticket import Ticket
from ...origins.targets import stand_in
from .devtools import headers_of
from .proxies import ContextOptions

_T = TypeVar("_T")


class VisitPhase(Enum):
    PREPARING = auto()  # the user's init callback may load documents of its own
    STARTING = auto()  # the request's own document is due
    BROWSING = auto()  # that has left


class Visit:
    """What is known of a request from the time that it gets a page until the page has another."""

    page: Page

    def __init__(self, request: Request, ticket: Ticket | None, options: ContextOptions) -> None:
        self.request = request
        self.ticket = ticket  # None if the request is exempt
        self.allows_service_workers = options.get("service_workers") == "allow"  # its context does
        self.url = request.url  # of its latest document: the page's own may lag behind its parts
        self.phase = VisitPhase.PREPARING
        self.has_document = False  # since the last `goto`
        self.headers: Headers | None = None  # of a later document than the first
        self.first_response: Response | None = None
        self.on_document: Callable[[], None] = lambda: None
        # For a first document that was not held, as when a route or a service worker answers it.
        self.on_unheld_answer: Callable[[int, Headers], Awaitable[None]] | None = None
        self._document: Response | None = None
        self._recorded: set[object] = set()  # a browser asks twice for some URLs
        self._loop = asyncio.get_running_loop()

    def start(self) -> None:
        """Expect the request's own document, and forget those before it."""
        self.phase = VisitPhase.STARTING
        self.url = self.request.url
        self.has_document = False
        self.headers = None
        self.first_response = None
        self._document = None

    def was_judged(self, url: str) -> bool:
        """Whether it is the very URL that the middleware has let go."""
        return url.partition("#")[0] == self.request.url.partition("#")[0]

    def part(self, url: str) -> Request:
        """A stand-in for a request that the page makes."""
        if url.startswith("ws"):  # a socket opens with an HTTP request
            url = url.replace("ws", "http", 1)
        part = stand_in(url, self.request, self.url)
        part.meta[metakeys.RECORDED] = self._recorded
        return part

    def in_crawl(self, work: Coroutine[object, None, _T]) -> Awaitable[_T]:
        """Run `work` in the crawl's thread. On Windows, Playwright has one of its own."""
        if asyncio.get_running_loop() is self._loop:
            return work
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def on_response(self, response: Response) -> None:
        """Note a response that has become the document of the page."""
        with suppress(Error):  # a worker's has no frame, and a closed page no headers
            request = response.request
            if not request.is_navigation_request() or request.frame != self.page.main_frame:
                return
            if self.phase is VisitPhase.STARTING and self.on_unheld_answer:
                self.phase = VisitPhase.BROWSING
                await self.on_unheld_answer(response.status, Headers(response.headers))
            is_file = response.headers.get("content-disposition", "").startswith("attachment")
            if response.status == 204 or 300 <= response.status < 400 or is_file:
                return
            self._document = response
            self.url = response.url
            self.has_document = True
            self.on_document()
            if not self.first_response:
                self.first_response = response
                return
            # These have repeated headers joined, and serve until the exact ones have come.
            self.headers = Headers(response.headers)
            exact = headers_of(await response.headers_array())
            if self._document is response:
                self.headers = exact
