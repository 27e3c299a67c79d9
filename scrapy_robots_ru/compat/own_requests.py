"""Our changes to Scrapy's downloader middlewares, for the sake of our own requests."""

from collections import deque
from collections.abc import Callable
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Response

_APART = "http://robots.invalid/"  # only a part of a key: nothing is sent there
_CUT = "download_stopped"  # a response flag, which the storages do not keep
_CUT_HEADER = "X-Robots-Cut"  # stands for that flag in the storage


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


def cache_apart(crawler: Crawler, meta_key: str) -> None:
    """Give requests with this meta key entries of their own in HTTPCACHE, which no other request
    gets. They still read the spider's entry if they have none."""
    middleware = crawler.get_downloader_middleware(HttpCacheMiddleware)
    if not middleware:
        return
    retrieve = middleware.storage.retrieve_response
    store = middleware.storage.store_response

    def entry_of(request: Request) -> Request:
        # The URL is the one thing that every fingerprinter and every storage goes by.
        return request.replace(url=_APART + request.url) if meta_key in request.meta else request

    def retrieve_apart(spider: Spider, request: Request) -> Response | None:
        response: Response | None = retrieve(spider, entry_of(request))
        if meta_key not in request.meta:
            return response
        if response is None:
            response = retrieve(spider, request)
        elif _CUT_HEADER in response.headers:
            response.flags.append(_CUT)
        return response

    def store_apart(spider: Spider, request: Request, response: Response) -> None:
        if meta_key in request.meta and _CUT in response.flags:
            response = response.copy()
            response.headers[_CUT_HEADER] = "1"
        store(spider, entry_of(request), response)

    middleware.storage.retrieve_response = retrieve_apart
    middleware.storage.store_response = store_apart
