"""Our changes to Scrapy's settings, engine, downloader and middlewares.

Those to the scheduler, the scraper and the download handlers have modules of their own.
docs/architecture.md lists them all, each with what a user would lose without it.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as StockMiddleware
from scrapy.exceptions import CloseSpider, DontCloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object
from twisted.python.failure import Failure

from .queries import EngineView

_T = TypeVar("_T")

Download = Callable[[Request], Awaitable[Response]]
Transfer = Callable[[Request, Download], Awaitable[Response]]
ResponseStep = Callable[[Request, Response], object]  # as a middleware's `process_response`
LeavingStep = Callable[[object, Request], object]  # returns the result, or one in its place


def one_per_crawler(crawler: Crawler, build: Callable[[Crawler], _T]) -> _T:
    """This crawler's one instance, built on first use. Scrapy lets components find each other
    only after it has built them all."""
    if "_robots_crawl" not in vars(crawler):
        vars(crawler)["_robots_crawl"] = build(crawler)
    built: _T = vars(crawler)["_robots_crawl"]
    return built


def add_component(settings: BaseSettings, name: str, component: type, priority: int) -> bool:
    """Enable `component` unless the user has an entry for it. False if that entry is None.

    It works in a downloader middleware's `from_crawler` too: settings are frozen only shallowly,
    and spider middlewares are built later.
    """
    own = priorities_of(settings, name, component)
    if not own:
        settings[name][f"scrapy_robots_ru.{component.__name__}"] = priority
    return not own or any(priority is not None for priority in own)


def priorities_of(settings: BaseSettings, name: str, component: type) -> list[int | None]:
    """The priorities that the setting `name` gives to `component` and to its subclasses."""
    return [value for key, value in settings[name].items() if _is_subclass(key, component)]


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
    """Keep requests from passing through Scrapy's own RobotsTxtMiddleware."""
    stock = crawler.get_downloader_middleware(StockMiddleware)
    if stock is not None:
        methods = _middleware_methods(crawler)
        # A new deque, since a request may be walking through the old one.
        others = (each for each in methods["process_request"] if each != stock.process_request)
        methods["process_request"] = deque(others)


def is_stock_ban(exception: Exception) -> bool:
    """Whether Scrapy's own RobotsTxtMiddleware raised this exception."""
    return type(exception) is IgnoreRequest and str(exception) == "Forbidden by robots.txt"


def process_responses(
    crawler: Crawler, first: Sequence[ResponseStep] = (), last: Sequence[ResponseStep] = ()
) -> None:
    """Run steps before and after the `process_response` of all downloader middlewares."""
    methods = _middleware_methods(crawler)
    methods["process_response"] = deque([*first, *methods["process_response"], *last])


def check_media(crawler: Crawler, check: Callable[[Request, Response], None]) -> None:
    """Let `check` raise IgnoreRequest before FilesPipeline or ImagesPipeline stores a file."""
    engine: Any = crawler.engine

    def checked(store: Any, response: Response, request: Request, *args: Any, **rest: Any) -> Any:
        check(request, response)
        return store(response, request, *args, **rest)

    for pipeline in engine.scraper.itemproc.middlewares:
        if hasattr(pipeline, "media_downloaded"):
            pipeline.media_downloaded = partial(checked, pipeline.media_downloaded)


def ignore_in_cache(crawler: Crawler, is_ignored: Callable[[Response], bool]) -> None:
    """Make HTTPCACHE miss if the stored response `is_ignored`. By default it replays anything."""
    middleware = crawler.get_downloader_middleware(HttpCacheMiddleware)
    if middleware:
        retrieve = middleware.storage.retrieve_response

        def retrieve_unless_ignored(spider: Spider, request: Request) -> Response | None:
            response: Response | None = retrieve(spider, request)
            return None if response is not None and is_ignored(response) else response

        middleware.storage.retrieve_response = retrieve_unless_ignored


def wrap_transfers(crawler: Crawler, transfers: Sequence[Transfer]) -> None:
    """Pass each request through `transfers`, between its slot's queue and the download handler."""
    if not transfers:
        return
    engine: Any = crawler.engine
    handlers = engine.downloader.handlers

    def wrap(transfer: Transfer, inner: Download) -> Download:
        return lambda request: transfer(request, inner)

    download = handlers.download_request_async
    for transfer in reversed(transfers):
        download = wrap(transfer, download)
    handlers.download_request_async = download


def on_leaving(crawler: Crawler, steps: Sequence[LeavingStep]) -> None:
    """Pass each result through `steps` as its request leaves the downloader.

    If a step raises, the next one gets that error as a Failure.
    """
    if not steps:
        return
    engine: Any = crawler.engine
    fetch = engine.downloader.fetch
    active = getattr(engine.downloader, "active", ())

    def run_steps(result: object, request: Request) -> object:
        for step in steps:
            try:
                result = step(result, request)
            except Exception:
                result = Failure()  # type: ignore[no-untyped-call,unused-ignore]
        return result

    def watched_fetch(request: Request, *spider: Spider) -> object:
        if request in active:  # one object is downloaded twice at once, and each needs a ticket
            request = request.copy()
        return fetch(request, *spider).addBoth(run_steps, request)

    engine.downloader.fetch = watched_fetch


def before_spider_closed(crawler: Crawler, steps: Sequence[Callable[[], None]]) -> None:
    """Run `steps` after the last download, while the scheduler and the stats are still open.

    A handler of `spider_closed` would come too late for other handlers that read the stats.
    """
    engine: Any = crawler.engine
    close = engine.downloader.close

    def close_and_call() -> object:
        engine.downloader.close = close
        result = close()
        for step in steps:
            step()
        return result

    engine.downloader.close = close_and_call


def let_only_us_stop(
    crawler: Crawler, is_ours: Callable[[Request], bool], receiver: Callable[..., None]
) -> Callable[[], None]:
    """Keep the project's signal handlers from cutting our downloads short with StopDownload.

    Only `receiver` may still do so. Returns a function that undoes this change.
    """
    manager: Any = crawler.signals
    send = manager.send_catch_log

    def send_catch_log(signal: object, **arguments: Any) -> Any:
        results = send(signal, **arguments)
        may_stop = signal is signals.headers_received or signal is signals.bytes_received
        if may_stop and is_ours(arguments["request"]):
            return [each for each in results if each[0] == receiver]
        return results

    manager.send_catch_log = send_catch_log
    return partial(setattr, manager, "send_catch_log", send)


def skip_jitter(engine: EngineView, request: Request, up_to: float) -> None:
    """Let a request that is alone in its slot go once the slot's plain delay has passed, if that
    is under `up_to` seconds. Other sites in the slot keep their jitter."""
    slot = engine.slot(request)
    with suppress(AttributeError):  # if Scrapy's slot has changed, the jitter just stays
        # Which clock `lastseen` is on depends on Scrapy's version.
        since = min(abs(now() - slot.lastseen) for now in (time.time, time.monotonic))
        if 0 < slot.delay <= min(up_to, since) and len(slot.active) == 1:
            slot.close()  # it only cancels the slot's timer
            slot.lastseen = 0


def wake(engine: EngineView) -> None:
    """Make the engine ask the scheduler now, and not at its next heartbeat, in five seconds."""
    if engine.is_in_reach and not engine.closing:
        engine._engine._slot.nextcall.schedule()


def spider_stays_open(engine: EngineView) -> bool:
    """Send `spider_idle`, and return whether a handler wants to keep the spider open.

    The engine does not send that signal while its scheduler holds requests.
    """
    crawler = engine._crawler
    results = crawler.signals.send_catch_log(
        signals.spider_idle, spider=crawler.spider, dont_log=(DontCloseSpider, CloseSpider)
    )
    return any(isinstance(getattr(each, "value", None), DontCloseSpider) for _, each in results)


class ConcurrencyLimit:
    """CONCURRENT_REQUESTS as the downloader applies it."""

    def __init__(self, crawler: Crawler, engine: EngineView) -> None:
        self._engine = engine
        self._is_unlimited = not crawler.settings.getint("CONCURRENT_REQUESTS")
        self._extra = 0
        self._extra_bytes = 0

    def raise_bytes_by(self, extra: int) -> None:
        """Set SCRAPER_SLOT_MAX_ACTIVE_SIZE, the engine's other limit, `extra` above the user's."""
        more = extra - self._extra_bytes
        if not more:
            return
        self._extra_bytes = extra
        slot = self._engine._engine.scraper.slot
        if hasattr(slot, "max_active_size"):
            slot.max_active_size += more
            wake(self._engine)

    def raise_by(self, extra: int, *, is_full: bool) -> None:
        """Set the limit `extra` above the user's.

        If the user has set no limit, the downloader is instead closed for as long as `is_full`.
        """
        if not self._engine.is_in_reach:
            return
        downloader = self._engine._downloader
        if self._is_unlimited:
            has_more_room = downloader.total_concurrency and not is_full
            downloader.total_concurrency = int(is_full)
        else:
            has_more_room = extra > self._extra
            downloader.total_concurrency += extra - self._extra
            self._extra = extra
        if has_more_room:
            wake(self._engine)
