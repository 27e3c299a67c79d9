"""A site's pauses and learned gap in time, and when a site that only refuses is given up."""

import math
from collections.abc import Callable
from logging import WARNING

from ..base.clock import Timer
from ..base.events import Paused
from ..context import Context, Part
from ..origins.outage import LONGEST_WAIT
from ..origins.outcome import Failed
from ..origins.targets import ServedPage
from .rate import Answer, Rate, rate_of

# For so long a site may refuse everything: if it has never served a page, if it has, and if it
# also says when to come back.
PATIENCE = 100.0, 1800.0, 7200.0
CONTROL_PAUSE = 0.2  # a control follows a refusal closely, or a real limit would let it through
MANY_TIMES, NOTICEABLE = 3, 15.0  # a slowdown that is worth a warning, and its least seconds
FORGET_AFTER = 600.0  # in which a slowed site is not asked

_CAPPED = "%s asks for a Retry-After of %g s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"


class Backoff(Part):
    def __init__(self, context: Context, site: str, on_change: Callable[[], None]) -> None:
        super().__init__(context)
        self._site = site
        self._on_change = on_change
        self._forgetting = Timer(self._clock, self._speed_up)
        self._pages = self._answers = 0
        self._first_departed = math.inf
        self._free_gap = math.inf  # between answers, before the first pause
        self.rate = Rate()
        self.served_page: ServedPage | None = None  # the last one, for a control
        self.is_controlling = False

    @property
    def pause_left(self) -> float:
        return max(self.rate.paused_until - self._clock.now(), 0)

    @property
    def refuses_all(self) -> bool:
        """Whether the site is being tried after a pause, and is known to serve at other times."""
        return self.rate.refused_for > 0 and bool(self._pages or self.rate.evidence.is_site_wide)

    def refusal(self, in_backlog: bool = False) -> Failed | None:
        """Set while a site that has refused everything for too long is paused."""
        rate, last = self.rate, self.rate.last_refusal
        if not (last and rate.evidence.is_site_wide and self.pause_left):
            return None
        wait = self._config.unreachable_wait if in_backlog else 0
        patience = PATIENCE[self._pages and 1 + bool(last.retry_after)]
        if rate.refused_for < max(LONGEST_WAIT if wait is None else wait, patience):
            return None
        minutes = round(rate.refused_for / 60)
        return Failed(f"HTTP {last.status} to every page for {minutes} minutes", True)

    def served(self, origin: str, departed: float) -> None:
        rate, was_slowed = self.rate, self.rate.is_slowed
        rate.served(departed, self._config.max_crawl_delay)
        self._pages += 1
        self._count_answer(departed)
        if not was_slowed:
            return
        self._forgetting.set(self.pause_left + rate.gap + FORGET_AFTER)
        self._on_change()
        taken = departed - self._first_departed
        is_costly = taken > max(MANY_TIMES * self._pages * self._free_gap, NOTICEABLE)
        if (is_costly or rate.gap) and self._context.is_first("slowed", self._site):
            self._stats.inc_value("robotstxt/slowed")
        if is_costly and self._context.is_first("costly", self._site):
            message = "%s limits its rate, so it is slowed to %s, and sped up while it serves pages"
            self._context.announce(message, origin, rate_of(taken / self._pages), level=WARNING)

    def refused(self, origin: str, answer: Answer) -> bool:
        """Pause the site if the refusal calls for it. True if a control is to be sent now."""
        rate, now = self.rate, self._clock.now()
        self._count_answer(answer.departed)
        is_new, before = not rate.is_of_last_burst(answer), rate.refused_for
        seconds = min(rate.refused(answer, now), self._config.max_crawl_delay)
        is_due = rate.evidence.wants_control(max(rate.refused_for - before, 0), rate.refused_for)
        if wants_control := is_due and is_new and not self.is_controlling:
            self.is_controlling = True
            seconds = seconds if answer.retry_after else min(seconds, CONTROL_PAUSE)
        if self.pause(seconds, is_told=bool(answer.retry_after)):
            self._events.publish(Paused(origin, seconds))
            if is_new:  # or the last pause got longer
                self._stats.inc_value("robotstxt/paused")
            message = "%s answered %d, so it is paused for %g s (see ROBOTS_BACKOFF)"
            self._context.announce(message, origin, answer.status, seconds)
            if answer.retry_after > (cap := self._config.max_crawl_delay):
                self._context.announce(_CAPPED, origin, answer.retry_after, cap, level=WARNING)
        return wants_control

    def controlled(self, is_refused: bool) -> None:
        """Take the result of a control. One that was served shows that slowing cannot help."""
        self.rate.evidence.controlled(is_refused)
        if not is_refused and not self.pause_left:
            self._speed_up()

    def pause(self, seconds: float, is_told: bool = True) -> bool:
        """Pause the site, unless it is paused for longer. Other workers and runs call this too."""
        seconds, now = min(seconds, self._config.max_crawl_delay), self._clock.now()
        if seconds <= self.pause_left:
            return False
        if self._answers and self._free_gap == math.inf:
            self._free_gap = (now - self._first_departed) / self._answers
        self.rate.pause(seconds, now, is_told)
        self._forgetting.set(seconds + FORGET_AFTER)
        self._on_change()
        return True

    def _count_answer(self, departed: float) -> None:
        self._answers += 1
        self._first_departed = min(self._first_departed, departed)

    def _speed_up(self) -> None:
        self.rate.speed_up()
        self._on_change()
