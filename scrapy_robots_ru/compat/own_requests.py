"""Our changes to Scrapy's downloader middlewares, for the sake of our own requests."""

from collections import deque
from collections.abc import Callable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware


def after_default_headers(crawler: Crawler, step: Callable[[Request], None]) -> None:
    """Run `step` on each request as soon as DEFAULT_REQUEST_HEADERS have been added to it."""
    middleware = crawler.get_downloader_middleware(DefaultHeadersMiddleware)
    if middleware:
        engine: Any = crawler.engine
        methods = engine.downloader.middleware.methods
        # A new deque, since a request may be walking through the old one.
        chain = deque(methods["process_request"])
        chain.insert(chain.index(middleware.process_request) + 1, step)
        methods["process_request"] = chain
