"""One INFO line for the first drop of each kind, with the way to opt out."""

from collections import deque

from ..base.clock import Timer
from ..base.events import Dropped
from ..context import Context
from ..rules.text import excerpt
from .opt_outs import FOR_LISTS, opt_out
from .record import DropRecord, kind_of, why

WAIT_FOR_SECOND_ITEM = 1.0  # seconds
_RECENT_PAGES = 100  # the items of pages that are parsed together come mixed


class FirstDrops:
    """Logs those lines. A NOINDEX page that loses several items is a list, which has a better
    remedy than an exemption. So the line for the first item waits a moment for a second one."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._looks_for_a_list = not context.config.item_url_field
        self._recent_pages: deque[str] = deque(maxlen=_RECENT_PAGES)  # each has lost an item
        self._waiting: tuple[Dropped, DropRecord] | None = None
        self._timer = Timer(context.clock, self.flush)

    def add(self, drop: Dropped, record: DropRecord) -> None:
        kind = kind_of(record, drop.request)
        is_first = self._context.is_first("drop", kind)
        if kind != "noindex" or not self._looks_for_a_list:
            if is_first:
                self._log(kind, record, opt_out(drop))
        elif drop.url in self._recent_pages:
            self._log_list(drop, record)
        else:
            self._recent_pages.append(drop.url)
            if is_first:
                self._waiting = (drop, record)
                self._timer.set(WAIT_FOR_SECOND_ITEM)

    def flush(self) -> None:
        """Log the line that waits for a second item, if there is one."""
        if self._waiting:
            drop, record = self._waiting
            self._waiting = None
            self._log("noindex", record, opt_out(drop))

    def _log_list(self, drop: Dropped, record: DropRecord) -> None:
        """Log the first list: as the first drop, or on a line of its own if that was elsewhere."""
        self._looks_for_a_list = False
        if self._waiting and self._waiting[0].url == drop.url:
            self._waiting = None
            kind = "noindex"
        else:
            self.flush()
            kind = "noindex on a list"
        self._log(kind, record, f"{FOR_LISTS}; or {opt_out(drop)}")

    def _log(self, kind: str, record: DropRecord, remedy: str) -> None:
        message = "First drop for %s (the rest are logged at DEBUG): %s, %s. Opt out: %s."
        self._context.log.info(message, kind, excerpt(record["url"]), why(record), remedy)
