"""The spider middleware."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ..crawl import RobotsCrawl
from ..pages.filter import Filter

# Nearest to the engine, so that the output of every other middleware passes through us.
PRIORITY = 10


class MetaRobotsMiddleware:
    """NOINDEX drops a page's items, and NOFOLLOW its links."""

    def __init__(self, crawler: Crawler) -> None:
        crawl = RobotsCrawl.of(crawler)
        if not crawl.config.reads_pages:
            raise NotConfigured("ROBOTS_META_ENABLED is False")
        crawl.obey_page_rules()
        self._filter_for = crawl.pages.filter_for
        self._filters: WeakKeyDictionary[Response, Filter] = WeakKeyDictionary()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MetaRobotsMiddleware:
        return cls(crawler)

    def process_spider_input(self, response: Response) -> None:
        # Before the callback, which may change the tree that it shares with us.
        self._filters[response] = self._filter_for(response)

    def process_spider_output(self, response: Response, result: Iterable[Any]) -> Iterator[Any]:
        passes = self._filters.get(response) or self._filter_for(response)
        yield from (output for output in result if passes(response, output))

    async def process_spider_output_async(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        passes = self._filters.get(response) or self._filter_for(response)
        async for output in result:
            if passes(response, output):
                yield output
