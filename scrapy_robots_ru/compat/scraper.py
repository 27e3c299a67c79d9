"""Our changes to Scrapy's scraper, which runs callbacks and pipelines."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from inspect import iscoroutinefunction
from typing import Any
from weakref import ref

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available
from twisted.python.failure import Failure

Source = Response | Request | None  # of an item: a callback's, an errback's, or from `start`
Scraped = Response | Failure

_LEAST_SIZE = 1024  # bytes that the scraper counts for a small response or a failure

# A weak reference: timers and connections keep their context, and would keep the response alive.
_scraped: ContextVar[ref[Scraped] | None] = ContextVar("scraped", default=None)


def _scraper(crawler: Crawler) -> Any:
    engine: Any = crawler.engine
    return engine.scraper


class Pipelines:
    """The way from the spider middlewares into the item pipelines."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._unguarded: Callable[..., Awaitable[None]] | None = None

    def guard(self, passes: Callable[[object, Source], Awaitable[bool]]) -> None:
        """Let an item in only if it `passes`."""
        scraper = _scraper(self._crawler)
        self._unguarded = scraper.start_itemproc_async

        async def guarded(item: object, *, response: Any) -> None:
            is_errbacks = isinstance(response, Failure)
            source = getattr(response, "request", None) if is_errbacks else response
            scraper.slot.itemproc_size += 1  # or the crawl could close while a start item waits
            try:
                has_passed = await passes(item, source)
            finally:
                scraper.slot.itemproc_size -= 1
            if has_passed:
                await self.process(item, response)

        scraper.start_itemproc_async = guarded

    async def process(self, item: object, response: Scraped | None) -> None:
        """Take an item through the pipelines, past the guard."""
        process = self._unguarded or _scraper(self._crawler).start_itemproc_async
        await process(item, response=response)


def follow_scraping(crawler: Crawler) -> None:
    """Make `being_scraped` work in callbacks, in pipelines, and in the downloads of both."""
    scraper = _scraper(crawler)
    if not hasattr(scraper, "enqueue_scrape"):
        return
    enqueue = scraper.enqueue_scrape
    scraper.enqueue_scrape = lambda result, *rest: _on_behalf_of(result, enqueue, result, *rest)
    # Twisted's cooperator, which runs a callback's output without asyncio, loses the context.
    process = getattr(scraper, "_process_spidermw_output", None)
    if process and not is_asyncio_available():
        scraper._process_spidermw_output = lambda output, result: _on_behalf_of(
            result, process, output, result
        )


def _on_behalf_of(result: Scraped, function: Callable[..., object], *arguments: object) -> object:
    token = _scraped.set(ref(result))
    try:
        return function(*arguments)
    finally:
        _scraped.reset(token)


def being_scraped() -> Scraped | None:
    """The response or failure whose callback or items the running code works for."""
    reference = _scraped.get()
    return reference() if reference else None


def size_in_scraper(result: Scraped) -> int:
    """What it counts for against SCRAPER_SLOT_MAX_ACTIVE_SIZE."""
    return max(len(result.body), _LEAST_SIZE) if isinstance(result, Response) else _LEAST_SIZE


def around_each_file(
    crawler: Crawler, around: Callable[[Request], AbstractContextManager[None]]
) -> None:
    """Enter `around` for as long as an item waits for a media pipeline's file.

    The downloader could not tell that: of all the items that need a file, only the first asks.
    """

    async def process_within(process: Any, request: Request, *rest: Any) -> Any:
        with around(request):
            return await process(request, *rest)

    for pipeline in getattr(_scraper(crawler).itemproc, "middlewares", ()):
        process = getattr(pipeline, "_process_request", None)
        if hasattr(pipeline, "media_downloaded") and iscoroutinefunction(process):
            pipeline._process_request = partial(process_within, process)
