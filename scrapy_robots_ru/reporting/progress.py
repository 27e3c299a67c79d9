"""Tells the user, and Scrapy's signals, what happens with each origin and why a crawl is slow."""

import logging
from datetime import timedelta

from scrapy import Request
from scrapy.crawler import Crawler

from ..clock import Alarm
from ..compat.queries import ROBOTS_PARSED
from ..config import Config
from ..crawl import Sites
from ..robotstxt.cache import Rules
from ..robotstxt.outcome import Failed
from ..rules.text import printable
from .stock_parser import StockParser

logger = logging.getLogger(__name__)

MAX_ANNOUNCED = 10  # origins, for each kind of INFO line
_SITES_SHOWN = 5


class Progress:
    """Makes the crawl's Sites, and observes them."""

    def __init__(self, crawler: Crawler, config: Config) -> None:
        self._crawler = crawler
        self._config = config
        self._extra = {"spider": crawler.spider}
        self._announced: dict[str, set[str]] = {}
        self.sites = Sites(crawler, config, self)
        self._alarm = Alarm(self.sites.clock, self._log_held)
        if config.logstats_interval:
            self._alarm.set(config.logstats_interval)

    async def loaded(self, origin: str, rules: Rules, body: bytes, page: Request) -> None:
        asked, cap = rules.robots.crawl_delay or 0, self._config.max_crawl_delay
        before = self.sites.store.last_known(origin)
        if 0 < cap < asked and not (isinstance(before, Rules) and self._is_capped(before)):
            message = "%s asks for a Crawl-delay of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            logger.warning(message, printable(origin), asked, cap, extra=self._extra)
        if ROBOTS_PARSED:
            parser = StockParser(body, self._config.agents, rules.robots)
            await self._crawler.signals.send_catch_log_async(
                ROBOTS_PARSED, robotparser=parser, request=page
            )

    def _is_capped(self, rules: Rules) -> bool:
        return (rules.robots.crawl_delay or 0) > self._config.max_crawl_delay

    def holding(self, origin: str, failure: Failed) -> None:
        message = "robots.txt of %s is not available (%s); trying again for up to %g s"
        self._announce(message, origin, failure.reason, self._config.unreachable_wait)

    def gave_up(self, origin: str, failure: Failed, has_rules: bool) -> None:
        if has_rules:
            result = "The last good copy stays in force"
        elif self._config.dry_run:
            result = "Nothing would be sent there"
        else:
            result = "Nothing is sent there until it answers; its requests go to their errbacks"
        message = "robots.txt of %s is unreachable (%s). %s."
        logger.warning(message, printable(origin), failure.reason, result, extra=self._extra)

    def delayed(self, origin: str, seconds: float) -> None:
        message = (
            "%s has a Crawl-delay: its requests go one every %g s (see ROBOTS_MAX_CRAWL_DELAY)"
        )
        self._announce(message, origin, seconds)

    def _announce(self, message: str, origin: str, *arguments: object) -> None:
        origins = self._announced.setdefault(message, set())
        if origin not in origins and len(origins) < MAX_ANNOUNCED:
            origins.add(origin)
            if len(origins) == MAX_ANNOUNCED:
                message += ". Further such sites are not announced"
            logger.info(message, printable(origin), *arguments, extra=self._extra)

    def _log_held(self) -> None:
        self._alarm.set(self._config.logstats_interval)
        held = self.sites.places.by_origin()
        if not held:
            return
        seconds = {origin: count * self._delay(origin) for origin, count in held.items()}
        slowest = sorted(held, key=lambda origin: (-seconds[origin], -held[origin]))
        sites = [
            f"{printable(origin)} ({held[origin]}, {self._outlook(origin, seconds[origin])})"
            for origin in slowest[:_SITES_SHOWN]
        ]
        if len(held) > _SITES_SHOWN:
            sites.append(f"and {len(held) - _SITES_SHOWN} more")
        if held.total() >= self._config.max_held:
            sites.append("ROBOTS_MAX_HELD is reached, which slows other sites too")
        message = "Robots rules: %d requests held for %s"
        logger.info(message, held.total(), "; ".join(sites), extra=self._extra)

    def _delay(self, origin: str) -> float:
        known = self.sites.store.last_known(origin)
        delay = self.sites.delay_of(known) if isinstance(known, Rules) else None
        return delay.seconds if delay else 0

    def _outlook(self, origin: str, seconds: float) -> str:
        if seconds:
            return f"about {timedelta(seconds=round(seconds))} at its Crawl-delay"
        if isinstance(self.sites.store.last_known(origin), Rules):
            return "going out as fast as the downloader takes them"
        return f"waiting up to {self._config.unreachable_wait:g} s for robots.txt"
