"""Questions that Scrapy has no documented way to answer. Nothing here changes Scrapy."""

import inspect
from collections.abc import Collection
from functools import cached_property
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from scrapy.spidermiddlewares.referer import RefererMiddleware
from scrapy.spiders import SitemapSpider
from scrapy.utils.deprecate import argument_is_required

from . import internals

ROBOTS_PARSED: object | None = getattr(signals, "robots_parsed", None)
# Scrapy 2.14 applies the referrer policy to a redirect only as that is scheduled.
CUTS_REFERER_LATE = hasattr(RefererMiddleware, "request_scheduled")


def proxy_of(page: Request) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The meta and headers that send another request through the proxy of `page`."""
    if "_scheme_proxy" in page.meta:  # from the environment, and so chosen anew for each URL
        return {}, {}
    meta = {key: value for key, value in page.meta.items() if key in ("proxy", "_auth_proxy")}
    password = page.headers.get("Proxy-Authorization")
    return meta, {"Proxy-Authorization": password} if password else {}


def header_of(request: Request, name: bytes) -> bytes | None:
    """One header, without making `headers`, which is 400 bytes for each queued request."""
    headers = getattr(request, "_headers", True) and request.headers
    values = dict.get(headers, name) if headers else None  # its own `get` is ten times slower
    return values[-1] if values else None


def is_on_site(crawler: Crawler, request: Request) -> bool:
    """Whether the project's offsite policy, if it has one, lets the spider go there."""
    offsite = crawler.get_downloader_middleware(OffsiteMiddleware)
    assert crawler.spider
    return not offsite or offsite.should_follow(request, crawler.spider)


def gets_http_auth(crawler: Crawler, request: Request) -> bool:
    """Whether HttpAuthMiddleware would add credentials to `request`."""
    probe = request.copy()
    middleware = crawler.get_downloader_middleware(HttpAuthMiddleware)
    if middleware:
        method: Any = middleware.process_request
        if inspect.iscoroutinefunction(method):  # a subclass that cannot be asked here
            return True
        if argument_is_required(method, "spider"):
            method(probe, crawler.spider)
        else:
            method(probe)
    return "Authorization" in probe.headers


def is_shell_or_fetch(crawler: Crawler) -> bool:
    """Whether this is `scrapy shell`, `fetch` or `view`, where a person waits for one page.

    `shell` builds its engine before its spider, and the others replace the spider's `start`.
    """
    return not crawler.spider or crawler.spider.start.__module__ == "scrapy.commands.fetch"


def is_parsed_as_sitemap(spider: Spider | None, request: Request) -> bool:
    return isinstance(spider, SitemapSpider) and request.callback == spider._parse_sitemap


class HttpCache:
    """The storage and the policy behind HttpCacheMiddleware."""

    def __init__(self, crawler: Crawler, middleware: HttpCacheMiddleware) -> None:
        self._spider = crawler.spider
        self._storage = middleware.storage
        self._policy = middleware.policy
        self.is_only_source = crawler.settings.getbool("HTTPCACHE_IGNORE_MISSING")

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


class EngineView:
    """What we read of the engine and its downloader. It can be made before the engine is."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @cached_property
    def _engine(self) -> Any:
        return self._crawler.engine

    @cached_property
    def _downloader(self) -> Any:
        return self._engine.downloader

    @cached_property
    def is_in_reach(self) -> bool:
        """Whether backlogs and extra concurrency can work. If not, requests wait in place."""
        return not internals.missing(self._crawler, internals.FOR_BACKLOGS)

    @property
    def closing(self) -> bool:
        """Whether the spider is closing. There is no signal for this."""
        slot = getattr(self._engine, "_slot", False)
        return slot is None or getattr(slot, "closing", None) is not None

    @property
    def scheduler(self) -> Any:
        return self._engine._slot.scheduler

    @property
    def spider_has_finished(self) -> bool:
        """Whether the spider is done with its start requests, and with every response so far."""
        engine = self._engine
        return engine._start is None and not engine.paused and engine.scraper.slot.is_idle()

    @property
    def requests(self) -> Collection[Request]:
        """The requests in the downloader, its middlewares included."""
        active: Collection[Request] = self._downloader.active
        return active

    @cached_property
    def connections_per_host(self) -> int | None:
        """The size of the handler's connection pool, if it is fixed, as the aiohttp one's is."""
        return getattr(self.handler("https"), "_pool_size_per_host", None) or None

    @cached_property
    def has_earlier_middleware(self) -> bool:
        """Whether a middleware that is not Scrapy's own sees requests before ours does."""
        for middleware in self._downloader.middleware.middlewares:
            kind = type(middleware)
            if any(each.__module__.startswith("scrapy_robots_ru.") for each in kind.__mro__):
                break
            if hasattr(kind, "process_request") and not kind.__module__.startswith("scrapy."):
                return True
        return False

    @cached_property
    def http_cache(self) -> HttpCache | None:
        middleware = self._crawler.get_downloader_middleware(HttpCacheMiddleware)
        return HttpCache(self._crawler, middleware) if middleware else None

    def cache_will_answer(self, request: Request) -> bool:
        """Whether HTTPCACHE is on, and `request` will stop there."""
        return bool(self.http_cache and self.http_cache.will_answer(request))

    def handler(self, scheme: str) -> object:
        """The download handler of this scheme, which is built on first use."""
        return self._downloader.handlers._get_handler(scheme)

    def slot(self, request: Request) -> Any:
        """The request's downloader slot, or None before it has reached one."""
        return getattr(self._downloader, "slots", {}).get(request.meta.get("download_slot"))

    def slot_delay(self, request: Request) -> float:
        return float(getattr(self.slot(request), "delay", 0))

    def is_in_slot(self, request: Request) -> bool:
        return request in getattr(self.slot(request), "active", ())
