"""The rate rule: the pauses and the gap that a site's refusals lead to.

Most sites that limit their visitors' rate state no Crawl-delay. They refuse what is over the limit.
But flaky servers, banned proxies and closed sections refuse in the same words, and slowing down
cures none of them. So the rule slows down on evidence, and goes back where that did not help. It
sends nothing of its own: asking again for a page proves nothing, since a cache may serve just that
page, or the limit may be on POST alone. The only probes are the spider's own requests.

A site is in one of these states:

    State    A refusal                                   A page
    FREE     adds to a score; at the threshold, PAUSED   takes a little off the score
    PAUSED   starts the next pause; past patience, LEFT  ends the pause: FREE or SPACED
    SPACED   adds to the score; at 2, PAUSED             shortens the gap; when it is gone, FREE
    LEFT     changes nothing                             FREE

A few refusals pause the site at a lower score; see `_pauses_alone`. Until the site has shown a
limit, a refused retry may be a dead page, and counts only for as long as its run lasts. patience.py
says how long a site stays PAUSED, and what a *run* and a *new* request are.

A *lap* runs from the end of one pause to the end of the next, and the gap is a little more than the
lap's time for a page. So a first pause sets no gap: it may have been an outage, and the burst
before it says nothing of the rate. Under a real limit, every lap gives about the same gap. Under
random refusals each gives a longer one, since its pause comes on top of the last gap. So a gap that
keeps growing is dropped, and it takes more refusals to start the next.

There is no Scrapy and no clock here: an answer brings its times with it.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from .patience import UNAVAILABLE, Patience, Refusal, Run, Waiting

# The score. A refusal adds 1.
FIRST_THRESHOLD = 4
HIGHEST_THRESHOLD = 256
THRESHOLD_GROWTH = 4  # after slowing down has not helped
FREE_PAYOFF = 0.25  # for a page, so that under one refusal in five nothing slows
SPACED_THRESHOLD = 2
SPACED_PAYOFF = 0.1
REPEATS = 6  # refusals of one request pause the site whatever the score, before it is lost
LAST_CHANCES = 2  # pauses for a last try: one behind the site's other requests, and one alone

# Pauses.
SHORTEST_PAUSE = 0.2
PAUSE_STEP = 0.1  # for each new request of a run
LONGEST_STEPPED_PAUSE = 10.0
PAUSE_SHARE = 0.5  # of the time paused so far, after a retry
LONE_PROXY_PAUSES = 3  # after so many, a Retry-After may be meant for one banned proxy

# The gap.
MARGIN = 1.1
LONGEST_UNSURE_GAP = 5.0
RECOVERY = 0.0004  # a lap's n-th page shortens the gap by n times this
COSTLY_GAP = 15.0  # a longer one shrinks faster: outages in a row may have taught it
FASTEST_RECOVERY = 0.5
SHORTEST_GAP = 0.005
LARGEST_STEP = 1.5  # the most that one lap's growth counts for: it may have held an outage
USELESS_GROWTH = 2


class RateState(Enum):
    FREE = auto()  # nothing is held back
    PAUSED = auto()  # after each pause, one request at a time tries the site
    SPACED = auto()  # requests go a gap apart
    LEFT = auto()  # to Scrapy: no pause and no refund


class Refund(Enum):
    """Whether the retry of a refused request is taken off its RETRY_TIMES."""

    NONE = auto()
    COUNTED = auto()  # a request has only a few of these
    FREE = auto()  # in a pause, so that the last few pages outlast a limit's window


@dataclass(frozen=True, slots=True)
class Decision:
    """What holds for the site until its next answer."""

    state: RateState = RateState.FREE
    gap: float = 0
    paused_until: float = -math.inf
    asked_until: float = -math.inf  # the part of that which is the site's word, not our guess
    refused_for: float = 0  # seconds from the start of the pause to the run's last refusal
    is_unreachable: bool = False  # it is PAUSED after the longest wait, so a queue may keep it
    refund: Refund = Refund.NONE  # for the request that was just refused


@dataclass(slots=True)
class _Lap:
    start: float
    measured_before: float  # the gap that the last lap gave, if there was one
    pages: int = 0


class Rate:
    """One site's rule. `longest` caps its pauses and its gap, in seconds."""

    def __init__(self, longest: float, patience: Patience) -> None:
        self._longest = longest
        self._patience = patience
        self._lone_pauses = 0
        self._state = RateState.FREE
        self._score = 0.0
        self._threshold = FIRST_THRESHOLD
        self._paused_since = -math.inf
        self._paused_until = -math.inf
        self._asked_until = -math.inf
        self._lap: _Lap | None = None
        self._gap = 0.0
        self._growth = 1.0  # of the gap, over its laps
        self._decision = Decision()

    def start_afresh(self) -> Decision:
        """Forget what refusals have taught, as for a site that has long been left alone."""
        self._threshold = FIRST_THRESHOLD
        self._patience.start_afresh()
        self._drop_gap()
        return self._decide()

    def served(self, url: str, departed: float, *, was_refused: bool = False) -> Decision:
        """Take an answer that is a page: neither a refusal nor a server's error."""
        self._patience.served(url, departed)
        has_waited = self._paused_since > -math.inf and self._state is not RateState.LEFT
        if was_refused and has_waited:
            self._patience.waiting = Waiting.HELPED
        if self._state is RateState.FREE and not (self._score or self._lap):
            return self._decision  # as for nearly every page
        if self._state is RateState.FREE:
            self._score = max(self._score - FREE_PAYOFF, 0)
        elif self._state is RateState.SPACED:
            self._score = max(self._score - SPACED_PAYOFF, 0)
            self._shorten_gap(departed)
        elif departed >= self._paused_since:
            self._end_pause(departed)
        if self._lap:
            self._lap.pages += 1
        return self._decide()

    def refused(self, refusal: Refusal) -> Decision:
        """Take an answer that is a refusal."""
        if self._is_left_to_scrapy(refusal):
            return self._decide()
        run = self._patience.refused(refusal)
        if not self._may_be_dead(refusal):  # or dead pages would teach a gap
            self._score += 1
        if self._state is RateState.PAUSED:
            return self._pause(run, refusal, Refund.FREE)
        if self._is_score_enough() or self._pauses_alone(run, refusal):
            self._begin_pause(refusal.arrived)
            # Or a dead page could pause its site again and again, between pages that are served.
            refund = Refund.FREE if run.began_with(refusal) else Refund.COUNTED
            return self._pause(run, refusal, refund)
        return self._decide(Refund.COUNTED if self._has_met_a_limit() else Refund.NONE)

    def asked_to_wait(self, seconds: float, now: float) -> Decision:
        """Take a pause that another worker or an earlier run has met."""
        if self._state in (RateState.FREE, RateState.SPACED):
            self._begin_pause(now)
        # Other workers change our share of a limit, so a good gap may have looked useless.
        self._threshold = FIRST_THRESHOLD
        self._obey(seconds, now)
        return self._decide()

    def leave(self, now: float) -> Decision:
        """Stop waiting for the site, and leave its requests to Scrapy's retries."""
        self._drop_gap()
        self._patience.lose()
        self._state = RateState.LEFT
        self._paused_until = self._asked_until
        return self._decide(refused_for=self._waited(now))

    def _is_left_to_scrapy(self, refusal: Refusal) -> bool:
        """Whether the refusal gets no pause and no refund."""
        if self._state is RateState.LEFT:
            return True
        if refusal.is_proxied and refusal.status == UNAVAILABLE and not refusal.retry_after:
            return True  # it is the proxy's own
        is_in_vain = self._state is RateState.FREE and self._patience.waiting is Waiting.IN_VAIN
        return is_in_vain and not refusal.is_new

    def _has_met_a_limit(self) -> bool:
        """Whether waiting has helped. A lap is no proof, since broken pages make laps too."""
        return self._patience.waiting is Waiting.HELPED

    def _may_be_dead(self, refusal: Refusal) -> bool:
        """Whether it is a retry, at a site where waiting has not yet got one served."""
        return not refusal.is_new and not self._has_met_a_limit()

    def _is_score_enough(self) -> bool:
        return self._score >= (SPACED_THRESHOLD if self._gap else self._threshold)

    def _pauses_alone(self, run: Run, refusal: Refusal) -> bool:
        """Whether the refusal pauses the site although the score is too low."""
        if not refusal.is_new and run.began_with(refusal):  # a paginated crawl has no other
            return True
        if self._may_be_dead(refusal):
            return self._is_worth_a_pause(run, refusal)
        if refusal.refunds + 1 >= REPEATS:
            return True
        if refusal.retry_after and refusal.is_proxied:
            self._lone_pauses += 1
            return self._lone_pauses <= LONE_PROXY_PAUSES
        return refusal.retry_after > 0

    def _is_worth_a_pause(self, run: Run, retry: Refusal) -> bool:
        """Whether a retry that may be dead pauses the site, in case it is not."""
        has_had_its_wait = retry.retry_after or retry.refunds >= LAST_CHANCES
        if retry.is_last_try and not has_had_its_wait:
            return True
        # It has too few tries left for a threshold that has grown.
        return self._score + run.retries >= (SPACED_THRESHOLD if self._gap else FIRST_THRESHOLD)

    def _begin_pause(self, now: float) -> None:
        self._state = RateState.PAUSED
        self._paused_since = now

    def _pause(self, run: Run, refusal: Refusal, refund: Refund) -> Decision:
        """Set when the site is tried next, or leave it if patience is over."""
        now = refusal.arrived
        waited = self._waited(now)
        patience = self._patience.seconds(run, refusal)
        time_left = patience - waited
        # A retry from an earlier run has asked before, and may be dead. So a probe goes first.
        is_believed = run.began_with(refusal) or refusal.departed >= self._paused_since
        asked = min(refusal.retry_after, self._longest) if is_believed else 0
        # Once the site has had a wait that it asked for, a retry gets another only if that fits.
        has_obeyed = self._asked_until > self._paused_since
        asked_again = asked if has_obeyed and not refusal.is_new else 0
        if time_left <= asked_again and patience < self._patience.longest(refusal):
            return self.leave(now)
        is_unreachable = time_left <= 0
        if refusal.departed >= self._paused_until:  # or it set out before the present pause
            if refusal.is_new and not is_unreachable:
                seconds = min(PAUSE_STEP * len(run.new_requests), LONGEST_STEPPED_PAUSE)
            else:
                seconds = PAUSE_SHARE * waited
            seconds = min(max(seconds, SHORTEST_PAUSE, self._gap), self._longest)
            self._paused_until = now + (seconds if is_unreachable else min(seconds, time_left))
        self._obey(asked, now)
        return self._decide(refund, waited, is_unreachable=is_unreachable)

    def _waited(self, now: float) -> float:
        """For how long the run has been waited for. Another worker's pause may be older."""
        run = self._patience.run
        return now - max(self._paused_since, run.began) if run else 0

    def _obey(self, seconds: float, now: float) -> None:
        if seconds > 0:
            self._asked_until = max(self._asked_until, now + min(seconds, self._longest))
            self._paused_until = max(self._paused_until, self._asked_until)

    def _end_pause(self, now: float) -> None:
        self._paused_until = self._asked_until
        if self._state is RateState.PAUSED:
            self._patience.note_pause(now - self._paused_since)
        if self._is_score_enough():
            self._end_lap(now)
        else:  # one refusal alone made this pause, or the site was left
            self._state = RateState.SPACED if self._gap else RateState.FREE

    def _end_lap(self, now: float) -> None:
        lap = self._lap
        measured = min(MARGIN * (now - lap.start) / lap.pages, self._longest) if lap else 0
        if lap and lap.measured_before:
            step = min(measured / lap.measured_before, LARGEST_STEP)
            self._growth = max(self._growth * step, 1)
        # One lap may be an outage that let a page through. And a site that says when to come back
        # needs no long gap, which its dead pages would teach just as well.
        may_be_long = lap and lap.measured_before and self._asked_until < lap.start
        self._gap = measured if may_be_long else min(measured, LONGEST_UNSURE_GAP)
        if self._growth > USELESS_GROWTH:
            self._go_back_in_doubt()
            return
        self._state = RateState.SPACED if self._gap else RateState.FREE
        self._score = 0
        self._lap = _Lap(now, measured)

    def _shorten_gap(self, now: float) -> None:
        lap = self._lap
        assert lap
        haste = max(self._gap / COSTLY_GAP, 1)
        factor = 1 - min(lap.pages * RECOVERY * haste, FASTEST_RECOVERY)
        self._gap *= factor
        # As if the lap had gone at this gap all along, or the next gap would undo the gain.
        lap.start = now - (now - lap.start) * factor
        if self._gap < SHORTEST_GAP:
            self._drop_gap()

    def _go_back_in_doubt(self) -> None:
        """Go back to full speed, since slowing down has not helped."""
        self._threshold = min(self._threshold * THRESHOLD_GROWTH, HIGHEST_THRESHOLD)
        self._drop_gap()

    def _drop_gap(self) -> None:
        self._state = RateState.FREE
        self._score = 0.0
        self._gap = 0.0
        self._growth = 1.0
        self._lap = None

    def _decide(
        self,
        refund: Refund = Refund.NONE,
        refused_for: float = 0,
        *,
        is_unreachable: bool = False,
    ) -> Decision:
        self._decision = Decision(
            state=self._state,
            gap=self._gap,
            paused_until=self._paused_until,
            asked_until=self._asked_until,
            refused_for=refused_for,
            is_unreachable=is_unreachable,
            refund=refund,
        )
        return self._decision
