"""The only module that touches what Scrapy does not document.

tests/test_queries.py has a test for each use.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as StockMiddleware
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.spiders import SitemapSpider
from scrapy.utils.misc import load_object

logger = logging.getLogger(__name__)

Download = Callable[[Request], Awaitable[Response]]

ROBOTS_PARSED: object | None = getattr(signals, "robots_parsed", None)


def add_component(settings: BaseSettings, name: str, component: type, priority: int) -> bool:
    """Enable `component` unless the user has an entry for it. False if that entry is None.

    It works in a downloader middleware's `from_crawler` too: settings are frozen only shallowly,
    and spider middlewares are built later.
    """
    entries = settings[name]
    own = [entries[key] for key in entries if _is_subclass(key, component)]
    if not own:
        entries[f"scrapy_robots_ru.{component.__name__}"] = priority
    return not own or any(priority is not None for priority in own)


def _is_subclass(key: Any, component: type) -> bool:
    try:
        loaded = load_object(key)
    except (ImportError, NameError, ValueError):  # Scrapy reports it, if the entry is enabled
        return False
    return isinstance(loaded, type) and issubclass(loaded, component)


def _middleware_methods(crawler: Crawler) -> Any:
    engine: Any = crawler.engine
    return engine.downloader.middleware.methods


def remove_stock_middleware(crawler: Crawler) -> None:
    stock = crawler.get_downloader_middleware(StockMiddleware)
    if stock is not None:
        methods = _middleware_methods(crawler)
        # A new deque, since a request may be walking through the old one.
        methods["process_request"] = deque(
            method for method in methods["process_request"] if method != stock.process_request
        )


def process_responses_last(crawler: Crawler, method: Callable[..., Response]) -> None:
    """Run `method` after decompression and HTTPCACHE, whatever our priority is."""
    methods = _middleware_methods(crawler)
    methods["process_response"] = deque([*methods["process_response"], method])


def proxy_of(page: Request) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The meta and headers that send another request through the proxy of `page`."""
    if "_scheme_proxy" in page.meta:  # from the environment, and so chosen anew for each URL
        return {}, {}
    meta = {key: value for key, value in page.meta.items() if key in ("proxy", "_auth_proxy")}
    password = page.headers.get("Proxy-Authorization")
    return meta, {"Proxy-Authorization": password} if password else {}


def gets_http_auth(crawler: Crawler, request: Request) -> bool:
    """Whether HttpAuthMiddleware would add credentials to `request`."""
    probe = request.copy()
    if middleware := crawler.get_downloader_middleware(HttpAuthMiddleware):
        middleware.process_request(probe)
    return "Authorization" in probe.headers


def decompressed(crawler: Crawler, response: Response, max_size: int) -> Response:
    """Undo a Content-Encoding as Scrapy does. Past `max_size` this raises."""
    middleware = crawler.get_downloader_middleware(HttpCompressionMiddleware)
    if middleware is None:
        return response
    request = Request(response.url, meta={"download_maxsize": max_size})
    result = middleware.process_response(request, response)
    assert isinstance(result, Response)
    return result


def is_parsed_as_sitemap(spider: Spider | None, request: Request) -> bool:
    return isinstance(spider, SitemapSpider) and request.callback == spider._parse_sitemap


class HttpCache:
    """The storage and the policy behind HttpCacheMiddleware."""

    def __init__(self, crawler: Crawler, middleware: HttpCacheMiddleware) -> None:
        self._spider = crawler.spider
        self._storage = middleware.storage
        self._policy = middleware.policy
        self.is_only_source = crawler.settings.getbool("HTTPCACHE_IGNORE_MISSING")

    @classmethod
    def of(cls, crawler: Crawler) -> HttpCache | None:
        middleware = crawler.get_downloader_middleware(HttpCacheMiddleware)
        return cls(crawler, middleware) if middleware else None

    def retrieve(self, request: Request) -> Response | None:
        try:
            response: Response | None = self._storage.retrieve_response(self._spider, request)
        except Exception:  # a damaged entry is a miss, as it is for Scrapy
            return None
        return response

    def store(self, request: Request, response: Response) -> None:
        self._storage.store_response(self._spider, request, response)

    def will_answer(self, request: Request) -> bool:
        """Whether `request` will stop at the cache."""
        if request.meta.get("dont_cache") or not self._policy.should_cache_request(request):
            return False
        response = self.retrieve(request.copy())
        if response is None:
            return self.is_only_source
        return bool(self._policy.is_cached_response_fresh(response, request))


def _has(owner: object, *paths: str) -> bool:
    for path in paths:
        value = owner
        for name in path.split("."):
            if not hasattr(value, name):
                return False
            value = getattr(value, name)
    return True


class Engine:
    """The open engine's downloader, and its slots."""

    def __init__(self, crawler: Crawler) -> None:
        self._engine: Any = crawler.engine
        self._downloader: Any = self._engine.downloader
        downloader = self._downloader
        self._slot_settings = crawler.settings.getdict("DOWNLOAD_SLOTS")
        self._per_domain = crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._unlimited = not crawler.settings.getint("CONCURRENT_REQUESTS")
        self._lent = 0
        self._sees_closing = _has(self._engine, "_slot.closing")
        self.sees_transfers = _has(
            downloader, "fetch", "handlers.download_request_async", "slots", "get_slot_key"
        )
        self.can_lend = (
            self.sees_transfers
            and self._sees_closing
            and _has(self._engine, "_slot.nextcall.schedule")
            and _has(downloader, "total_concurrency", "active")
        )
        if not self.can_lend:
            logger.warning(
                "This Scrapy lacks an internal that scrapy_robots_ru needs to lend out download "
                "places. Requests that wait for robots.txt or their turn now wait in place, which "
                "can slow other sites. The rules still hold.",
                extra={"spider": crawler.spider},
            )

    @property
    def closing(self) -> bool:
        """There is no signal for this."""
        if not self._sees_closing:
            return False
        return self._engine._slot is None or self._engine._slot.closing is not None

    @property
    def paused(self) -> bool:
        return bool(getattr(self._engine, "paused", False))

    def watch_transfers(
        self,
        transfer: Callable[[Request, Download], Awaitable[Response]],
        left: Callable[[Request], None],
    ) -> None:
        """Send requests through `transfer` after their slot's queue, the last stop before the
        network, and call `left` when one leaves the downloader by any way."""
        if not self.sees_transfers:
            return
        downloader = self._downloader
        download, fetch = downloader.handlers.download_request_async, downloader.fetch

        def on_result(result: object, request: Request) -> object:
            left(request)
            return result

        def watched_fetch(request: Request, *spider: Spider) -> object:
            return fetch(request, *spider).addBoth(on_result, request)

        downloader.handlers.download_request_async = lambda request: transfer(request, download)
        downloader.fetch = watched_fetch

    def lend(self, places: int, full: bool) -> None:
        """Raise the concurrency limit by `places`. Where there is no limit, `full` sets one."""
        if not self.can_lend:
            return
        downloader = self._downloader
        if self._unlimited:
            wake = downloader.total_concurrency and not full
            downloader.total_concurrency = int(full)
        else:
            wake = places > self._lent
            downloader.total_concurrency += places - self._lent
            self._lent = places
        if wake and not self.closing:
            self._engine._slot.nextcall.schedule()

    @property
    def limit(self) -> int | None:
        """CONCURRENT_REQUESTS as it stands, without what is lent."""
        if self._unlimited or not self.can_lend:
            return None
        return int(self._downloader.total_concurrency - self._lent)

    @property
    def active(self) -> int:
        return len(self._downloader.active)

    @cached_property
    def connections_per_host(self) -> int | None:
        """Set if the handler has a connection pool of a fixed size, as the aiohttp one has.

        A request that queues for that pool leaves later than we think.
        """
        if not _has(self._downloader, "handlers._get_handler"):
            return None
        handler = self._downloader.handlers._get_handler("https")
        return getattr(handler, "_pool_size_per_host", None) or None

    def slot_of(self, request: Request) -> tuple[str, int]:
        """The name and the concurrency of the slot that `request` will use."""
        key = self._downloader.get_slot_key(request)
        concurrency = self._slot_settings.get(key, {}).get("concurrency", self._per_domain)
        return key, max(int(concurrency), 1)

    def _slot(self, request: Request) -> Any:
        return self._downloader.slots.get(request.meta.get("download_slot"))

    def is_in_slot(self, request: Request) -> bool:
        return request in getattr(self._slot(request), "active", ())

    def slots_are_empty(self) -> bool:
        return not any(getattr(slot, "active", ()) for slot in self._downloader.slots.values())

    def stop_jitter(self, request: Request, up_to: float) -> None:
        """A slot delay under `up_to` seconds must not jitter above it."""
        slot = self._slot(request)
        if 0 < getattr(slot, "delay", 0) <= up_to:
            setattr(slot, "jitter" if hasattr(slot, "jitter") else "randomize_delay", False)
