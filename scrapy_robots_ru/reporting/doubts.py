"""Sites that may be more open to us than their owners meant."""

from collections.abc import Iterator

from ..base.events import Doubtful, RulesLoaded
from ..context import Context
from ..rules.doubts import doubtful_line, first_disallow, has_visit_time
from ..rules.robotstxt import group_of
from ..rules.text import first_few, printable


class DoubtReporter:
    """Warns of the first site with each kind of doubt, and lists them all for the summary."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._config = context.config
        self._stats = context.stats
        self._log = context.log
        self._unreadable: dict[str, str] = {}  # the cause, by origin
        self._doubtful: dict[str, str] = {}  # the line, by origin
        context.events.on(RulesLoaded, self._loaded)

    def summary(self) -> Iterator[str]:
        """The lines for the summary."""
        if self._unreadable:
            result = "Closed" if self._config.forbids_unreadable else "Open"
            yield f"{result}, with robots.txt unreadable: {_listed(self._unreadable)}"
        if self._doubtful:
            yield f"With a line that closes nothing: {_listed(self._doubtful)}"

    def _loaded(self, event: RulesLoaded) -> None:
        origin = printable(event.origin)
        self._note_unreadable(origin, event)
        self._note_capped_delay(origin, event)
        if has_visit_time(event.body, group_of(event.robots)):
            message = "%s asks for a Visit-time, which is not obeyed: it is crawled at all hours"
            self._context.announce(message, origin)
        self._note_doubtful_line(origin, event)

    def _note_unreadable(self, origin: str, event: RulesLoaded) -> None:
        if not event.unreadable or origin in self._unreadable:
            return
        self._unreadable[origin] = event.unreadable
        self._stats.inc_value("robotstxt/unreadable")
        if len(self._unreadable) > 1:
            return
        if self._config.forbids_unreadable:
            result = "ROBOTS_UNREADABLE closes the site"
        else:
            result = 'RFC 9309 opens the site; ROBOTS_UNREADABLE = "forbid" would close it'
        message = "robots.txt of %s is unreadable (%s). %s. The summary lists further ones."
        self._log.warning(message, origin, event.unreadable, result)

    def _note_capped_delay(self, origin: str, event: RulesLoaded) -> None:
        asked = event.robots.crawl_delay or 0
        cap = self._config.max_crawl_delay
        is_replaced = self._config.sites.of(event.origin).crawl_delay is not None
        if 0 < cap < asked and not is_replaced and self._context.is_first("capped", origin):
            message = "%s asks for a Crawl-delay of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
            self._log.warning(message, origin, asked, cap)

    def _note_doubtful_line(self, origin: str, event: RulesLoaded) -> None:
        where = self._doubt(event)
        if where:
            self._context.events.publish(Doubtful(event.origin))
        if not where or origin in self._doubtful:
            return
        self._doubtful[origin] = where
        self._stats.inc_value("robotstxt/doubtful")
        if len(self._doubtful) == 1:
            message = (
                "robots.txt of %s may mean to forbid more than it does (%s); `scrapy robots "
                "lint` explains. The summary lists further such sites."
            )
            self._log.warning(message, origin, where)

    def _doubt(self, event: RulesLoaded) -> str | None:
        """The line that closes nothing, and why."""
        agents = self._config.agents
        if event.error_page:
            line = first_disallow(event.error_page, agents)
            return f"line {line}, sent with an error status" if line else None
        doubt = doubtful_line(event.body, agents, group_of(event.robots))
        return f"line {doubt.line}, {doubt.code}" if doubt else None


def _listed(causes: dict[str, str]) -> str:
    return first_few([f"{origin} ({cause})" for origin, cause in causes.items()])
