"""The downloader middleware: rules for the origin, then the verdict, then the turn."""

from __future__ import annotations

import logging
from functools import cached_property

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from .. import cleaning, metakeys
from ..clock import Alarm
from ..compat import queries
from ..config import Config, is_enabled
from ..crawl import Sites, check_redis
from ..exceptions import CrawlClosing
from ..pacing.rescheduler import HandBack, restore_filter
from ..reporting.drops import Reporter
from ..reporting.progress import Progress
from ..robotstxt.cache import Rules
from ..robotstxt.outcome import Failed
from ..rules.origin import origin_of
from ..verdict import Judge
from .spidermiddleware import PRIORITY, MetaRobotsMiddleware

logger = logging.getLogger(__name__)


class RobotsTxtMiddleware:
    """Sends only what robots.txt allows, and no faster than it asks."""

    def __init__(self, crawler: Crawler) -> None:
        if not is_enabled(crawler.settings):
            raise NotConfigured("ROBOTS_ENABLED is False")
        self._crawler = crawler
        self._config = config = Config.from_settings(crawler.settings)
        if config.redis_url:
            check_redis(config.redis_url)
        self._needs_page_rules = config.meta_enabled and _install_page_rules(crawler)
        reporter = Reporter.of(crawler, config)
        reporter.before_close.append(self._close)
        self._judge = Judge(config, reporter)
        self._hand_back = HandBack()
        self._is_broken = False
        crawler.signals.connect(self._open, signals.spider_opened)
        if config.clean_param and not config.dry_run:
            crawler.signals.connect(self._on_scheduled, signals.request_scheduled)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTxtMiddleware:
        return cls(crawler)

    @cached_property
    def _sites(self) -> Sites:
        """Made on first use: it needs the engine, and a pipeline may download before `_open`."""
        crawler = self._crawler
        queries.remove_stock_middleware(crawler)
        sites = Progress(crawler, self._config).sites
        if self._needs_page_rules and not crawler.get_spider_middleware(MetaRobotsMiddleware):
            self._is_broken = True
            logger.error(
                "MetaRobotsMiddleware could not be installed, so the crawl stops. Add "
                '"scrapy_robots_ru.MetaRobotsMiddleware": 10 to SPIDER_MIDDLEWARES, or set '
                "ROBOTS_META_ENABLED = False.",
                extra={"spider": crawler.spider},
            )
            # Older Scrapy versions only log what a `spider_opened` handler raises.
            Alarm(sites.clock, self._abort).set(0)
        return sites

    def _abort(self) -> None:
        assert self._crawler.engine
        self._sites.clock.start(self._crawler.engine.close_spider_async(reason="robots_error"))

    def _open(self) -> None:
        _ = self._sites

    async def _close(self) -> None:
        await self._sites.close()

    async def process_request(self, request: Request) -> Request | None:
        sites = self._sites
        restore_filter(request)
        if self._is_broken:
            return self._hand_back(request)
        if request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT) or not (origin := origin_of(request.url)):
            return None
        if self._config.dry_run:
            await self._judge.rehearse(request, origin, sites)
            return None
        rules = sites.store.current(origin)
        if rules and not sites.delay_of(rules):
            return self._judge.decide(request, origin, rules)
        try:
            with sites.store.pinned(origin):
                return await self._judge_and_wait(request, origin)
        except CrawlClosing:
            return self._hand_back(request)
        finally:
            sites.places.let_go(request)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """The last wait for a turn is behind all middlewares, and so ends here."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self._hand_back(request)
        return None

    async def _judge_and_wait(self, request: Request, origin: str) -> Request | None:
        sites = self._sites
        rules = await self._rules(request, origin)
        if rewritten := self._judge.decide(request, origin, rules):
            return rewritten
        assert isinstance(rules, Rules)
        await sites.wait_for_turn(request, origin, delay := sites.delay_of(rules))
        # The turn may come hours later.
        latest = await self._rules(request, origin)
        if isinstance(latest, Rules) and latest.sha256 == rules.sha256:
            return None
        if rewritten := self._judge.decide(request, origin, latest):
            return rewritten
        assert isinstance(latest, Rules)
        if (latest_delay := sites.delay_of(latest)) != delay:
            sites.gate.change_pace(request, origin, latest_delay)
        return None

    async def _rules(self, request: Request, origin: str) -> Rules | Failed:
        sites = self._sites
        if rules := sites.store.current(origin):
            return rules
        sites.places.hold(request, origin)
        return await sites.store.load(origin, request)

    def _on_scheduled(self, request: Request) -> None:
        if "redirect_urls" in request.meta and (origin := origin_of(request.url)):
            rules = self._sites.store.last_known(origin)
            if isinstance(rules, Rules):
                cleaning.let_full_url_return(request, rules.robots, self._config)


def _install_page_rules(crawler: Crawler) -> bool:
    """False if the user has switched the spider middleware off by name."""
    try:
        return queries.add_component(
            crawler.settings, "SPIDER_MIDDLEWARES", MetaRobotsMiddleware, PRIORITY
        )
    except TypeError as error:
        raise RuntimeError(
            'Page rules cannot be installed. Add "scrapy_robots_ru.MetaRobotsMiddleware": 10 to '
            "SPIDER_MIDDLEWARES, or set ROBOTS_META_ENABLED = False."
        ) from error
