"""Sites that may be more open to us than their owners meant."""

from collections.abc import Iterator

from ..base.events import RulesLoaded
from ..context import Context, Part
from ..rules.doubts import doubtful_line, has_visit_time
from ..rules.robotstxt import group_of
from ..rules.text import first_few, printable

_UNREADABLE = "robotstxt/unreadable"
_DOUBTFUL = "robotstxt/doubtful"


class DoubtReporter(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # By stat, with the cause.
        self._origins: dict[str, dict[str, str]] = {_UNREADABLE: {}, _DOUBTFUL: {}}
        self._events.on(RulesLoaded, self._loaded)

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
            self._log.warning(message, origin, event.unreadable, result)
        asked, cap = event.robots.crawl_delay or 0, self._config.max_crawl_delay
        is_replaced = self._config.sites.of(event.origin).crawl_delay is not None
        if 0 < cap < asked and not is_replaced and self._context.is_first("capped", origin):
            message = "%s asks for a Crawl-delay of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            self._log.warning(message, origin, asked, cap)
        if has_visit_time(event.body, group_of(event.robots)):
            message = "%s asks for a Visit-time, which is not obeyed: it is crawled at all hours"
            self._context.announce(message, origin)
        doubt = doubtful_line(event.body, self._config.agents, group_of(event.robots))
        if doubt and self._is_first(_DOUBTFUL, origin, where := f"line {doubt[0]}, {doubt[1]}"):
            message = (
                "robots.txt of %s may mean to forbid more than it does (%s); `scrapy robots "
                "lint` explains. The summary lists further such sites."
            )
            self._log.warning(message, origin, where)

    def _is_first(self, stat: str, origin: str, cause: str) -> bool:
        """Count the origin, once."""
        origins = self._origins[stat]
        if origin in origins:
            return False
        origins[origin] = cause
        self._stats.inc_value(stat)
        return len(origins) == 1
