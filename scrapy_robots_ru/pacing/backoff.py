"""A site's rate rule in a running crawl: its last decision, on the clock, and in the log."""

import math
from collections.abc import Callable
from logging import WARNING

from ..base.clock import Timer
from ..base.events import Paused
from ..context import Context
from .rate import Decision, Rate, RateState, Refund, Refusal, section_of

FORGET_AFTER = 600.0  # seconds in which a site that was paused is not asked
LONGEST_BAN = 86_400.0  # that is waited out while the crawl has other work
MANY_TIMES = 3  # a slowdown that is worth a warning
NOTICEABLE = 15.0  # and its least seconds
# Of a pause that we chose, other workers keep only this. After a longer one they would all probe
# at once, most would be refused again, and their pauses would run away.
LONGEST_SHARED_GUESS = 2.0
_ECHO = 0.05  # seconds by which our own pause may have grown when it comes back from Redis

_PAUSED = "%s answered %d, so it is paused for %.3g s (see ROBOTS_BACKOFF)"
_CAPPED = "%s asks for a Retry-After of %.0f s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
_SLOWED = "%s limits its rate, so it is slowed to %s, and sped up while it serves pages"
_LEFT = (
    "%s still answers %d, so it is no longer waited for. Until it serves a page, its requests "
    "are left to Scrapy's own retries"
)


class Backoff:
    """Tells the rule of a site's answers, and the site's pace what follows from them."""

    def __init__(self, context: Context, site: str, on_change: Callable[[], None]) -> None:
        self._context = context
        self._clock = context.clock
        self._config = context.config
        self._site = site
        self._on_change = on_change
        self._rate = Rate(context.config.max_crawl_delay)
        self._decision = Decision()
        self._forgetting = Timer(context.clock, self._forget)
        self._origin = site  # the one that refused last
        self._status = 0  # of that refusal
        self._pages = 0
        self._answers = 0
        self._first_departed = math.inf
        self._free_gap = math.inf  # between answers, before the first pause
        self._paused_in_all = 0.0  # seconds, up to the end of the present pause
        self.has_paused = False
        self.was_left = False  # to Scrapy, at some time in this run

    @property
    def gap(self) -> float:
        return self._decision.gap

    @property
    def pause_left(self) -> float:
        return max(self._decision.paused_until - self._clock.now(), 0)

    @property
    def paused_seconds(self) -> float:
        """For how long pauses have held the site back so far."""
        return max(self._paused_in_all - self.pause_left, 0)

    @property
    def is_probing(self) -> bool:
        """Whether each request has to wait for the answer to the last."""
        return self._decision.state is RateState.PAUSED

    @property
    def is_slowed(self) -> bool:
        return self.is_probing or bool(self.gap or self.pause_left)

    @property
    def is_patience_over(self) -> bool:
        """Whether the site has refused everything for so long that it counts as unreachable."""
        return self._decision.is_patience_over

    def has_given_up(self, url: str) -> bool:
        """Whether the URL's part of the site has refused so much that its requests fail unsent."""
        sections = self._decision.given_up
        return bool(sections) and section_of(url) in sections

    @property
    def cause(self) -> str:
        """Why patience is over, or the site is given up."""
        minutes = round(self._decision.refused_for / 60)
        return f"HTTP {self._status} to every page for {minutes} minutes"

    def paused_until(self, *, in_downloader: bool) -> float:
        """When the pause ends. What waits in the downloader cannot be kept for resume, so it
        stops waiting for our guesses when patience is over."""
        if in_downloader and self.is_patience_over:
            return self._decision.asked_until
        return self._decision.paused_until

    def served(self, origin: str, url: str, departed: float) -> None:
        """Hear of a page."""
        decision = self._rate.served(url, departed)
        self._pages += 1
        if not self.has_paused:
            self._count_answer(departed)
            return
        was_slowed = self.is_slowed
        self._follow(decision)
        if was_slowed:
            self._report_slowdown(origin, departed)

    def refused(self, origin: str, status: int, refusal: Refusal) -> Refund:
        """Hear of a refusal, and return the refund for the request's retry."""
        self._origin = origin
        self._status = status
        self._count_answer(refusal.departed)
        before = self._decision
        decision = self._rate.refused(refusal)
        wait = self._config.unreachable_wait
        longest = LONGEST_BAN if wait is None else wait
        if decision.is_patience_over and decision.refused_for >= longest:
            decision = self._rate.leave()
        self._follow(decision)
        if decision.paused_until > before.paused_until:
            self._report_pause(refusal, is_new=refusal.departed >= before.paused_until)
        return decision.refund

    def pause(self, seconds: float) -> None:
        """Take up a pause of another worker, or of an earlier run."""
        if seconds > self.pause_left + _ECHO:
            self._follow(self._rate.asked_to_wait(seconds, self._clock.now()))

    def leave_to_scrapy(self) -> None:
        self._follow(self._rate.leave())

    def _follow(self, decision: Decision) -> None:
        was_slowed = self.is_slowed
        paused_so_far = self.paused_seconds
        self._decision = decision
        self._paused_in_all = paused_so_far + self.pause_left
        if decision.state is RateState.LEFT:
            self.was_left = True
            self._context.announce(_LEFT, self._origin, self._status, level=WARNING)
        if self.is_slowed and not self.has_paused:
            self.has_paused = True
            if self._answers:
                self._free_gap = (self._clock.now() - self._first_departed) / self._answers
        if self.has_paused:
            self._forgetting.set(self.pause_left + self.gap + FORGET_AFTER)
        if was_slowed or self.is_slowed:
            self._on_change()

    def _forget(self) -> None:
        self._decision = self._rate.start_afresh()
        self._on_change()

    def _count_answer(self, departed: float) -> None:
        self._answers += 1
        self._first_departed = min(self._first_departed, departed)

    def _report_pause(self, refusal: Refusal, *, is_new: bool) -> None:
        context = self._context
        seconds = self._decision.paused_until - refusal.arrived
        asked = self._decision.asked_until - refusal.arrived
        context.events.publish(Paused(self._origin, max(asked, min(seconds, LONGEST_SHARED_GUESS))))
        if is_new:  # or the last pause got longer
            context.stats.inc_value("robotstxt/paused")
        context.announce(_PAUSED, self._origin, self._status, seconds)
        cap = self._config.max_crawl_delay
        if refusal.retry_after > cap:
            context.announce(_CAPPED, self._origin, refusal.retry_after, cap, level=WARNING)

    def _report_slowdown(self, origin: str, now: float) -> None:
        context = self._context
        taken = now - self._first_departed
        is_costly = taken > max(MANY_TIMES * self._pages * self._free_gap, NOTICEABLE)
        if self.gap and context.is_first("slowed", self._site):
            context.stats.inc_value("robotstxt/slowed")
        if self.gap and is_costly and context.is_first("costly", self._site):
            context.announce(_SLOWED, origin, rate_of(self.gap), level=WARNING)


def rate_of(gap: float) -> str:
    """A gap in seconds, in words."""
    return f"{1 / gap:.3g} pages a second" if gap < 1 else f"{60 / gap:.3g} pages a minute"
