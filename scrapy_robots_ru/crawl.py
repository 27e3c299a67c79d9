"""One object for each crawl. It builds, opens and closes all the rest."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from .backlog.backlog import Parts
from .backlog.backlogs import Backlogs
from .backlog.dispatch import Dispatch
from .backlog.foreign import ForeignScheduler
from .backlog.local import LocalQueue
from .backlog.returning import skip_filter_once
from .base import metakeys
from .base.clock import Clock, Loop, Timer
from .base.config import Config, is_enabled
from .base.events import Events, Waiting, WaitingOrigin
from .compat import handlers, patches, queries, queues
from .downloader.admission import Admission
from .downloader.arrival import Arrival
from .downloader.concurrency import ConcurrencyLoans, LendingSource
from .downloader.sending import Transfers
from .exceptions import RobotsUnreachable
from .fetching.fetch import Fetcher
from .fetching.loader import RobotsLoader
from .fetching.tdmrep import TdmRepLoader
from .integrations import playwright, redis, scrapy_redis
from .integrations.services import Services
from .origins.last_turns import restore_turns, save_turns
from .origins.origin import CachedRobotsTxt, RobotsCache
from .origins.outcome import Source
from .origins.pace import Turns
from .origins.rate import Pauses
from .origins.readiness import Readiness, delay_of
from .origins.targets import origin_for
from .origins.verdict import Judge, was_redirected_from
from .pages.filter import PageFilter
from .reporting.audit import Audit
from .reporting.drops import DropReporter
from .reporting.progress import ProgressReporter
from .reporting.start import announce
from .rules.origin import address_of
from .rules.robotstxt import Verdict, explain_cleaning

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
        announce(crawler, config)
        self._sharing: redis.Sharing | None = None
        self._browser: playwright.Closable | None = None
        self._on_close: list[Callable[[], None]] = []
        self._on_open: list[Callable[[], None]] = []
        crawler.signals.connect(self.open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        crawler, config, clock, events = self._crawler, self.config, self.clock, self.events
        ProgressReporter(crawler, config, events)
        engine = self._engine
        self.cache = cache = RobotsCache(config, clock.now)
        limit = patches.ConcurrencyLimit(crawler, engine)
        loans = ConcurrencyLoans(engine, limit, events, config.max_held, lambda: cache.is_overfull)
        self._pauses = pauses = Pauses(config, clock, events)
        has_browser = playwright.is_configured(crawler.settings)
        services = Services(crawler.settings, has_browser)
        self.fetcher = Fetcher(crawler, config, events, services)
        source: Source = LendingSource(self.fetcher, loans, clock)
        if config.redis_url:
            self._sharing = redis.share(crawler, config, clock, events, source, pauses)
            source = self._sharing.source
        self.loader = loader = RobotsLoader(config, clock, cache, source, events)
        self._delay_of = partial(delay_of, config, cache)
        shared_turns = self._sharing.turns if self._sharing else None
        self.turns = turns = Turns(
            clock, engine, events, loans, pauses, self._delay_of, shared_turns
        )
        self.judge = judge = Judge(config, partial(handlers.url_on_the_wire, engine))
        readiness = Readiness(crawler, config, judge, clock, cache, loader, loans, pauses, turns)
        dispatch = Dispatch(clock, engine, events, loans, readiness)
        parts = Parts(config, clock, engine, events, cache, readiness, dispatch)
        loader.demand = self._backlogs = Backlogs(parts, loans, loader, pauses, self._stop)
        transfers = Transfers(crawler, parts, loader, pauses, turns)
        tdmrep = TdmRepLoader(config, clock, cache, source, events)
        self.admission = Admission(parts, judge, loader, loans, pauses, turns, transfers, tdmrep)
        arrival = Arrival(parts, self.admission, transfers, tdmrep, self.pages)
        if config.audit:
            self._on_close.append(Audit(crawler, config, events).close)
        if has_browser:
            rules = playwright.Rules(config, clock, self.admission, turns, transfers, services)
            transfers.browser = self._browser = playwright.guard(crawler, engine, rules)
        self._loans = loans
        self._status_timer = Timer(clock, self._publish_status)
        self._on_open += [
            queues.replace_priority_queue(crawler, self._build_queue),
            partial(patches.remove_stock_middleware, crawler),
            transfers.open,
            partial(patches.process_responses_last, crawler, arrival.process_response),
            self._open_backlogs,
            self._resume_turns,
        ]
        self._on_close.append(turns.close)
        if config.logstats_interval:
            self.on_open(lambda: self._status_timer.set(config.logstats_interval))
        if config.clean_param and not config.dry_run:
            crawler.signals.connect(
                self._allow_redirect_to_uncleaned_url, signals.request_scheduled
            )

    async def verdict(self, url: str) -> Verdict:
        self.open()
        request = Request(url)
        if not (origin := origin_for(request, self.config)):
            return Verdict(True)
        rules = self.cache.current(origin) or await self.loader.load(origin, request)
        if not isinstance(rules, CachedRobotsTxt):
            assert rules
            raise RobotsUnreachable(address_of(origin), rules.reason) from rules.cause
        objection = self.judge.objection(request, rules, may_rewrite=False)
        return objection.verdict if objection else rules.robots.explain(request.url)

    def obey_page_rules(self) -> None:
        self.pages.open()
        self.on_open(partial(patches.check_media, self._crawler, self.pages.check_file))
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

    def _build_queue(self, factory: queues.QueueFactory, folder: str, state: Any) -> object:
        if not self._engine.has_scheduler:
            return factory.own(folder, state)
        self._backlogs.queues.append(LocalQueue(self._backlogs.parts, factory, folder, state))
        return self._backlogs.queues[-1]

    def _open_backlogs(self) -> None:
        backlogs = self._backlogs
        if not self._engine.has_scheduler:
            logger.warning(
                "This Scrapy lacks an internal that scrapy_robots_ru needs for its backlog. "
                "Requests that wait for robots.txt or their turn now wait in place, which can "
                "slow other sites. The rules still hold.",
                extra=self._extra,
            )
            return
        scheduler = self._engine.scheduler
        if scrapy_redis.is_its(scheduler):
            backlogs.queues.append(queue := scrapy_redis.RedisQueue(backlogs.parts, scheduler))
            backlogs.on_tick.insert(0, queue.poll)
        elif not backlogs.queues:
            backlogs.queues.append(ForeignScheduler(backlogs.parts, scheduler))
            logger.info(
                "The queue of %s is out of our reach, so requests that wait are held in memory "
                "until the crawl closes. A killed process loses them, and past ROBOTS_MAX_HELD "
                "(%d) they slow other sites.",
                type(scheduler).__name__,
                self.config.max_held,
                extra=self._extra,
            )
        if feed := scrapy_redis.start_url_reader(self._crawler, self._engine, backlogs):
            backlogs.on_tick.insert(0, feed)
        backlogs.open()

    def _resume_turns(self) -> None:
        if folder := self._crawler.settings["JOBDIR"]:
            path = Path(folder, "robots-turns.json")
            for origin, seconds in restore_turns(path).items():
                self._pauses.extend(origin, seconds)
            self._on_close.append(lambda: save_turns(path, self._pauses.all_time_left()))

    def _publish_status(self) -> None:
        self._status_timer.set(self.config.logstats_interval)
        backlogs, origins = self._backlogs, []
        for origin, count in backlogs.by_origin().items():
            delay, pause = self._delay_of(origin), self._pauses.time_left(origin)
            cause = backlogs.cause_of_outage(origin)
            if delay or pause or cause or self.loader.is_loading(origin):
                origins.append(
                    WaitingOrigin(origin, count, delay.seconds if delay else 0, pause, cause)
                )
        is_full = len(self._loans) >= self.config.max_held or not all(
            queue.backlog.takes_from_main for queue in backlogs.queues
        )
        self.events.publish(Waiting(origins, is_full))

    def _allow_redirect_to_uncleaned_url(self, request: Request) -> None:
        """A site may redirect a clean URL to the full one, which the filter has already seen."""
        origin = "redirect_urls" in request.meta and origin_for(request, self.config)
        if not origin or not (rules := self.cache.last_good(origin)):
            return
        url, _ = explain_cleaning(rules.robots, request.url, self.config.clean_param_keep)
        # Once only: a spider that copies meta passes `redirect_urls` on to its links.
        is_new = request.meta.get(metakeys.UNCLEANABLE) != url
        if url != request.url and is_new and was_redirected_from(request, url):
            request.meta[metakeys.UNCLEANABLE] = url
            skip_filter_once(request)

    async def _close(self) -> None:
        for step in self._on_close:
            step()
        await self.clock.close()  # its tasks may still report
        if self._browser:
            await self._browser.close()
        if self._sharing:
            await self._sharing.close()
        self._reporter.close()
