"""What a site's refusals say of how fast it may be asked. No clock: it is told the time."""

import math
from typing import NamedTuple

from .outcome import Failed

FIRST_PAUSE = 1.0
PAUSE_GROWTH = 1.15  # doubling would make a short run of refusing URLs look like a ban
QUICK_PROBE = 3  # gaps; the first pause of a site that has a short gap already
QUICK_STEP = 1.4  # the most that a gap grows by after so short a pause
MARGIN = 1.1  # of a gap, over what the site has served
RECOVERY = 0.0015  # the n-th page after a pause shortens the gap by n times this
FIRST_RECOVERY = 0.01  # the same after a first pause, which may have been no limit at all
FASTEST_RECOVERY = 0.3
SHORTEST_GAP = 0.005
MEMORY = 120.0  # seconds over which the pages before a first pause are counted
RECENT, BARE_503S = 10, 4  # so many of the last first attempts make a bare 503 a refusal


class Answer(NamedTuple):
    url: str
    status: int
    retry_after: float
    departed: float
    is_first_attempt: bool
    is_proxied: bool


class Rate:
    """A refusal pauses the site, and then one request at a time tries it. The first success ends
    the pause and sets a gap, which shrinks while pages are served."""

    __slots__ = (
        *("_last_503s", "_last_refused", "_pause", "_refused_for", "_served", "_since"),
        *("_status", "_pauses", "gap", "is_slowed", "paused_since", "paused_until"),
    )

    def __init__(self) -> None:
        self.gap = 0.0
        self.is_slowed = False  # it is paused, or has a gap
        self.paused_since: float | None = None
        self.paused_until = -math.inf
        self._pause = 0.0  # the last one that we chose
        self._refused_for = 0.0
        self._status = 429
        self._last_refused = ""
        self._last_503s = 0  # a bit for each recent first attempt
        self._served = 0
        self._since = -math.inf
        self._pauses = 0

    def failure(self, after: float, now: float) -> Failed | None:
        """Set if the site has refused for that long. Between pauses, a request may still try."""
        if self._refused_for < after or now >= self.paused_until:
            return None
        minutes = self._refused_for // 60
        return Failed(f"HTTP {self._status} to every page for {minutes:.0f} minutes", True)

    def served_freely(self, departed: float, is_first_attempt: bool) -> None:
        """All that a page of a site that is not slowed needs."""
        self._note(departed, is_first_attempt, False)
        self._served += 1

    def is_refusal(self, answer: Answer) -> bool:
        """Retries are no evidence: those of broken pages gather at the end of a crawl."""
        is_bare_503 = answer.status == 503 and not answer.is_proxied
        self._note(answer.departed, answer.is_first_attempt, is_bare_503)
        if answer.status == 429 or answer.retry_after:
            return True
        return is_bare_503 and (self.is_slowed or self._last_503s.bit_count() >= BARE_503S)

    def is_of_last_burst(self, answer: Answer) -> bool:
        """Nothing departs during a pause, so such a request set out before it."""
        return answer.departed < self.paused_until

    def refused(self, answer: Answer, now: float) -> float:
        """For how many seconds to pause."""
        self._status = answer.status
        self._refused_for = 0 if self.paused_since is None else now - self.paused_since
        if answer.retry_after or self.is_of_last_burst(answer):
            return answer.retry_after
        # With no other page left to try, this one's few attempts must reach further.
        growth = 2 if answer.url == self._last_refused else PAUSE_GROWTH
        self._last_refused = answer.url
        if self.gap and self.paused_since is None:  # it may have come only a little too soon
            return max(min(QUICK_PROBE * self.gap, FIRST_PAUSE), self.gap)
        self._pause = max(self._pause * growth, self.gap, FIRST_PAUSE)
        return self._pause

    def pause(self, seconds: float, now: float) -> None:
        self.paused_until, self.is_slowed = now + seconds, True
        if self.paused_since is None:
            self.paused_since = now

    def served(self, answer: Answer, longest_gap: float) -> None:
        if self.paused_since is not None and not self.is_of_last_burst(answer):
            self._end_pause(answer.departed, answer.departed - self.paused_since, longest_gap)
        self._served += 1
        if self.is_slowed and self.paused_since is None:
            step = RECOVERY if self._pauses > 1 else FIRST_RECOVERY
            self.gap *= 1 - min(self._served * step, FASTEST_RECOVERY)
            if self.gap < SHORTEST_GAP:
                self.gap, self.is_slowed = 0, False

    def _note(self, now: float, is_first_attempt: bool, is_bare_503: bool) -> None:
        if is_first_attempt:
            self._last_503s = (self._last_503s << 1 | is_bare_503) % 2**RECENT
        if now > self._since + MEMORY and not (self._served and self.is_slowed):
            self._served, self._since = 0, now

    def _end_pause(self, now: float, paused_for: float, longest_gap: float) -> None:
        # A site that has served nothing has shown no rate.
        per_page = (now - self._since) / self._served if self._served else FIRST_PAUSE
        if self.gap and paused_for < self.gap + 2 * FIRST_PAUSE:  # it was nearly right
            per_page = min(per_page, QUICK_STEP * self.gap)
        self._pauses += 1
        self.gap = min(max(per_page, self.gap) * MARGIN, longest_gap)
        self.paused_since, self._pause, self._refused_for = None, 0, 0
        self._served, self._since = 0, now
