"""When a site that has a delay, a pause or a learned gap may get its next request."""

from __future__ import annotations

import math
from heapq import heappop, heappush
from itertools import count
from typing import Protocol
from weakref import WeakValueDictionary

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Clock, Timer, wake
from ..base.config import Config
from ..base.events import Delayed, Events, Paused, Slowed
from .last_turns import LAST_TURNS, LastTurn
from .names import pace_name
from .origin import Origin, State
from .outage import LONGEST_WAIT
from .outcome import Failed
from .rate import Answer, Rate
from .targets import ServedPage

# For so long a site may refuse everything: if it has never served a page, if it has, and if it
# also says when to come back.
PATIENCE = 100.0, 1800.0, 7200.0
CONTROL_PAUSE = 0.2  # a control follows a refusal closely, or a real limit would let it through
MANY_TIMES, NOTICEABLE = 3, 15.0  # a slowdown that is worth a warning, and its least seconds
FORGET_AFTER = 600.0  # in which a slowed site is not asked
POLLS_PER_DELAY = 4  # while another spider or worker holds the turn
_UNUSED_OFFER = 1.0  # after so long, a turn that one backlog has not taken is offered to the next


class SharedTurns(Protocol):
    def wait_time(self, origin: Origin) -> float:
        """0 if this worker has the turn. Infinite means until it calls `Pace.advance`."""

    def give_back(self, origin: Origin, free_in: float) -> None: ...


class Turn:
    """One request holds it, from the moment it is let go until its answer begins. So nothing
    that happens to it on the way can bring it closer to the next one."""

    __slots__ = ("departed", "granted", "last", "origin", "request", "since", "spacing")

    def __init__(self, request: Request, origin: Origin, spacing: float | None = None) -> None:
        """`spacing` is set for a request that is about to be sent. It is its slot's delay, which
        it has already passed and so has to keep here."""
        self.request = request
        self.origin = origin
        self.spacing = spacing
        self.granted: Deferred[None] = Deferred()
        self.since = 0.0
        self.departed: float | None = None
        self.last: LastTurn | None = None  # set under a Crawl-delay

    @property
    def is_held(self) -> bool:
        return self.origin.pace.turn is self


class Paces:
    """A pace lives while an origin has it, or while its site is slowed."""

    def __init__(self, config: Config, clock: Clock, events: Events) -> None:
        self.config = config
        self.clock = clock
        self.events = events
        self.shared: SharedTurns | None = None
        self.order = count()
        self._paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()

    def name_of(self, origin: str) -> str:
        return pace_name(origin, self.config.paces_by_domain)

    def of(self, origin: str) -> Pace:
        if not (pace := self._paces.get(name := self.name_of(origin))):
            pace = self._paces[name] = Pace(name, self)
        return pace

    def pauses(self) -> dict[str, float]:
        return {name: left for name, pace in self._paces.items() if (left := pace.pause_left)}


class Pace:
    __slots__ = (
        *("__weakref__", "_backlogged", "_departed", "_forgetting", "_not_before", "_paces"),
        *("_seen_at", "_timer", "_wake_at", "name", "rate", "turn", "waiters"),
        *("_answers", "_first_departed", "_free_gap", "_pages", "is_controlling", "served_page"),
    )

    def __init__(self, name: str, paces: Paces) -> None:
        self._paces = paces
        self.name = name
        self.rate = Rate()
        self.served_page: ServedPage | None = None  # the last one, for a control
        self.is_controlling = False
        self._pages = self._answers = 0
        self._first_departed = math.inf
        self._free_gap = math.inf  # between answers, before the first pause
        self.turn: Turn | None = None
        # Who waits: requests in the downloader go before origins with a backlog.
        self.waiters: list[tuple[bool, int, int, Turn]] = []
        self._backlogged: dict[Origin, None] = {}
        self._seen_at = self._departed = self._not_before = -math.inf
        self._wake_at = math.inf
        self._timer = Timer(paces.clock, self.advance)
        self._forgetting = Timer(paces.clock, self._speed_up)

    # Turns.

    def is_due(self, origin: Origin) -> bool:
        """For a backlog. If not, the origin's backlogs are reviewed when it is."""
        if not (wait := math.inf if self.waiters else self._wait_time(origin)):
            return True
        self._backlogged[origin] = None
        self._will_wait(origin)
        self._advance_in(wait)
        return False

    def take(self, turn: Turn, instead_of: Turn | None = None) -> bool:
        """If it is free. A holder asks again before it is sent: a pause may have begun."""
        is_holder = instead_of is not None and instead_of.is_held
        if is_holder:
            self._clear_turn()
        if (self.waiters and not is_holder) or self._wait_time(turn.origin):
            if is_holder:
                self._advance_in(0)
            return False
        self._grant(turn)
        return True

    def enqueue(self, turn: Turn) -> None:
        """`turn.granted` fires early, with no turn, if the site turns out unreachable. For a
        request that is about to be sent it never does."""
        rank = turn.spacing is None, -turn.request.priority, next(self._paces.order)
        heappush(self.waiters, (*rank, turn))
        self._will_wait(turn.origin)
        self.advance()

    def depart(self, turn: Turn) -> None:
        turn.departed = self._departed = self._paces.clock.now()
        if not turn.last and self.rate.paused_since is None:  # a gap need not wait for an answer
            self.release(turn)

    def count(self, turn: Turn, is_timed: bool = False) -> None:
        """The site has seen the request, or may have. `is_timed`: this is the first byte."""
        now = self._paces.clock.now()
        if turn.is_held and turn.departed is None:  # a middleware has fetched it
            self._departed = now
        if turn.is_held and (last := turn.last):
            last.seen(now, turn.departed if is_timed else None)
            self._seen_at = max(self._seen_at, last.seen_at)
            if self._paces.shared:
                self._paces.shared.give_back(turn.origin, last.seen_at + turn.origin.delay - now)
        self.release(turn)

    def release(self, turn: Turn) -> None:
        if turn.is_held:
            self._clear_turn()
            self.advance()

    def advance(self) -> None:
        """Give the turn to whoever is next, or set the timer for that."""
        self._wake_at = math.inf
        self._timer.cancel()
        if self._paces.clock.stopped:
            return
        woken = self._advance_waiters()
        due = [] if self.waiters else self._advance_backlogged()
        # Last: without asyncio, a woken request runs at once and calls us again.
        for origin in due:
            origin.review_backlogs()
        for turn in woken:
            wake(turn.granted)

    def _advance_waiters(self) -> list[Turn]:
        woken = []
        if self.refusal():
            woken = [t for is_early, _, _, t in self.waiters if is_early and t.origin.backs_off]
            self.waiters = sorted(each for each in self.waiters if each[-1] not in woken)
        while self.waiters:
            turn = self.waiters[0][-1]
            if not turn.granted.called:  # or it was cancelled
                if wait := self._wait_time(turn.origin):
                    self._advance_in(wait)
                    break
                self._grant(turn)
                self._not_before = turn.since + (turn.spacing or 0)
                woken.append(turn)
            heappop(self.waiters)
        return woken

    def _advance_backlogged(self) -> list[Origin]:
        due = []
        for origin in () if self.turn else self._backlogged:
            is_paced = origin.state is State.PACED
            if is_paced and (wait := self._wait_time(origin)):
                self._advance_in(wait)
                continue
            due.append(origin)
            if is_paced:  # it is going to take the turn
                self._advance_in(_UNUSED_OFFER if len(self._backlogged) > len(due) else math.inf)
                break
        for origin in due:
            del self._backlogged[origin]
        return due

    def _advance_in(self, seconds: float) -> None:
        if (moment := self._paces.clock.now() + seconds) < self._wake_at:
            self._wake_at = moment
            self._timer.set(seconds)

    def _wait_time(self, origin: Origin) -> float:
        if self.turn:
            return math.inf
        now, due = self._paces.clock.now(), self._not_before
        if origin.backs_off:
            due = max(due, self.rate.paused_until, self._departed + self.rate.gap)
        if delay := origin.delay:
            last = LAST_TURNS.of(self.name, origin.group, delay)
            due = max(due, last.seen_at + delay, self._seen_at + delay)
            if last.is_taken:
                due = max(due, now + delay / POLLS_PER_DELAY)
            elif due <= now and self._paces.shared:
                return self._paces.shared.wait_time(origin)
        return max(due - now, 0)

    def _grant(self, turn: Turn) -> None:
        self.turn, turn.since, origin = turn, self._paces.clock.now(), turn.origin
        if origin.delay:
            turn.last = LAST_TURNS.of(self.name, origin.group, origin.delay)
            turn.last.is_taken = True

    def _clear_turn(self) -> None:
        if self.turn and self.turn.last:
            self.turn.last.is_taken = False
        self.turn = None

    def _will_wait(self, origin: Origin) -> None:
        if origin.delay:
            self._paces.events.publish(Delayed(origin.name, origin.delay))

    # Refusals.

    @property
    def pause_left(self) -> float:
        return max(self.rate.paused_until - self._paces.clock.now(), 0)

    @property
    def is_slowed(self) -> bool:
        """By refusals. Requests that a pause caught past their slot keep its delay afterwards."""
        if self.rate.is_slowed or not self.rate.last_refusal:
            return self.rate.is_slowed
        return bool(self.waiters) or self._paces.clock.now() < self._not_before

    @property
    def refuses_all(self) -> bool:
        """Whether the site is being tried after a pause, and is known to serve at other times."""
        return self.rate.refused_for > 0 and bool(self._pages or self.rate.evidence.is_site_wide)

    def refusal(self, in_backlog: bool = False) -> Failed | None:
        """Set while a site that has refused everything for too long is paused."""
        rate, last = self.rate, self.rate.last_refusal
        if not (last and rate.evidence.is_site_wide and self.pause_left):
            return None
        wait = self._paces.config.unreachable_wait if in_backlog else 0
        patience = PATIENCE[self._pages and 1 + bool(last.retry_after)]
        if rate.refused_for < max(LONGEST_WAIT if wait is None else wait, patience):
            return None
        minutes = round(rate.refused_for / 60)
        return Failed(f"HTTP {last.status} to every page for {minutes} minutes", True)

    def served(self, origin: Origin, departed: float) -> None:
        rate, was_slowed, had_gap = self.rate, self.rate.is_slowed, self.rate.gap
        rate.served(departed, self._paces.config.max_crawl_delay)
        self._pages += 1
        self._count_answer(departed)
        if not was_slowed:
            return
        self._forgetting.set(self.pause_left + rate.gap + FORGET_AFTER)
        self._advance_in(0)
        taken = departed - self._first_departed
        is_costly = taken > max(MANY_TIMES * self._pages * self._free_gap, NOTICEABLE)
        if is_costly or (rate.gap and not had_gap):
            self._paces.events.publish(
                Slowed(origin.name, self.name, taken / self._pages, is_costly)
            )

    def refused(self, origin: Origin, answer: Answer) -> bool:
        """Pause the site if the refusal calls for it. True if a control is to be sent now."""
        rate, paces, now = self.rate, self._paces, self._paces.clock.now()
        self._count_answer(answer.departed)
        is_new, before = not rate.is_of_last_burst(answer), rate.refused_for
        seconds = min(rate.refused(answer, now), paces.config.max_crawl_delay)
        is_due = rate.evidence.wants_control(max(rate.refused_for - before, 0), rate.refused_for)
        if wants_control := is_due and is_new and not self.is_controlling:
            self.is_controlling = True
            seconds = seconds if answer.retry_after else min(seconds, CONTROL_PAUSE)
        if self.pause(seconds, is_told=bool(answer.retry_after)):
            asked = answer.retry_after
            paces.events.publish(Paused(origin.name, seconds, answer.status, is_new, asked))
        return wants_control

    def controlled(self, is_refused: bool) -> None:
        """Take the result of a control. One that was served shows that slowing cannot help."""
        self.rate.evidence.controlled(is_refused)
        if not is_refused and not self.pause_left:
            self._speed_up()

    def pause(self, seconds: float, is_told: bool = True) -> bool:
        """Pause the site, unless it is paused for longer. Other workers and runs call this too."""
        seconds, now = min(seconds, self._paces.config.max_crawl_delay), self._paces.clock.now()
        if seconds <= self.pause_left:
            return False
        if self._answers and self._free_gap == math.inf:
            self._free_gap = (now - self._first_departed) / self._answers
        self.rate.pause(seconds, now, is_told)
        self._forgetting.set(seconds + FORGET_AFTER)
        self._advance_in(0)
        return True

    def _count_answer(self, departed: float) -> None:
        self._answers += 1
        self._first_departed = min(self._first_departed, departed)

    def _speed_up(self) -> None:
        self.rate.speed_up()
        self.advance()
