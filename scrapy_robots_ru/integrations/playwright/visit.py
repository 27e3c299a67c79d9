"""One of Scrapy's requests in a page of the browser, and all that the page does afterwards."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from playwright.async_api import Error, Page, Response
from scrapy import Request
from scrapy.http import Headers

from ...base import metakeys
from ...downloader.ticket import Ticket
from ...origins.targets import stand_in

_T = TypeVar("_T")


def headers_of(pairs: Iterable[Any]) -> Headers:
    headers = Headers()
    for each in pairs:
        headers.appendlist(each["name"], each["value"])
    return headers


class Visit:
    page: Page

    def __init__(self, request: Request, ticket: Ticket | None) -> None:
        self.request = request
        self.ticket = ticket  # None if the request is exempt
        self.url = request.url  # of its latest document: the page's own may lag behind its parts
        self.has_departed = False  # its first document has, which the middleware has judged
        self.has_document = False
        self.headers: Headers | None = None  # of a later document than the first
        self.first: Response | None = None
        self.on_document: Callable[[], None] = lambda: None
        self._recorded: set[object] = set()  # a browser asks twice for some URLs
        self._loop = asyncio.get_running_loop()

    def part(self, url: str) -> Request:
        """A stand-in for a request that the page makes."""
        part = stand_in(url.replace("ws", "http", url.startswith("ws")), self.request, self.url)
        part.meta[metakeys.RECORDED] = self._recorded
        return part

    def in_crawl(self, work: Coroutine[Any, Any, _T]) -> Awaitable[_T]:
        """Run `work` in the crawl's thread. On Windows, Playwright has one of its own."""
        if asyncio.get_running_loop() is self._loop:
            return work
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def on_response(self, response: Response) -> None:
        with suppress(Error):  # a worker's has no frame, and a closed page no headers
            request = response.request
            if not request.is_navigation_request() or request.frame != self.page.main_frame:
                return
            is_file = response.headers.get("content-disposition", "").startswith("attachment")
            if response.status == 204 or 300 <= response.status < 400 or is_file:
                return
            self.url, self.has_document = response.url, True
            self.on_document()
            if not self.first:
                self.first = response
                return
            self.headers = Headers(response.headers)  # this joins repeated headers
            self.headers = headers_of(await response.headers_array())
