"""The downloader middleware."""

from __future__ import annotations

from scrapy import Request
from scrapy.crawler import Crawler

from ..rules.robotstxt import Verdict
from . import crawl_of
from .spidermiddleware import PRIORITY, MetaRobotsMiddleware


class RobotsTxtMiddleware:
    """Sends only what robots.txt allows, and no faster than it asks."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawl = crawl_of(crawler)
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
    return await crawl_of(crawler).downloading.verdict(url)
