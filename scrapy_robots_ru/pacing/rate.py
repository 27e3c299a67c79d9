"""The pauses and the gap that a site's refusals lead to. No clock: it is told the time."""

import math
from typing import NamedTuple

from .evidence import LONG_RUN, THRESHOLD, Evidence

FIRST_PAUSE = 1.0
PAUSE_GROWTH = 1.15  # doubling would overshoot the end of a window
QUICK_PROBE = 3  # gaps; the first pause of a site that has a short gap already
QUICK_STEP = 1.4  # the most that a gap grows by after so short a pause
MARGIN = 1.1  # of a gap, over what the site has served
RECOVERY = 0.0015  # the n-th page after a pause shortens the gap by n times this
FIRST_RECOVERY = 0.01  # the same after a first pause, which may have been no limit at all
FASTEST_RECOVERY = 0.3
LONG_GAP = 2.0  # a leap above it is a costly guess, so such a gap shrinks fastest
SHORTEST_GAP = 0.005
MEMORY = 120.0  # seconds over which the pages before a first pause are counted
USELESS_GROWTH, USELESS_STEPS = 2, 3  # a gap that has grown so, in so many steps, does not help
NOISY_GROWTH = 1.5  # one that has grown so may be chasing random refusals
LONE_PROXY_PAUSES = 3  # after so many, a Retry-After may be meant for one banned proxy


class Answer(NamedTuple):
    url: str
    status: int
    retry_after: float
    departed: float
    is_first_attempt: bool
    is_proxied: bool


class Rate:
    """Enough refusals pause the site, and then one request at a time tries it. The first success
    ends the pause and sets a gap, which shrinks while pages are served."""

    def __init__(self) -> None:
        self.evidence = Evidence()
        self.last_refusal: Answer | None = None
        self._has_leapt = False
        self._lone_pauses = 0
        self._pauses = 0
        self._served = 0
        self._since = -math.inf
        self.paused_since: float | None = None
        self._pause = 0.0  # the last one that we chose
        self._told = 0.0  # seconds of this pause that the site asked for
        self._is_limit = False  # this pause is going to set a gap
        self.speed_up()

    def speed_up(self) -> None:
        """Go back to full speed."""
        self.gap = self._first_gap = 0.0
        self.is_slowed = False  # it is paused, or has a gap
        self.paused_until = -math.inf
        self._steps = 0  # by which the gap has grown from `_first_gap`
        self._shortest_asked = math.inf
        self._clear_pause()

    @property
    def has_slowed(self) -> bool:
        return self.is_slowed or bool(self._pauses)

    def is_refusal(self, answer: Answer) -> bool:
        """Whether it counts as one. Retries of bare 503s do not at first: those of broken pages
        gather at the end of a crawl."""
        if answer.status == 429 or answer.retry_after:
            return True
        is_bare_503 = answer.status == 503 and not answer.is_proxied
        return is_bare_503 and (answer.is_first_attempt or self.has_slowed)

    def is_of_last_burst(self, answer: Answer) -> bool:
        """Nothing departs during a pause, so such a request set out before it."""
        return answer.departed < self.paused_until

    def refused(self, answer: Answer, now: float) -> float:
        """Note a refusal, and return for how many seconds to pause."""
        evidence, self.last_refusal = self.evidence, answer
        is_repeat, is_paused = evidence.refused(answer.url), self.paused_since is not None
        self.refused_for = 0 if self.paused_since is None else now - self.paused_since
        self._is_limit |= evidence.is_enough(bool(self.gap)) and not evidence.has_closed_urls
        if answer.retry_after:
            return self._asked_for(answer, is_paused or self._is_limit)
        if self.is_of_last_burst(answer) or not (is_paused or self._is_limit):
            return 0
        if self.gap and not is_paused:  # it may have come only a little too soon
            return max(min(QUICK_PROBE * self.gap, FIRST_PAUSE), self.gap)
        # With no other page left to try, this one's few attempts must reach further.
        self._pause = max(self._pause * (2 if is_repeat else PAUSE_GROWTH), self.gap, FIRST_PAUSE)
        return self._pause

    def pause(self, seconds: float, now: float, is_told: bool) -> None:
        if is_told:
            self._told += now + seconds - max(self.paused_until, now)
        self.paused_until, self.is_slowed = now + seconds, True
        if self.paused_since is None:
            self.paused_since = now

    def served(self, departed: float, longest_gap: float) -> None:
        if self.paused_since is not None and departed >= self.paused_until:
            self._end_pause(departed, departed - self.paused_since, longest_gap)
        if self.last_refusal:
            self.evidence.served(self.is_slowed)
        if departed > self._since + MEMORY and not (self._served and self.is_slowed):
            self._served, self._since = 0, departed
        self._served += 1
        if self.is_slowed and self.paused_since is None:
            step = RECOVERY if self._pauses > 1 else FIRST_RECOVERY
            step = FASTEST_RECOVERY if self._has_leapt and self.gap > LONG_GAP else step
            self.gap *= 1 - min(self._served * step, FASTEST_RECOVERY)
            has_grown = self._steps >= USELESS_STEPS and self._first_gap
            growth = self.gap / self._first_gap if has_grown else 1
            self.evidence.is_noisy |= growth > NOISY_GROWTH
            if self.gap < SHORTEST_GAP or growth > USELESS_GROWTH:
                if self._first_gap:
                    self.evidence.ended()
                self.speed_up()

    def _asked_for(self, answer: Answer, has_evidence: bool) -> float:
        """The pause for a Retry-After."""
        if answer.retry_after < self._shortest_asked:  # the gap brings us nearer to the limit
            self._shortest_asked, self._first_gap, self._steps = answer.retry_after, self.gap, 0
        if answer.is_proxied and not has_evidence:
            self._lone_pauses += 1
            if self._lone_pauses > LONE_PROXY_PAUSES:
                return 0
        return answer.retry_after

    def _end_pause(self, now: float, paused_for: float, longest_gap: float) -> None:
        evidence = self.evidence
        untold = max(self._told - FIRST_PAUSE, 0)  # what the site asked for is paid, and no rate
        self._since += untold
        if self._is_limit:
            # A site that has served nothing has shown no rate.
            per_page = (now - self._since) / self._served if self._served else FIRST_PAUSE
            is_brief = paused_for - untold < self.gap + 2 * FIRST_PAUSE
            if self.gap and is_brief and evidence.run < THRESHOLD:  # it was nearly right
                per_page = min(math.inf if self._told else per_page, QUICK_STEP * self.gap)
            elif self._first_gap > FIRST_PAUSE:  # a few pages before a long pause prove little
                per_page = min(per_page, 2 * max(self._first_gap, self.gap))
            is_leap = self.gap < min(per_page / 2, LONG_GAP)
            self._has_leapt = is_leap and not evidence.has_refused_control
            self.gap = min(max(per_page, self.gap) * MARGIN, longest_gap)
            self._pauses, self._steps = self._pauses + 1, self._steps + 1
            if evidence.run >= LONG_RUN or not self._first_gap:
                self._first_gap, self._steps = self.gap, 1
            if evidence.run >= LONG_RUN:
                self._lone_pauses = 0
            evidence.acted_on(paused_for)
            self._served, self._since = 0, now
        self._clear_pause()

    def _clear_pause(self) -> None:
        self.paused_since, self._is_limit = None, False
        self.refused_for = self._pause = self._told = 0.0


def rate_of(gap: float) -> str:
    return f"{1 / gap:.3g} pages a second" if gap < 1 else f"{60 / gap:.3g} pages a minute"
