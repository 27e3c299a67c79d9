"""What a user lists in settings. Thin: the work is done by `RobotsCrawl`.

Every `scrapy` command imports this, so Scrapy's internals are imported only once we are enabled.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from .base.config import is_dry_run, why_disabled
from .rules.robotstxt import Verdict

if TYPE_CHECKING:
    from .crawl import RobotsCrawl

# Nearest to the engine, so that the output of every other spider middleware passes through us.
PRIORITY = 10
_STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"


def _crawl_of(crawler: Crawler) -> RobotsCrawl:
    setting = why_disabled(crawler.settings)
    if setting == "ROBOTS_ENABLED":
        raise NotConfigured("ROBOTS_ENABLED is False")
    if setting:
        raise NotConfigured  # with no WARNING, as Scrapy's own middleware does
    from .crawl import RobotsCrawl

    return RobotsCrawl.of(crawler)


class Addon:
    """Turns the package on. Unlike an entry in DOWNLOADER_MIDDLEWARES, it survives a spider's
    own list."""

    def update_settings(self, settings: BaseSettings) -> None:
        # ROBOTS_ONLY_IF_OBEY is left to the middleware: a later add-on may set ROBOTSTXT_OBEY.
        if why_disabled(settings) == "ROBOTS_ENABLED":
            raise NotConfigured("ROBOTS_ENABLED is False")
        from .compat.patches import add_component

        is_added = add_component(settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware, 100)
        if is_added and not is_dry_run(settings):
            # `ROBOTSTXT_OBEY = False` would lose to the project's own value.
            settings["DOWNLOADER_MIDDLEWARES"].setdefault(_STOCK, None)


class RobotsTxtMiddleware:
    """Sends only what robots.txt allows, and no faster than it asks."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawl = _crawl_of(crawler)
        self._crawl.obey_robots_txt()
        if self._crawl.config.reads_pages:
            self._crawl.install(MetaRobotsMiddleware, PRIORITY)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTxtMiddleware:
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        self._crawl.context.open()
        return await self._crawl.gate.admit(request)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return self._crawl.gate.recover(request, exception)


async def check_url(crawler: Crawler, url: str) -> Verdict:
    """What the running crawl's robots.txt rules say of `url`, for code that fetches by itself.

    It raises RobotsUnreachable if they cannot be had. It takes no turn and makes no record.
    """
    if not crawler.get_downloader_middleware(RobotsTxtMiddleware):
        raise RuntimeError("check_url needs scrapy_robots_ru.RobotsTxtMiddleware to be enabled")
    return await _crawl_of(crawler).downloading.verdict(url)


class MetaRobotsMiddleware(BaseSpiderMiddleware):
    """NOINDEX drops a page's items, and NOFOLLOW its links."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        crawl = _crawl_of(crawler)
        if not crawl.config.reads_pages:
            raise NotConfigured("ROBOTS_META_ENABLED is False")
        crawl.obey_page_rules()
        self._filter_for = crawl.pages.filter_for
        self._filters: WeakKeyDictionary[Response, Callable[..., bool]] = WeakKeyDictionary()

    def process_spider_input(self, response: Response) -> None:
        # Before the callback, which may change the tree that it shares with us.
        self._filters[response] = self._filter_for(response)

    def get_processed_item(self, item: object, response: Response | None) -> object:
        if response is None:  # from `start`
            return item
        passes = self._filters.get(response)
        if not passes:  # an earlier middleware raised, so `process_spider_input` did not run
            passes = self._filter_for(response)
            self._filters[response] = passes
        return item if passes(response, item) else None

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        return request if self.get_processed_item(request, response) else None
