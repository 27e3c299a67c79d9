"""The downloader middleware."""

from __future__ import annotations

from scrapy import Request
from scrapy.crawler import Crawler

from ..compat.patches import add_component
from ..crawl import RobotsCrawl
from ..rules.robotstxt import Verdict
from .spidermiddleware import PRIORITY, MetaRobotsMiddleware

_REMEDY = (
    'Add "scrapy_robots_ru.MetaRobotsMiddleware": 10 to SPIDER_MIDDLEWARES, or set '
    "ROBOTS_META_ENABLED = False."
)


class RobotsTxtMiddleware:
    """Sends only what robots.txt allows, and no faster than it asks."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawl = RobotsCrawl.of(crawler)
        self._crawl.obey_robots_txt()
        if self._crawl.config.reads_pages:
            _install_page_rules(crawler, self._crawl)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTxtMiddleware:
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        self._crawl.life.open()
        return await self._crawl.gate.admit(request)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return self._crawl.gate.recover(request, exception)


async def check_url(crawler: Crawler, url: str) -> Verdict:
    """What the running crawl's robots.txt rules say of `url`, for code that fetches by itself.

    It raises RobotsUnreachable if they cannot be had. It takes no turn and makes no record.
    """
    if not crawler.get_downloader_middleware(RobotsTxtMiddleware):
        raise RuntimeError("check_url needs scrapy_robots_ru.RobotsTxtMiddleware to be enabled")
    return await RobotsCrawl.of(crawler).downloading.verdict(url)


def _install_page_rules(crawler: Crawler, crawl: RobotsCrawl) -> None:
    def confirm() -> None:
        if not crawler.get_spider_middleware(MetaRobotsMiddleware):
            crawl.life.abort(
                f"MetaRobotsMiddleware could not be installed, so the crawl stops. {_REMEDY}"
            )

    try:
        if add_component(crawler.settings, "SPIDER_MIDDLEWARES", MetaRobotsMiddleware, PRIORITY):
            crawl.life.on_open(confirm)
    except TypeError as error:
        raise RuntimeError(f"Page rules cannot be installed. {_REMEDY}") from error
