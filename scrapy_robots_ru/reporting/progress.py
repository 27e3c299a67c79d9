"""Tells the user, and Scrapy's signals, what happens with each origin and why a crawl is slow."""

import logging
from datetime import timedelta

from scrapy.crawler import Crawler

from ..compat.queries import ROBOTS_PARSED
from ..config import Config
from ..events import (
    AttemptAnswered,
    AttemptRaised,
    AttemptStarted,
    Delayed,
    Events,
    GaveUp,
    OutageBegan,
    RulesLoaded,
    Waiting,
    WaitingOrigin,
)
from ..rules.text import printable
from .stock_parser import StockParser

logger = logging.getLogger(__name__)

MAX_ANNOUNCED = 10  # origins, for each kind of INFO line
_SITES_SHOWN = 5


class ProgressReporter:
    def __init__(self, crawler: Crawler, config: Config, events: Events) -> None:
        self._crawler = crawler
        self._config = config
        self._extra = {"spider": crawler.spider}
        self._announced: dict[str, set[str]] = {}
        events.on(AttemptStarted, lambda _: self._count("robotstxt/request_count"))
        events.on(AttemptAnswered, self._answered)
        events.on(AttemptRaised, lambda e: self._count(f"robotstxt/exception_count/{e.error}"))
        events.on(RulesLoaded, self._loaded)
        events.on(OutageBegan, self._outage_began)
        events.on(GaveUp, self._gave_up)
        events.on(Delayed, self._delayed)
        events.on(Waiting, self._waiting)

    def _count(self, stat: str) -> None:
        assert self._crawler.stats
        self._crawler.stats.inc_value(stat)

    def _answered(self, event: AttemptAnswered) -> None:
        self._count("robotstxt/response_count")
        self._count(f"robotstxt/response_status_count/{event.status}")

    async def _loaded(self, event: RulesLoaded) -> None:
        asked, cap = event.robots.crawl_delay or 0, self._config.max_crawl_delay
        asked_before = (event.previous and event.previous.crawl_delay) or 0
        if cap and asked_before <= cap < asked:
            message = "%s asks for a Crawl-delay of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            logger.warning(message, printable(event.origin), asked, cap, extra=self._extra)
        if ROBOTS_PARSED:
            parser = StockParser(event.body, self._config.agents, event.robots)
            await self._crawler.signals.send_catch_log_async(
                ROBOTS_PARSED, robotparser=parser, request=event.page
            )

    def _outage_began(self, event: OutageBegan) -> None:
        message = "robots.txt of %s is not available (%s); trying again for up to %g s"
        self._announce(message, event.origin, event.cause, self._config.unreachable_wait)

    def _gave_up(self, event: GaveUp) -> None:
        if event.has_rules:
            result = "The last good copy stays in force"
        elif self._config.dry_run:
            result = "Nothing would be sent there"
        else:
            result = "Nothing is sent there until it answers; its requests go to their errbacks"
        message = "robots.txt of %s is unreachable (%s). %s."
        logger.warning(message, printable(event.origin), event.cause, result, extra=self._extra)

    def _delayed(self, event: Delayed) -> None:
        message = (
            "%s has a Crawl-delay: its requests go one every %g s (see ROBOTS_MAX_CRAWL_DELAY)"
        )
        self._announce(message, event.origin, event.seconds)

    def _announce(self, message: str, origin: str, *arguments: object) -> None:
        origins = self._announced.setdefault(message, set())
        if origin not in origins and len(origins) < MAX_ANNOUNCED:
            origins.add(origin)
            if len(origins) == MAX_ANNOUNCED:
                message += ". Further such sites are not announced"
            logger.info(message, printable(origin), *arguments, extra=self._extra)

    def _waiting(self, event: Waiting) -> None:
        if not event.origins:
            return
        slowest = sorted(event.origins, key=lambda o: (-o.requests * o.delay, -o.requests))
        sites = [
            f"{printable(each.origin)} ({each.requests}, {self._outlook(each)})"
            for each in slowest[:_SITES_SHOWN]
        ]
        if len(slowest) > _SITES_SHOWN:
            sites.append(f"and {len(slowest) - _SITES_SHOWN} more")
        if event.is_at_max_held:
            sites.append("ROBOTS_MAX_HELD is reached, which slows other sites too")
        total = sum(each.requests for each in slowest)
        message = "Robots rules: %d requests held for %s"
        logger.info(message, total, "; ".join(sites), extra=self._extra)

    def _outlook(self, waiting: WaitingOrigin) -> str:
        if seconds := waiting.requests * waiting.delay:
            return f"about {timedelta(seconds=round(seconds))} at its Crawl-delay"
        if waiting.has_rules:
            return "going out as fast as the downloader takes them"
        return f"waiting up to {self._config.unreachable_wait:g} s for robots.txt"
