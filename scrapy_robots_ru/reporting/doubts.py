"""Sites that may be more open to us than their owners meant."""

import logging
from collections.abc import Iterator

from scrapy.crawler import Crawler

from ..base.config import Config
from ..base.events import Events, RulesLoaded
from ..rules.doubts import doubtful_line
from ..rules.robotstxt import group_of
from ..rules.text import printable
from .summary import first_few

logger = logging.getLogger(__name__)

_UNREADABLE = "robotstxt/unreadable"
_DOUBTFUL = "robotstxt/doubtful"


class DoubtReporter:
    def __init__(self, crawler: Crawler, config: Config, events: Events) -> None:
        self._crawler = crawler
        self._config = config
        self._extra = {"spider": crawler.spider}
        # By stat, with the cause.
        self._origins: dict[str, dict[str, str]] = {_UNREADABLE: {}, _DOUBTFUL: {}}
        events.on(RulesLoaded, self._loaded)

    def summary(self) -> Iterator[str]:
        result = "Closed" if self._config.forbids_unreadable else "Open"
        titles = {
            _UNREADABLE: f"{result}, with robots.txt unreadable",
            _DOUBTFUL: "With a line that closes nothing",
        }
        for stat, origins in self._origins.items():
            if origins:
                sites = [f"{origin} ({cause})" for origin, cause in origins.items()]
                yield f"{titles[stat]}: {first_few(sites)}"

    def _loaded(self, event: RulesLoaded) -> None:
        origin = printable(event.origin)
        if event.unreadable and self._is_first(_UNREADABLE, origin, event.unreadable):
            if self._config.forbids_unreadable:
                result = "ROBOTS_UNREADABLE closes the site"
            else:
                result = 'RFC 9309 opens the site; ROBOTS_UNREADABLE = "forbid" would close it'
            message = "robots.txt of %s is unreadable (%s). %s. The summary lists further ones."
            logger.warning(message, origin, event.unreadable, result, extra=self._extra)
        doubt = doubtful_line(event.body, self._config.agents, group_of(event.robots))
        if doubt and self._is_first(_DOUBTFUL, origin, where := f"line {doubt[0]}, {doubt[1]}"):
            message = (
                "robots.txt of %s may mean to forbid more than it does (%s); `scrapy robots "
                "lint` explains. The summary lists further such sites."
            )
            logger.warning(message, origin, where, extra=self._extra)

    def _is_first(self, stat: str, origin: str, cause: str) -> bool:
        """Count the origin, once."""
        origins = self._origins[stat]
        if origin in origins:
            return False
        origins[origin] = cause
        assert self._crawler.stats
        self._crawler.stats.inc_value(stat)
        return len(origins) == 1
