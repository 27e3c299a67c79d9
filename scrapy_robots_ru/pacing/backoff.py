"""Connects a site's rate rule to a running crawl: the clock, the log, stats and other workers."""

import math
from collections.abc import Callable
from logging import WARNING

from ..base.clock import Timer
from ..base.events import Paused
from ..context import Context
from .patience import Patience, Refusal
from .rate import Decision, Rate, RateState, Refund

FORGET_AFTER = 600.0  # seconds without a request, after which a site starts afresh
LONGEST_BAN = 86_400.0  # an unreachable site's longest wait, while the crawl has other work
# A slowdown gets a WARNING when the site takes so many times its usual time, and so many seconds.
MANY_TIMES = 3
NOTICEABLE = 15.0
# Of a pause that we chose, other workers keep only this. After a longer one they would all probe
# at once, most would be refused again, and their pauses would run away.
LONGEST_SHARED_GUESS = 0.2
_ECHO = 0.05  # seconds by which our own pause may have grown when it comes back from Redis

_PAUSED = "%s answered %d, so it is paused for %.3g s (see ROBOTS_BACKOFF)"
_CAPPED = "%s asks for a Retry-After of %.0f s; ROBOTS_MAX_CRAWL_DELAY caps it at %g s"
_SLOWED = "%s keeps refusing requests, so it is %s, and sped up while it serves pages"
_LEFT = (
    "%s still answers %d after a wait of %.0f s. Until it serves a page, its requests are left to "
    "Scrapy's own retries. Set ROBOTS_UNREACHABLE_WAIT to wait longer"
)


class Backoff:
    """Tells the rule of a site's answers, and the site's pace what follows from them."""

    def __init__(
        self, context: Context, site: str, on_change: Callable[[], None], *, is_resumed: bool
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._config = context.config
        self._site = site
        self._on_change = on_change
        patience = Patience(context.config.unreachable_wait, is_resumed=is_resumed)
        self._rate = Rate(context.config.max_crawl_delay, patience)
        self._decision = Decision()
        self._forgetting = Timer(context.clock, self._forget)
        self._origin = site  # the one that refused last
        self._status = 0  # of that refusal
        self._answers = 0
        self._first_departed = math.inf
        self._free_gap = math.inf  # the mean time between answers before the first pause
        self._paused_in_all = 0.0  # seconds, up to the end of the present pause
        self._has_served_a_refused_request = False
        self.pages = 0  # that the site has served in this run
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
    def is_unreachable(self) -> bool:
        """Whether the site has refused everything for the longest wait."""
        return self._decision.is_unreachable

    @property
    def refused_for(self) -> float:
        """The seconds for which it has refused everything."""
        return self._decision.refused_for

    @property
    def cause(self) -> str:
        """Why the site counts as unreachable."""
        return f"HTTP {self._status} to every page for {round(self.refused_for / 60)} minutes"

    @property
    def slowdown(self) -> str:
        """The gap in words. Without proof of a limit it names no rate: pages may just be broken."""
        if not self._has_served_a_refused_request:
            return "slowed down"
        if self.gap < 1:
            return f"slowed to {1 / self.gap:.3g} pages a second"
        return f"slowed to {60 / self.gap:.3g} pages a minute"

    def paused_until(self, *, in_downloader: bool) -> float:
        """When the pause ends. What waits in the downloader cannot be kept for resume, so it does
        not wait for a site that is unreachable."""
        if in_downloader and self.is_unreachable:
            return -math.inf
        return self._decision.paused_until

    def served(self, origin: str, url: str, departed: float, *, was_refused: bool) -> None:
        """Hear of a page."""
        decision = self._rate.served(url, departed, was_refused=was_refused)
        self.pages += 1
        self._has_served_a_refused_request |= was_refused
        if not self.has_paused:
            self._count_answer(departed)
            return
        was_slowed = self.is_slowed
        self._follow(decision)
        if was_slowed:
            self._report_slowdown(origin, departed)

    def refused(self, origin: str, refusal: Refusal) -> Refund:
        """Hear of a refusal, and return the refund for the request's retry."""
        self._origin = origin
        self._status = refusal.status
        self._count_answer(refusal.departed)
        before = self._decision
        decision = self._rate.refused(refusal)
        if decision.is_unreachable and decision.refused_for >= LONGEST_BAN:
            decision = self._rate.leave(refusal.arrived)
        self._follow(decision)
        if decision.paused_until > before.paused_until:
            self._report_pause(refusal, is_new=refusal.departed >= before.paused_until)
        return decision.refund

    def pause(self, seconds: float) -> None:
        """Take up a pause of another worker, or of an earlier run."""
        if seconds > self.pause_left + _ECHO:
            self._follow(self._rate.asked_to_wait(seconds, self._clock.now()))

    def leave_to_scrapy(self) -> None:
        self._follow(self._rate.leave(self._clock.now()))

    def _follow(self, decision: Decision) -> None:
        was_slowed = self.is_slowed
        paused_so_far = self.paused_seconds
        self._decision = decision
        self._paused_in_all = paused_so_far + self.pause_left
        if decision.state is RateState.LEFT:
            self.was_left = True
            waited = decision.refused_for
            self._context.announce(_LEFT, self._origin, self._status, waited, level=WARNING)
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
        is_costly = taken > max(MANY_TIMES * self.pages * self._free_gap, NOTICEABLE)
        if self.gap and context.is_first("slowed", self._site):
            context.stats.inc_value("robotstxt/slowed")
        if self.gap and is_costly and context.is_first("costly", self._site):
            context.announce(_SLOWED, origin, self.slowdown, level=WARNING)
