"""What a user lists in settings. Thin: the work is done by `RobotsCrawl`."""

from typing import TYPE_CHECKING

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from ..base.config import is_enabled

if TYPE_CHECKING:
    from ..crawl import RobotsCrawl


def crawl_of(crawler: Crawler) -> "RobotsCrawl":
    """The crawler's one. Every `scrapy` command imports us, so internals are imported only here."""
    if not is_enabled(crawler.settings):
        raise NotConfigured("ROBOTS_ENABLED is False")
    from ..crawl import RobotsCrawl

    return RobotsCrawl.of(crawler)
