"""Our changes to Scrapy's scraper, which runs callbacks and pipelines."""

from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

Source = Response | Request | None  # of an item: a callback's, an errback's, or from `start`
Scraped = Response | Failure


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
