"""Sites that seem to have shut the robot out."""

from collections.abc import Iterator
from logging import WARNING

from ..base.events import Blocked
from ..context import Context
from ..origins.wall import URLS_IN_A_ROW
from ..rules.text import first_few, printable

_BLOCKED = (
    "%s has served pages, and then answered 403 to %d different URLs in a row. It has most likely "
    "shut your robot out. Its requests are still sent"
)


class BlockedReporter:
    """Warns once of each site that answers 403 to everything, and lists them for the summary."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._origins: list[str] = []
        context.events.on(Blocked, self._blocked)

    def summary(self) -> Iterator[str]:
        """The lines for the summary."""
        if self._origins:
            yield f"Most likely shut out, with 403: {first_few(self._origins)}"

    def _blocked(self, event: Blocked) -> None:
        if self._context.is_first("blocked", event.origin):
            self._origins.append(printable(event.origin))
            self._context.stats.inc_value("robotstxt/blocked")
            self._context.announce(_BLOCKED, event.origin, URLS_IN_A_ROW, level=WARNING)
