"""One object for each crawl. It builds, opens and closes all the rest."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.utils.asyncio import is_asyncio_available

from . import metakeys
from .admission import Admission
from .clock import Clock, Loop, Timer
from .compat import patches, queries
from .config import Config, is_enabled
from .events import Events, Waiting, WaitingOrigin
from .pacing.gate import Gate, SharedTurns
from .pacing.loans import ConcurrencyLoans, LendingSource
from .pacing.rescheduler import skip_filter_once
from .pages.filter import PageFilter
from .reporting.drops import DropReporter
from .reporting.progress import ProgressReporter
from .robotstxt.cache import CachedRobotsTxt, RobotsCache
from .robotstxt.download import has_credentials
from .robotstxt.fetch import Fetcher
from .robotstxt.loader import RobotsLoader
from .robotstxt.outcome import Source
from .rules.origin import origin_of
from .rules.robotstxt import explain_cleaning
from .verdict import was_redirected_from

logger = logging.getLogger(__name__)


class RobotsCrawl:
    """Page rules work with this alone. The downloader middleware adds robots.txt."""

    def __init__(self, crawler: Crawler) -> None:
        if not is_enabled(crawler.settings):
            raise NotConfigured("ROBOTS_ENABLED is False")
        self._crawler = crawler
        self._extra = {"spider": crawler.spider}
        self._engine = engine = queries.Engine(crawler)
        self.config = config = Config.from_settings(crawler.settings)
        self.events = Events()
        self.clock = Clock(Loop(), lambda: engine.closing)
        self.pages = PageFilter(crawler, config, self.events)
        self._reporter = DropReporter(crawler, config, self.events)
        self._close_redis: Callable[[], Awaitable[None]] | None = None
        self._on_open: list[Callable[[], None]] = []
        crawler.signals.connect(self.open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        crawler, config, clock, events = self._crawler, self.config, self.clock, self.events
        ProgressReporter(crawler, config, events)
        self.cache = cache = RobotsCache(config.cache_size, clock.now)
        limit = patches.ConcurrencyLimit(crawler, self._engine)
        self._loans = ConcurrencyLoans(
            self._engine, limit, config.max_held, lambda: cache.is_overfull
        )
        self.fetcher = Fetcher(crawler, config, events)
        source, shared_turns = self._shared(LendingSource(self.fetcher, self._loans, clock))
        self.loader = RobotsLoader(config, clock, cache, source, events)
        self._gate = Gate(clock, self._engine, self._loans, shared_turns, events)
        self.admission = Admission(
            crawler, config, events, clock, cache, self.loader, self._loans, self._gate
        )
        self._status_timer = Timer(clock, self._publish_status)
        self._on_open.append(self._open_downloader)
        if config.clean_param and not config.dry_run:
            crawler.signals.connect(
                self._allow_redirect_to_uncleaned_url, signals.request_scheduled
            )

    def obey_page_rules(self) -> None:
        if self.config.strip_noindex:  # a spider middleware cannot replace the response
            self.on_open(
                lambda: patches.process_responses_last(self._crawler, self.pages.strip_blocks)
            )

    def on_open(self, step: Callable[[], None]) -> None:
        self._on_open.append(step)

    def open(self) -> None:
        """The first request calls this too: a pipeline may download before the spider opens."""
        while self._on_open:
            self._on_open.pop(0)()

    def abort(self, message: str) -> None:
        """Stop before anything is sent. Scrapy may only log what `open` raises."""
        logger.error("%s", message, extra=self._extra)
        self.admission.is_shut = True
        Timer(self.clock, lambda: self._stop("robots_error")).set(0)

    def _stop(self, reason: str) -> None:
        assert self._crawler.engine
        self.clock.start(self._crawler.engine.close_spider_async(reason=reason))

    def _shared(self, source: Source) -> tuple[Source, SharedTurns | None]:
        if not (url := self.config.redis_url):
            return source, None
        if not is_asyncio_available():
            raise RuntimeError(
                "ROBOTS_REDIS_URL needs asyncio. Set TWISTED_REACTOR = "
                '"twisted.internet.asyncioreactor.AsyncioSelectorReactor", which is the default.'
            )
        try:
            from .integrations import redis
        except ImportError as error:
            raise ImportError(
                "ROBOTS_REDIS_URL needs redis-py. Install the extra, scrapy_robots_ru[redis], "
                "or run: pip install redis"
            ) from error
        redis.check_connection(url)
        connection = redis.Connection(url, self.config.redis_prefix, self.clock)
        self._close_redis = connection.close
        source = redis.SharedSource(
            source,
            connection,
            self.config,
            self.clock,
            lambda origin, page: has_credentials(self._crawler, origin, page),
        )
        return source, redis.RedisTurns(connection)

    def _open_downloader(self) -> None:
        patches.remove_stock_middleware(self._crawler)
        if self._engine.sees_transfers:
            patches.watch_transfers(self._crawler, self.admission.transfer, self._gate.left)
        if not self._engine.can_lend:
            logger.warning(
                "This Scrapy lacks an internal that scrapy_robots_ru needs to lend out download "
                "places. Requests that wait for robots.txt or their turn now wait in place, which "
                "can slow other sites. The rules still hold.",
                extra=self._extra,
            )
        if self.config.logstats_interval:
            self._status_timer.set(self.config.logstats_interval)

    def _publish_status(self) -> None:
        self._status_timer.set(self.config.logstats_interval)
        held = self._loans.by_origin()
        origins = []
        for origin, count in held.items():
            rules = self.cache.last_known(origin)
            delay = self.admission.delay_of(rules)
            has_rules = isinstance(rules, CachedRobotsTxt)
            origins.append(WaitingOrigin(origin, count, delay.seconds if delay else 0, has_rules))
        self.events.publish(Waiting(origins, held.total() >= self.config.max_held))

    def _allow_redirect_to_uncleaned_url(self, request: Request) -> None:
        """A site may redirect a clean URL to the full one, which the filter has already seen."""
        if "redirect_urls" not in request.meta or not (origin := origin_of(request.url)):
            return
        rules = self.cache.last_known(origin)
        if not isinstance(rules, CachedRobotsTxt):
            return
        url, _ = explain_cleaning(rules.robots, request.url, self.config.clean_param_keep)
        # Once only: a spider that copies meta passes `redirect_urls` on to its links.
        is_new = request.meta.get(metakeys.UNCLEANABLE) != url
        if url != request.url and is_new and was_redirected_from(request, url):
            request.meta[metakeys.UNCLEANABLE] = url
            skip_filter_once(request)

    async def _close(self) -> None:
        await self.clock.close()  # its tasks may still report
        if self._close_redis:
            await self._close_redis()
        self._reporter.close()
