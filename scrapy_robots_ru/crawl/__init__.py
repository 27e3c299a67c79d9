"""One object for each crawl. It builds all the rest, and puts each option in place or not."""

from __future__ import annotations

from scrapy.crawler import Crawler

from ..compat import internals, patches
from ..context import Context
from ..downloader.gate import Gate
from ..pages.filter import PageFilter
from ..reporting.drops import DropReporter
from ..reporting.emptied import EmptiedCrawl
from ..reporting.forecast import ObservedTallies
from ..reporting.sites import SiteTallies
from ..reporting.start import announce
from ..reporting.time_limit import TimeLimit
from .downloading import Downloading
from .dry_run import ObservedPages, Observer
from .enforcing import Enforcing
from .hooks import DownloaderHooks

_REMEDY = (
    'Add "scrapy_robots_ru.MetaRobotsMiddleware": 10 to SPIDER_MIDDLEWARES, or set '
    "ROBOTS_META_ENABLED = False."
)


class RobotsCrawl:
    """Builds and holds the package's parts for one crawl.

    The downloader middleware calls `obey_robots_txt`, and the spider middleware `obey_page_rules`.
    """

    downloading: Downloading
    gate: Gate

    def __init__(self, crawler: Crawler) -> None:
        context = Context(crawler)
        self.context = context
        self.config = context.config
        self._hooks = DownloaderHooks(context, DropReporter(context), EmptiedCrawl(context))
        if self.config.dry_run:
            self._hooks.tallies = ObservedTallies(context)
        elif self.config.summary:
            self._hooks.tallies = SiteTallies(context)
        announce(context)
        self.pages = ObservedPages(context) if self.config.dry_run else PageFilter(context)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        """This crawler's instance, built on first use."""
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        """Build what the downloader middleware needs."""
        if self._hooks.downloading:  # the middleware and a subclass of it are both listed
            return
        self.context.require(internals.FOR_ROBOTS_TXT)
        self.context.on_open(self._hooks.hook_in)
        self.downloading = Downloading(self.context, self.pages)
        self._hooks.downloading = self.downloading
        if self.config.dry_run:
            self._hooks.observer = Observer(self.context, self.downloading)
            self.gate = self._hooks.observer
            browser = self._hooks.observer.browser
        else:
            self._hooks.enforcing = Enforcing(self.context, self.downloading)
            self.gate = self._hooks.enforcing.gate
            browser = self._hooks.enforcing.browser
            if self.config.time_limit:
                TimeLimit(self.context, self.downloading.origins)
        tallies = self._hooks.tallies
        if browser and tallies:
            browser.count_documents(tallies)
            tallies.is_for_browser = browser.loads

    def obey_page_rules(self) -> None:
        """Build what the spider middleware needs. Any `obey_robots_txt` comes before this."""
        self.context.require(internals.FOR_PAGE_RULES)
        if not self._hooks.downloading:
            self.context.on_open(self._hooks.hook_in)
        self.pages.is_on = True
        self.context.patch(patches.check_media, self.pages.check_file)
        if self.config.strip_noindex:  # in the downloader: a spider middleware cannot do it
            self._hooks.strip_blocks = self.pages.strip_blocks

    def install(self, middleware: type, priority: int) -> None:
        """Add the spider middleware to the settings, and stop the crawl if that has no effect."""
        context = self.context
        settings = context.crawler.settings

        def confirm() -> None:
            if not context.crawler.get_spider_middleware(middleware):
                context.abort(f"Page rules could not be installed, so the crawl stops. {_REMEDY}")

        try:
            if patches.add_component(settings, "SPIDER_MIDDLEWARES", middleware, priority):
                context.on_open(confirm)
        except TypeError as error:
            raise RuntimeError(f"Page rules cannot be installed. {_REMEDY}") from error
