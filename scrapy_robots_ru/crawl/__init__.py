"""One object for each crawl. It builds all the rest, and puts each option in place or not."""

from __future__ import annotations

from functools import partial

from scrapy.crawler import Crawler

from ..compat import internals, patches
from ..downloader.gate import Gate
from ..pages.filter import PageFilter
from ..reporting.drops import DropReporter
from ..reporting.emptied import EmptiedCrawl
from ..reporting.start import announce
from . import dry_run
from .downloading import Downloading
from .enforcing import enforce
from .lifecycle import TICK, Lifecycle

_REMEDY = (
    'Add "scrapy_robots_ru.MetaRobotsMiddleware": 10 to SPIDER_MIDDLEWARES, or set '
    "ROBOTS_META_ENABLED = False."
)


class RobotsCrawl:
    """Page rules work with this alone. The downloader middleware adds robots.txt."""

    downloading: Downloading
    gate: Gate

    def __init__(self, crawler: Crawler) -> None:
        self.life = life = Lifecycle(crawler)
        self.config = config = life.config
        reporter = DropReporter(crawler, config, life.events, life.run)
        life.after_tasks(reporter.close)
        life.patch(patches.before_spider_closed, EmptiedCrawl(crawler).warn)
        announce(crawler, config)
        if config.report:
            life.every(TICK, reporter.flush)
        self.pages: PageFilter
        if config.dry_run:
            self.pages = pages = dry_run.ObservedPages(crawler, config, life.events)
            self._build_gate = partial(dry_run.observe, pages=pages)
        else:
            self.pages = PageFilter(crawler, config, life.events)
            self._build_gate = partial(enforce)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        self.life.require(internals.FOR_ROBOTS_TXT)
        self.downloading = Downloading(self.life, self.pages)
        self.gate = self._build_gate(self.life, self.downloading)

    def install(self, middleware: type, priority: int) -> None:
        """Add the spider middleware to the settings, and stop the crawl if that has no effect."""
        life = self.life

        def confirm() -> None:
            if not life.crawler.get_spider_middleware(middleware):
                life.abort(f"Page rules could not be installed, so the crawl stops. {_REMEDY}")

        try:
            if patches.add_component(
                life.crawler.settings, "SPIDER_MIDDLEWARES", middleware, priority
            ):
                life.on_open(confirm)
        except TypeError as error:
            raise RuntimeError(f"Page rules cannot be installed. {_REMEDY}") from error

    def obey_page_rules(self) -> None:
        life, pages = self.life, self.pages
        life.require(internals.FOR_PAGE_RULES)
        pages.open()
        life.patch(patches.check_media, pages.check_file)
        if self.config.strip_noindex:  # a spider middleware cannot replace the response
            life.patch(patches.process_responses_last, pages.strip_blocks)
