"""The rate rule: the pauses and the gap that a site's refusals lead to.

Most sites that limit their visitors' rate state no Crawl-delay. They refuse what is over the limit.
But flaky servers, banned proxies and closed sections refuse in the same words, and slowing down
cures none of them. So the rule slows down on evidence, and goes back where that did not help. It
sends nothing of its own: asking again for a page proves nothing, since a cache may serve just that
page, or the limit may be on POST alone. The only probes are the spider's own requests.

A site is in one of these states:

    State    A refusal                                   A page
    FREE     adds to a score; at the threshold, PAUSED   takes a little off the score
    PAUSED   starts a longer pause                       ends the pause: FREE or SPACED
    SPACED   adds to the score; at 2, PAUSED             shortens the gap; when it is gone, FREE
    LEFT     if it makes the run site-wide, PAUSED       FREE

A Retry-After pauses the site in any state. Unless the site is left, so does a request's sixth
refusal, and each after that.

A *lap* runs from the end of one pause to the end of the next, and the gap is a little more than the
lap's time for a page. So a first pause sets no gap: it may have been an outage, and the burst
before it says nothing of the rate. Under a real limit, every lap gives about the same gap. Under
random refusals each gives a longer one, since its pause comes on top of the last gap. So a gap that
keeps growing is dropped, and it takes more refusals to start the next.

A *run* is the refusals since the last page. It is *site-wide* if it is in parts of the site that
have served pages. Such a run looks like a spent quota or a ban, and has our patience for long. A
run on a site that has served nothing has it briefly. When patience is over, the decision says so,
and the crawl keeps the site's requests or calls `leave`. Any other run looks like closed URLs, and
is soon LEFT to Scrapy's own retries. When what looked like a ban has been left, and has refused
1,000 different requests in a row, or has itself told us to wait for two hours on end, the sections
of the run are *given up*.

There is no Scrapy and no clock here: an answer brings its times with it.
"""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

# The score. Each refusal adds 1.
FIRST_THRESHOLD = 4
HIGHEST_THRESHOLD = 256
THRESHOLD_GROWTH = 4  # after slowing down has not helped
FREE_PAYOFF = 0.25  # for a page, so that under one refusal in five nothing slows
SPACED_THRESHOLD = 2
SPACED_PAYOFF = 0.1
REPEATS = 6  # refusals of one request pause the site whatever the score, before it is lost

# Pauses.
SHORTEST_PAUSE = 0.2
PAUSE_SHARE = 0.5  # of the time paused so far
LONE_PROXY_PAUSES = 3  # after so many, a Retry-After may be meant for one banned proxy

# The gap.
MARGIN = 1.1
LONGEST_FIRST_GAP = 5.0  # one lap may be an outage that let a page through
RECOVERY = 0.0004  # a lap's n-th page shortens the gap by n times this
COSTLY_GAP = 15.0  # a longer one shrinks faster: outages in a row may have taught it
FASTEST_RECOVERY = 0.5
SHORTEST_GAP = 0.005
LARGEST_STEP = 1.5  # the most that one lap's growth counts for: it may have held an outage
USELESS_GROWTH = 2

# Patience.
MAX_SECTIONS = 16  # on a site with more, every section counts as having served
SITE_WIDE_REFUSALS = 4
SHORT_PATIENCE = 100.0
LONG_PATIENCE = 1800.0
ASKED_PATIENCE = 7200.0  # for a site that says when to come back
LEAST_REFUSALS = 16  # before a long patience ends; under a Crawl-delay they come slowly
GIVE_UP_AFTER = 1000  # different requests in a run


class RateState(Enum):
    FREE = auto()  # nothing is held back
    PAUSED = auto()  # after each pause, one request at a time tries the site
    SPACED = auto()  # requests go a gap apart
    LEFT = auto()  # to Scrapy: no pause of our own choosing, and no refund


class Refund(Enum):
    """Whether the retry of a refused request is taken off its RETRY_TIMES."""

    NONE = auto()
    COUNTED = auto()  # a request has only a few of these
    FREE = auto()  # for a probe, so that the last few pages outlast a limit's window


class Refusal(NamedTuple):
    url: str
    departed: float
    arrived: float
    retry_after: float = 0  # seconds
    body_hash: int = 0  # an API takes different requests at one URL
    refunds: int = 0  # that were counted for this request so far
    is_first: bool = True  # this run of the crawl has not seen the request refused before
    is_proxied: bool = False
    is_vague: bool = False  # a proxy or a broken page answers the same


@dataclass(frozen=True, slots=True)
class Decision:
    """What holds for the site until its next answer."""

    state: RateState = RateState.FREE
    gap: float = 0
    paused_until: float = -math.inf
    asked_until: float = -math.inf  # the part of that which is the site's word, not our guess
    refused_for: float = 0  # seconds from the start of the pause to the run's last refusal
    is_patience_over: bool = False
    given_up: frozenset[str] = frozenset()  # the sections whose requests fail unsent
    refund: Refund = Refund.NONE  # for the request that was just refused


@dataclass(slots=True)
class _Run:
    """The refusals since the last page."""

    first_departed: float
    length: int = 0
    telling: int = 0  # those that point at the site as a whole
    requests: set[tuple[str, int]] = field(default_factory=set)
    sections: set[str] = field(default_factory=set)

    @property
    def is_site_wide(self) -> bool:
        return self.telling >= min(SITE_WIDE_REFUSALS, len(self.requests))


@dataclass(slots=True)
class _Lap:
    start: float
    measured_before: float  # the gap that the last lap gave, if there was one
    pages: int = 0


class Rate:
    """One site's rule. `longest` caps its pauses and its gap, in seconds."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self._sections: set[str] = set()  # those that have served a page
        self._lone_pauses = 0
        self._has_paused = False
        self._state = RateState.FREE
        self._score = 0.0
        self._threshold = FIRST_THRESHOLD
        self._run: _Run | None = None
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
        self._run = None
        self._drop_gap()
        return self._decide()

    def served(self, url: str, departed: float) -> Decision:
        """Take an answer that is a page: neither a refusal nor a server's error."""
        if len(self._sections) <= MAX_SECTIONS:
            self._sections.add(section_of(url))
        if self._state is RateState.FREE and not (self._score or self._run or self._lap):
            return self._decision  # as for nearly every page
        # Refusals come back sooner than pages, so "in a row" goes by departure.
        run = self._run
        if run and departed >= run.first_departed:
            self._run = None
        if self._state is RateState.FREE:
            self._score = max(self._score - FREE_PAYOFF, 0)
        elif self._state is RateState.SPACED:
            self._score = max(self._score - SPACED_PAYOFF, 0)
            self._shorten_gap(departed)
        elif departed >= self._paused_since:
            self._end_pause(departed, run)
        if self._lap:
            self._lap.pages += 1
        return self._decide()

    def refused(self, refusal: Refusal) -> Decision:
        """Take an answer that is a refusal."""
        if refusal.is_vague and refusal.is_proxied:  # it is the proxy's own
            return self._decide()
        # The retries of broken pages gather at the end of a crawl, and would look like a limit.
        may_be_broken_page = refusal.is_vague and not self._has_paused
        if may_be_broken_page and not refusal.is_first:
            return self._decide()
        was_site_wide = self._run is not None and self._run.is_site_wide
        run = self._add_to_run(refusal)
        if self._state is RateState.LEFT and run.is_site_wide and not was_site_wide:
            self._state = RateState.PAUSED  # the probes were all retries, and have hidden a limit
        if self._state is RateState.LEFT:
            return self._refused_while_left(refusal, run)
        self._score += 1
        is_probe = self._state is RateState.PAUSED and refusal.departed >= self._paused_since
        if (
            self._state is RateState.PAUSED
            or self._is_score_enough()
            or self._pauses_alone(refusal)
        ):
            self._pause(refusal)
        if self._state is RateState.PAUSED:
            refund = Refund.FREE if is_probe else Refund.COUNTED
            return self._refused_while_paused(refusal, run, refund)
        is_alone = may_be_broken_page and self._score <= 1
        return self._decide(Refund.NONE if is_alone else Refund.COUNTED)

    def asked_to_wait(self, seconds: float, now: float) -> Decision:
        """Take a pause that another worker or an earlier run has met."""
        if self._state in (RateState.FREE, RateState.SPACED):
            self._begin_pause(now)
        # Other workers change our share of a limit, so a good gap may have looked useless.
        self._threshold = FIRST_THRESHOLD
        self._obey(seconds, now)
        return self._decide()

    def leave(self) -> Decision:
        """Stop waiting for the site, and leave its requests to Scrapy's retries."""
        self._drop_gap()
        self._state = RateState.LEFT
        self._paused_until = self._asked_until
        return self._decide()

    def _add_to_run(self, refusal: Refusal) -> _Run:
        run = self._run or _Run(refusal.departed)
        self._run = run
        section = section_of(refusal.url)
        run.length += 1
        if len(run.requests) < GIVE_UP_AFTER:  # a closed section may have millions
            run.requests.add((refusal.url, refusal.body_hash))
            run.sections.add(section)
        # The retries of closed URLs gather too. They tell only where a limit was met before.
        if self._has_served(section) and (refusal.is_first or self._lap):
            run.telling += 1
        return run

    def _has_served(self, section: str) -> bool:
        return section in self._sections or len(self._sections) > MAX_SECTIONS

    def _may_be_ban(self, run: _Run) -> bool:
        return run.is_site_wide or not self._sections

    def _is_score_enough(self) -> bool:
        return self._score >= (SPACED_THRESHOLD if self._gap else self._threshold)

    def _pauses_alone(self, refusal: Refusal) -> bool:
        """Whether the refusal pauses the site with no other evidence."""
        if refusal.refunds + 1 >= REPEATS:
            return True
        if not refusal.retry_after:
            return False
        if not refusal.is_proxied:
            return True
        self._lone_pauses += 1
        return self._lone_pauses <= LONE_PROXY_PAUSES

    def _pause(self, refusal: Refusal) -> None:
        now = refusal.arrived
        left_before_the_pause = refusal.departed < self._paused_until
        if self._state is not RateState.PAUSED:
            self._begin_pause(now)
        if not left_before_the_pause:
            seconds = max(PAUSE_SHARE * (now - self._paused_since), SHORTEST_PAUSE, self._gap)
            self._paused_until = now + min(seconds, self._longest)
        self._obey(refusal.retry_after, now)

    def _begin_pause(self, now: float) -> None:
        self._state = RateState.PAUSED
        self._paused_since = now
        self._has_paused = True

    def _obey(self, seconds: float, now: float) -> None:
        if seconds > 0:
            self._asked_until = max(self._asked_until, now + min(seconds, self._longest))
            self._paused_until = max(self._paused_until, self._asked_until)

    def _refused_while_paused(self, refusal: Refusal, run: _Run, refund: Refund) -> Decision:
        refused_for = refusal.arrived - self._paused_since
        if run.is_site_wide:
            patience = ASKED_PATIENCE if refusal.retry_after else LONG_PATIENCE
            is_over = refused_for >= patience and run.length >= LEAST_REFUSALS
        else:
            is_over = refused_for >= SHORT_PATIENCE
        if is_over and not self._may_be_ban(run):
            return self.leave()
        return self._decide(refund, refused_for, is_patience_over=is_over)

    def _refused_while_left(self, refusal: Refusal, run: _Run) -> Decision:
        self._obey(refusal.retry_after, refusal.arrived)
        decision = self._decide(refused_for=refusal.arrived - self._paused_since)
        # Scrapy's retries would each wait out a Retry-After, and the crawl would last for days.
        is_kept_out = refusal.retry_after and decision.refused_for >= ASKED_PATIENCE
        if (is_kept_out or len(run.requests) >= GIVE_UP_AFTER) and self._may_be_ban(run):
            return replace(decision, given_up=frozenset(run.sections))
        return decision

    def _end_pause(self, now: float, run: _Run | None) -> None:
        self._paused_until = self._asked_until
        if not self._is_score_enough():  # one refusal alone made this pause, or the site was left
            self._state = RateState.SPACED if self._gap else RateState.FREE
        elif run and not any(map(self._has_served, run.sections)):
            self._go_back_in_doubt()
        else:
            self._end_lap(now)

    def _end_lap(self, now: float) -> None:
        lap = self._lap
        measured = min(MARGIN * (now - lap.start) / lap.pages, self._longest) if lap else 0
        if lap and lap.measured_before:
            step = min(measured / lap.measured_before, LARGEST_STEP)
            self._growth = max(self._growth * step, 1)
            self._gap = measured
        else:
            self._gap = min(measured, LONGEST_FIRST_GAP)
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
        is_patience_over: bool = False,
    ) -> Decision:
        self._decision = Decision(
            state=self._state,
            gap=self._gap,
            paused_until=self._paused_until,
            asked_until=self._asked_until,
            refused_for=refused_for,
            is_patience_over=is_patience_over,
            refund=refund,
        )
        return self._decision


def section_of(url: str) -> str:
    """The first step of the URL's path, if anything follows that. The rest share the section ""."""
    target = url.partition("://")[2].partition("/")[2].partition("#")[0]
    path, _, query = target.partition("?")
    first_step, _, rest = path.partition("/")
    return first_step if rest or query else ""
