"""One object for each crawl. It builds all the rest, and puts each option in place or not."""

from __future__ import annotations

from scrapy.crawler import Crawler

from ..compat import internals, patches
from ..context import Context
from ..downloader.gate import Gate
from ..pages.filter import PageFilter
from ..reporting.drops import DropReporter
from ..reporting.emptied import EmptiedCrawl
from ..reporting.start import announce
from . import dry_run
from .downloading import Downloading
from .enforcing import enforce

_REMEDY = (
    'Add "scrapy_robots_ru.MetaRobotsMiddleware": 10 to SPIDER_MIDDLEWARES, or set '
    "ROBOTS_META_ENABLED = False."
)


class RobotsCrawl:
    """Page rules work with this alone. The downloader middleware adds robots.txt."""

    downloading: Downloading
    gate: Gate

    def __init__(self, crawler: Crawler) -> None:
        self.context = context = Context(crawler)
        self.config = config = context.config
        context.patch(patches.before_spider_closed, DropReporter(context).name_given_up)
        context.patch(patches.before_spider_closed, EmptiedCrawl(context).warn)
        announce(context)
        self.pages = (dry_run.ObservedPages if config.dry_run else PageFilter)(context)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        self.context.require(internals.FOR_ROBOTS_TXT)
        self.downloading = Downloading(self.context, self.pages)
        build_gate = dry_run.Observer if self.config.dry_run else enforce
        self.gate = build_gate(self.context, self.downloading)

    def install(self, middleware: type, priority: int) -> None:
        """Add the spider middleware to the settings, and stop the crawl if that has no effect."""
        context, settings = self.context, self.context.crawler.settings

        def confirm() -> None:
            if not context.crawler.get_spider_middleware(middleware):
                context.abort(f"Page rules could not be installed, so the crawl stops. {_REMEDY}")

        try:
            if patches.add_component(settings, "SPIDER_MIDDLEWARES", middleware, priority):
                context.on_open(confirm)
        except TypeError as error:
            raise RuntimeError(f"Page rules cannot be installed. {_REMEDY}") from error

    def obey_page_rules(self) -> None:
        context, pages = self.context, self.pages
        context.require(internals.FOR_PAGE_RULES)
        pages.is_on = True
        context.patch(patches.check_media, pages.check_file)
        if self.config.strip_noindex:  # a spider middleware cannot replace the response
            context.patch(patches.process_responses_last, pages.strip_blocks)
