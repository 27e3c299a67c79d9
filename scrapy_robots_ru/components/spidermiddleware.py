"""The spider middleware."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from . import crawl_of

# Nearest to the engine, so that the output of every other middleware passes through us.
PRIORITY = 10


class MetaRobotsMiddleware(BaseSpiderMiddleware):
    """NOINDEX drops a page's items, and NOFOLLOW its links."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        crawl = crawl_of(crawler)
        if not crawl.config.reads_pages:
            raise NotConfigured("ROBOTS_META_ENABLED is False")
        crawl.obey_page_rules()
        self._filter_for = crawl.pages.filter_for
        self._filters: WeakKeyDictionary[Response, Callable[..., bool]] = WeakKeyDictionary()

    def process_spider_input(self, response: Response) -> None:
        # Before the callback, which may change the tree that it shares with us.
        self._filters[response] = self._filter_for(response)

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        if response is None:  # from `start`
            return item
        if not (passes := self._filters.get(response)):  # an earlier middleware has raised
            passes = self._filters[response] = self._filter_for(response)
        return item if passes(response, item) else None

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        return request if self.get_processed_item(request, response) else None
