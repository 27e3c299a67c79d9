"""When a site that has a delay, a pause or a learned gap may get its next request."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Protocol
from weakref import WeakValueDictionary

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Timer, wake
from ..context import Context, Part
from .backoff import Backoff
from .last_turns import LAST_TURNS, LastTurn
from .names import pace_name

POLLS_PER_DELAY = 4  # while another spider or worker holds the turn
_UNUSED_OFFER = 1.0  # after so long, a turn that one backlog has not taken is offered to the next
_DELAYED = "%s has a Crawl-delay: its requests go one every %g s (see ROBOTS_MAX_CRAWL_DELAY)"


class PacedOrigin(Protocol):
    """What a pace needs of an origin."""

    name: str
    pace: Pace
    delay: float
    group: str
    backs_off: bool

    @property
    def waits_for_turns(self) -> bool: ...

    def review_backlogs(self) -> None: ...


class SharedTurns(Protocol):
    def wait_time(self, origin: PacedOrigin) -> float:
        """Seconds until this worker has the turn. Infinite means until `Pace.advance`."""

    def give_back(self, origin: PacedOrigin, free_in: float) -> None: ...


@dataclass(slots=True, eq=False)
class Turn:
    """The right to send one request, held from when it is let go until its answer begins. So
    nothing that happens to it on the way can bring it closer to the next one."""

    request: Request
    origin: PacedOrigin
    # Set if it is about to be sent: its slot's delay, which it has passed and so has to keep here.
    spacing: float | None = None
    granted: Deferred[None] = field(default_factory=Deferred)
    since: float = 0
    departed: float | None = None
    last: LastTurn | None = None  # set under a Crawl-delay

    @property
    def is_held(self) -> bool:
        return self.origin.pace.turn is self


class Paces(Part):
    """The paces of a crawl. One lives while an origin has it, or while its site is slowed."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.shared: SharedTurns | None = None
        self.order = count()
        self.name_of = partial(pace_name, by_domain=self._config.paces_by_domain)
        self._paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()

    def of(self, origin: str) -> Pace:
        if not (pace := self._paces.get(name := self.name_of(origin))):
            pace = self._paces[name] = Pace(self._context, name, self)
        return pace

    def pauses(self) -> dict[str, float]:
        left = {name: pace.backoff.pause_left for name, pace in self._paces.items()}
        return {name: seconds for name, seconds in left.items() if seconds}


class Pace(Part):
    def __init__(self, context: Context, name: str, paces: Paces) -> None:
        super().__init__(context)
        self._paces = paces
        self.name = name
        self.backoff = Backoff(context, name, lambda: self._advance_in(0))
        self.turn: Turn | None = None
        # Who waits: requests in the downloader go before origins with a backlog.
        self.waiters: list[tuple[bool, int, int, Turn]] = []
        self._backlogged: dict[PacedOrigin, None] = {}
        self._seen_at = self._departed = self._not_before = -math.inf
        self._wake_at = math.inf
        self._timer = Timer(self._clock, self.advance)

    @property
    def is_slowed(self) -> bool:
        """Whether refusals hold it back. Requests caught by a pause keep their slot's delay."""
        if not self.backoff.has_paused:
            return False
        return self.backoff.is_slowed or bool(self.waiters) or self._clock.now() < self._not_before

    def is_due(self, origin: PacedOrigin) -> bool:
        """Whether a backlog of the origin may send now. If not, it is reviewed when it may."""
        if not (wait := math.inf if self.waiters else self._wait_time(origin)):
            return True
        self._backlogged[origin] = None
        self._will_wait(origin)
        self._advance_in(wait)
        return False

    def take(self, turn: Turn, instead_of: Turn | None = None) -> bool:
        """Take the turn if it is free. A holder asks again before sending, in case of a pause."""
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
        """Queue for the turn. `turn.granted` fires when it comes."""
        rank = turn.spacing is None, -turn.request.priority, next(self._paces.order)
        heappush(self.waiters, (*rank, turn))
        self._will_wait(turn.origin)
        self.advance()

    def depart(self, turn: Turn) -> None:
        turn.departed = self._departed = self._clock.now()
        if not turn.last and not self.backoff.is_probing:
            self.release(turn)  # a gap need not wait for an answer

    def count(self, turn: Turn, is_timed: bool = False) -> None:
        """End a turn whose request the site may have seen. `is_timed`: this is the first byte."""
        now = self._clock.now()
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
        if self._clock.stopped:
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
        while self.waiters:
            turn = self.waiters[0][-1]
            if not turn.granted.called:  # or it was cancelled
                if wait := self._wait_time(turn.origin, in_downloader=True):
                    self._advance_in(wait)
                    break
                self._grant(turn)
                self._not_before = turn.since + (turn.spacing or 0)
                woken.append(turn)
            heappop(self.waiters)
        return woken

    def _advance_backlogged(self) -> list[PacedOrigin]:
        due = []
        for origin in () if self.turn else self._backlogged:
            is_paced = origin.waits_for_turns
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
        if (moment := self._clock.now() + seconds) < self._wake_at:
            self._wake_at = moment
            self._timer.set(seconds)

    def _wait_time(self, origin: PacedOrigin, *, in_downloader: bool = False) -> float:
        if self.turn:
            return math.inf
        now, due = self._clock.now(), self._not_before
        if origin.backs_off:
            paused_until = self.backoff.paused_until(in_downloader=in_downloader)
            due = max(due, paused_until, self._departed + self.backoff.gap)
        if delay := origin.delay:
            last = LAST_TURNS.of(self.name, origin.group, delay)
            due = max(due, last.seen_at + delay, self._seen_at + delay)
            if last.is_taken:
                due = max(due, now + delay / POLLS_PER_DELAY)
            elif due <= now and self._paces.shared:
                return self._paces.shared.wait_time(origin)
        return max(due - now, 0)

    def _grant(self, turn: Turn) -> None:
        self.turn, turn.since, origin = turn, self._clock.now(), turn.origin
        if origin.delay:
            turn.last = LAST_TURNS.of(self.name, origin.group, origin.delay)
            turn.last.is_taken = True

    def _clear_turn(self) -> None:
        if self.turn and self.turn.last:
            self.turn.last.is_taken = False
        self.turn = None

    def _will_wait(self, origin: PacedOrigin) -> None:
        if origin.delay:
            self._context.announce(_DELAYED, origin.name, origin.delay)
