"""One object for each crawl. It builds, opens and closes all the rest."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from .backlog.ending import Ending
from .backlog.foreign import ForeignScheduler
from .backlog.local import LocalQueue
from .backlog.queue import BacklogQueue, BuildQueue, SchedulerQueue
from .backlog.returning import skip_filter_once
from .base import metakeys
from .base.clock import Clock, Loop, Timer
from .base.config import Config, is_enabled
from .base.events import Events, Waiting, WaitingOrigin
from .compat import patches, queries, queues
from .downloader.admission import Admission
from .downloader.arrival import Arrival
from .downloader.concurrency import BoundedSource, ExtraConcurrency
from .downloader.refusals import Refusals
from .downloader.sending import Sending
from .downloader.ticket import Tickets
from .exceptions import RobotsUnreachable
from .fetching.download import FileDownloads
from .fetching.fetch import Fetcher, is_refusal
from .fetching.loader import Loader
from .integrations import playwright, redis, scrapy_redis
from .integrations.services import Services
from .origins.cache import Origins
from .origins.last_turns import restore_turns, save_turns
from .origins.origin import WAITING, CachedRobotsTxt, Origin
from .origins.outage import FEW
from .origins.outcome import Failed, FileSource
from .origins.pace import Paces
from .origins.verdict import Judge, was_redirected_from
from .pages.filter import PageFilter
from .reporting.audit import Audit
from .reporting.drops import DropReporter
from .reporting.progress import ProgressReporter
from .reporting.start import announce
from .rules.origin import address_of
from .rules.robotstxt import Verdict, explain_cleaning

logger = logging.getLogger(__name__)

TICK = 1.0


class RobotsCrawl:
    """Page rules work with this alone. The downloader middleware adds robots.txt."""

    def __init__(self, crawler: Crawler) -> None:
        if not is_enabled(crawler.settings):
            raise NotConfigured("ROBOTS_ENABLED is False")
        self._crawler = crawler
        self._extra = {"spider": crawler.spider}
        self._engine = engine = queries.EngineView(crawler)
        self.config = config = Config.from_settings(crawler.settings)
        self.events = Events()
        self.clock = Clock(Loop(), lambda: engine.closing)
        self.pages = PageFilter(crawler, config, self.events)
        self._run = uuid.uuid4().hex[:12]
        self._reporter = DropReporter(crawler, config, self.events, self._run)
        announce(crawler, config)
        self._closing: list[Callable[[], Awaitable[None]]] = []
        self._on_close: list[Callable[[], None]] = []
        self._on_open: list[Callable[[], None]] = []
        if config.report:
            self.on_open(partial(self.clock.every, TICK, self._reporter.flush))
        crawler.signals.connect(self.open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def of(cls, crawler: Crawler) -> RobotsCrawl:
        return patches.one_per_crawler(crawler, cls)

    def obey_robots_txt(self) -> None:
        crawler, config, clock, events = self._crawler, self.config, self.clock, self.events
        engine, has_browser = self._engine, playwright.is_configured(crawler.settings)
        scrapy_redis.check_settings(crawler.settings)
        ProgressReporter(crawler, config, events)
        services = Services(crawler.settings, engine, has_browser)

        self._paces = paces = Paces(config, clock, events)
        self.origins = origins = Origins(config, clock, paces)
        self.judge = judge = Judge(
            config,
            events,
            services.url_asked_for,
            services.url_on_the_wire,
            engine.cache_will_answer,
        )
        extra = ExtraConcurrency(patches.ConcurrencyLimit(crawler, engine), config, clock, engine)
        self.tickets = tickets = Tickets(clock, engine, extra)

        downloader = FileDownloads(
            crawler, clock, engine, services, tickets.holds_fetch, extra.for_fetch
        )
        self.fetcher = Fetcher(config, engine, events, downloader)
        source: FileSource = BoundedSource(self.fetcher, config, clock, engine)
        if config.redis_url:
            source, close = redis.share(crawler, config, clock, events, source, paces)
            self._closing.append(close)
        self._loader = loader = Loader(config, clock, origins, source, events)
        loader.outages.many_wait = self._many_wait

        self._queues: list[SchedulerQueue] = []
        self._backlog_queue: BuildQueue = partial(
            BacklogQueue,
            origins=origins,
            judge=judge,
            loader=loader,
            let_go=tickets.let_go,
            wake=partial(patches.wake, engine),
        )
        self.admission = admission = Admission(config, clock, origins, loader, judge, tickets)
        refusals = Refusals(clock, events, downloader, services.is_proxied)
        sending = Sending(crawler, clock, engine, refusals, loader, tickets, services)
        arrival = Arrival(config, events, origins, admission, tickets, self.pages)
        if config.audit:
            self._on_close.append(Audit(crawler, config, events, self._run).close)
        if has_browser:
            from .integrations.playwright.browser import GuardedBrowser

            sending.browser = browser = GuardedBrowser(
                crawler, config, clock, engine, admission, sending, tickets, services
            )
            self._closing.append(browser.close)

        self._on_open += [
            queues.replace_priority_queue(crawler, self._build_queue),
            partial(patches.remove_stock_middleware, crawler),
            sending.open,
            partial(patches.process_responses_last, crawler, arrival.process_response),
            partial(patches.before_spider_closed, crawler, partial(self._publish_status, True)),
            self._resume_turns,
            self._open_backlogs,
            partial(clock.every, TICK, tickets.free_the_stuck),
        ]
        self._on_close.append(tickets.close)
        if config.backoff:
            self.on_open(partial(patches.ignore_in_cache, crawler, is_refusal))
        if config.logstats_interval:
            self.on_open(partial(clock.every, config.logstats_interval, self._publish_status))
        if config.clean_param and not config.dry_run:
            crawler.signals.connect(
                self._allow_redirect_to_uncleaned_url, signals.request_scheduled
            )

    async def rules(self, origin: Origin, page: Request) -> CachedRobotsTxt | Failed:
        rules = origin.current_rules or await self._loader.rules(origin, page)
        assert rules
        return rules

    async def verdict(self, url: str) -> Verdict:
        self.open()
        request = Request(url)
        if not (origin := self.origins.of(request)):
            return Verdict(True)
        if isinstance(rules := await self.rules(origin, request), Failed):
            raise RobotsUnreachable(address_of(origin.name), rules.reason) from rules.cause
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
        Timer(self.clock, lambda: self._stop("robots_error")).set(0)

    def _stop(self, reason: str) -> None:
        assert self._crawler.engine
        self.clock.start(self._crawler.engine.close_spider_async(reason=reason))

    def _build_queue(self, factory: queues.QueueFactory, folder: str, state: Any) -> object:
        if not self._engine.is_in_reach:
            return factory.own(folder, state)
        self._queues.append(LocalQueue(self._backlog_queue, factory, folder, state))
        return self._queues[-1]

    def _open_backlogs(self) -> None:
        crawler, clock, engine, build = self._crawler, self.clock, self._engine, self._backlog_queue
        if not engine.is_in_reach:
            logger.warning(
                "This Scrapy lacks an internal that scrapy_robots_ru needs for its backlog. "
                "Requests that wait for robots.txt or their turn now wait in place, which can "
                "slow other sites. The rules still hold.",
                extra=self._extra,
            )
            return
        if scrapy_redis.is_its(engine.scheduler):
            self._queues.append(queue := scrapy_redis.RedisQueue(build, engine.scheduler))
            clock.every(TICK, queue.poll)
        elif not self._queues:
            self._queues.append(ForeignScheduler(build, engine.scheduler, self.config.max_held))
            logger.info(
                "The queue of %s is out of our reach, so requests that wait are held in memory "
                "until the crawl closes. A killed process loses them, and past ROBOTS_MAX_HELD "
                "(%d) they slow other sites.",
                type(engine.scheduler).__name__,
                self.config.max_held,
                extra=self._extra,
            )
        if feed := scrapy_redis.start_url_reader(crawler, engine, self._queues):
            clock.every(TICK, feed)
        if self.config.unreachable_wait is None:
            events, loader = self.events, self._loader
            ending = Ending(crawler, clock, engine, events, loader, self._queues, self._stop)
            clock.every(TICK, ending.watch)

    def _many_wait(self) -> bool:
        """The length of the user's queue is asked last: Scrapy adds it up over all slots."""
        known = len(self.tickets.by_request) + sum(each.queue.size for each in self._queues)
        return known > FEW or len(self.tickets.by_request) + sum(map(len, self._queues)) > FEW

    def _resume_turns(self) -> None:
        if folder := self._crawler.settings["JOBDIR"]:
            path, paces = Path(folder, "robots-turns.json"), self._paces
            for name, seconds in restore_turns(path, paces.name_of).items():
                paces.of(name).backoff.pause(seconds)
            self._on_close.append(lambda: save_turns(path, paces.pauses()))

    def _publish_status(self, is_last: bool = False) -> None:
        waiting = [
            WaitingOrigin(
                origin.name,
                origin.waiting,
                origin.delay,
                origin.pace.backoff.rate.gap * origin.backs_off,
                origin.pace.backoff.pause_left * origin.backs_off,
                origin.cause_of_outage,
                origin.missing_file,
            )
            for origin in self.origins
            if origin.waiting
            and (origin.state in WAITING or (origin.backlogs and not origin.robots.content))
        ]
        is_full = self.tickets.extra.held >= self.config.max_held or not all(
            each.queue.takes_from_own for each in self._queues
        )
        self.events.publish(Waiting(waiting, is_full, is_last))

    def _allow_redirect_to_uncleaned_url(self, request: Request) -> None:
        """A site may redirect a clean URL to the full one, which the filter has already seen."""
        origin = "redirect_urls" in request.meta and self.origins.of(request)
        if not origin or not (rules := origin.robots.content):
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
        for close in reversed(self._closing):
            await close()
        self._reporter.close()
