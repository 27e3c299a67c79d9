"""Tells the user, and Scrapy's signals, what happens with each origin."""

import logging
from collections.abc import Collection

from ..base.events import (
    Delayed,
    FetchReplaced,
    GaveUp,
    OnlyUnreachableLeft,
    OutageBegan,
    Paused,
    RulesLoaded,
    Slowed,
    TdmRepFailed,
)
from ..context import Context, Part
from ..rules.doubts import has_visit_time
from ..rules.robotstxt import group_of
from ..rules.text import printable
from .summary import first_few
from .waiting import rate_of

MAX_ANNOUNCED = 10  # origins, for each kind of line


class ProgressReporter(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._announced: dict[str, set[str]] = {}
        self._slowed_sites: set[str] = set()
        self._costly_sites: set[str] = set()
        self._left_unreachable: Collection[str] = ()
        self._events.on(RulesLoaded, self._loaded)
        self._events.on(FetchReplaced, self._replaced)
        self._events.on(OutageBegan, self._outage_began)
        self._events.on(GaveUp, self._gave_up)
        self._events.on(OnlyUnreachableLeft, self._only_unreachable_left)
        self._events.on(TdmRepFailed, self._tdmrep_failed)
        self._events.on(Paused, self._paused)
        self._events.on(Delayed, self._delayed)
        self._events.on(Slowed, self._slowed)

    def _loaded(self, event: RulesLoaded) -> None:
        asked, cap = event.robots.crawl_delay or 0, self._config.max_crawl_delay
        asked_before = (event.previous and event.previous.crawl_delay) or 0
        is_replaced = self._config.sites.of(event.origin).crawl_delay is not None
        if cap and asked_before <= cap < asked and not is_replaced:
            message = "%s asks for a Crawl-delay of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            self._log.warning(message, printable(event.origin), asked, cap)
        if has_visit_time(event.body, group_of(event.robots)):
            message = "%s asks for a Visit-time, which is not obeyed: it is crawled at all hours"
            self._announce(message, event.origin)

    def _replaced(self, event: FetchReplaced) -> None:
        message = (
            "A downloader middleware has replaced our request for %s with one for %s, so that "
            "site's rules cannot be read, and its requests are not sent. Make the middleware "
            'leave requests with meta["robots_fetch"] alone.'
        )
        if message not in self._announced:
            self._announced[message] = set()
            self._log.error(message, printable(event.url), printable(event.replacement))

    def _outage_began(self, event: OutageBegan) -> None:
        message = (
            "robots.txt of %s is not available (%s); its requests wait while it is tried again"
        )
        self._announce(message, event.origin, event.cause)

    def _only_unreachable_left(self, event: OnlyUnreachableLeft) -> None:
        self._left_unreachable = event.requests
        sites = [
            f"{printable(origin)} ({count}, {event.causes[origin]})"
            for origin, count in sorted(event.requests.items(), key=lambda each: -each[1])
        ]
        if event.are_kept:
            result = (
                "The crawl closes and keeps them. To resume, run it again; to give them up, add "
                "-s ROBOTS_UNREACHABLE_WAIT=0"
            )
        else:
            result = (
                "They go to their errbacks. With JOBDIR they would be kept for resume, and "
                "ROBOTS_UNREACHABLE_WAIT sets how long they wait"
            )
        message = "Only unreachable sites are left, with %d requests: %s. %s."
        total = sum(event.requests.values())
        self._log.warning(message, total, first_few(sites), result)

    def _tdmrep_failed(self, event: TdmRepFailed) -> None:
        self._stats.inc_value("robotstxt/tdmrep_failed")
        forbids = self._config.forbids_unreadable
        result = "ROBOTS_UNREADABLE drops its items" if forbids else "reserves nothing"
        message = "tdmrep.json of %s could not be fetched (%s), and so %s until it can be"
        self._announce(message, event.origin, event.cause, result)

    def _paused(self, event: Paused) -> None:
        if event.is_new:
            self._stats.inc_value("robotstxt/paused")
        message = "%s answered %d, so it is paused for %g s (see ROBOTS_BACKOFF)"
        self._announce(message, event.origin, event.status, event.seconds)
        if event.asked > (cap := self._config.max_crawl_delay):
            message = "%s asks for a Retry-After of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            self._announce(message, event.origin, event.asked, cap, level=logging.WARNING)

    def _slowed(self, event: Slowed) -> None:
        if event.site not in self._slowed_sites:
            self._slowed_sites.add(event.site)
            self._stats.inc_value("robotstxt/slowed")
        if event.is_costly and event.site not in self._costly_sites:
            self._costly_sites.add(event.site)
            message = "%s limits its rate, so it is slowed to %s, and sped up while it serves pages"
            self._announce(message, event.origin, rate_of(event.gap), level=logging.WARNING)

    def _gave_up(self, event: GaveUp) -> None:
        if event.origin in self._left_unreachable:
            return
        if event.has_rules:
            result = "The last good copy stays in force"
        else:
            result = "No request there is allowed until it answers"
        message = "robots.txt of %s is unreachable (%s). %s."
        self._log.warning(message, printable(event.origin), event.cause, result)

    def _delayed(self, event: Delayed) -> None:
        message = (
            "%s has a Crawl-delay: its requests go one every %g s (see ROBOTS_MAX_CRAWL_DELAY)"
        )
        self._announce(message, event.origin, event.seconds)

    def _announce(
        self, message: str, origin: str, *rest: object, level: int = logging.INFO
    ) -> None:
        origins = self._announced.setdefault(message, set())
        if origin not in origins and len(origins) < MAX_ANNOUNCED:
            origins.add(origin)
            if len(origins) == MAX_ANNOUNCED:
                message += ". Further such sites are not announced"
            self._log.log(level, message, printable(origin), *rest)
