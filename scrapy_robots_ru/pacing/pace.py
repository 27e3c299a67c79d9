"""When a site that has a delay, a pause or a learned gap may get its next request.

Such a site has one *turn*: the right to send the next request. Its `Pace` gives the turn to one
request at a time, and only when the site is due. A `Turn` goes through these states:

    WAITING -> HELD -> DEPARTED -> ENDED
       |        |                    ^
       +--------+--------------------+

    WAITING   `enqueue`: a request that cannot go back to the scheduler waits in the downloader.
              Requests in a backlog have no Turn yet; `is_due` has the backlog woken instead.
    HELD      `take` grants it if it is free and due, and `advance` to the first that waits. The
              request is then on its way through the middlewares and Scrapy's download slot.
    DEPARTED  `depart`: the download handler has the request.
    ENDED     `count`, if the site may have seen the request: the delay then starts anew.
              `release`, if it has not, as when the request was dropped or came from HTTPCACHE.

Under a Crawl-delay, the turn ends with the first byte of the answer, since only then is it certain
that the site has seen the request. In a pause it ends with the whole answer, which decides whether
the pause goes on. A learned gap needs neither, so its turn ends at departure.

The request's `Ticket` makes nearly all these moves, and downloader/ticket.py says where. The pace
itself only has a timer, which calls `advance` when the site is next due.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Timer, wake
from ..context import Context
from .backoff import Backoff
from .last_turns import LAST_TURNS, LastTurn
from .names import pace_name
from .refunds import was_refused

POLLS_PER_DELAY = 4  # while another spider or worker holds the turn
_UNUSED_OFFER = 1.0  # after so long, a turn that one backlog has not taken is offered to the next
_GIVES_WAY_FOR = 60.0  # outside a pause; no longer, since a callback or an item waits for it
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

    @property
    def has_backlog(self) -> bool: ...

    def review_backlogs(self) -> None: ...


class SharedTurns(Protocol):
    """The turns of a site that several workers crawl."""

    def wait_time(self, origin: PacedOrigin) -> float:
        """Seconds until this worker has the turn. Infinite means until `Pace.advance`."""

    def give_back(self, origin: PacedOrigin, free_in: float) -> None:
        """Let another worker have the turn in so many seconds."""


@dataclass(slots=True, eq=False)
class Turn:
    """The right to send one request. It is held all the way to the site, so that no delay on the
    way can bring the request closer to the next one."""

    request: Request
    origin: PacedOrigin
    # Set if the request waits behind its download slot: the slot's delay, which we must now keep.
    spacing: float | None = None
    granted: Deferred[None] = field(default_factory=Deferred)
    since: float = 0
    departed: float | None = None
    last: LastTurn | None = None  # set under a Crawl-delay

    @property
    def is_held(self) -> bool:
        return self.origin.pace.turn is self


class _Waiter(NamedTuple):
    """A request that waits in the downloader for the turn. The one that sorts first gets it."""

    is_early: bool  # it has yet to pass its download slot, and so holds no place there
    was_refused: bool
    rank: int  # the negative of its priority
    order: int
    since: float
    turn: Turn


class Paces:
    """The paces of a crawl. One lives while an origin has it, or while its site is slowed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()
        self.shared: SharedTurns | None = None
        self.is_resumed = False  # an earlier run of this job has crawled
        self.order = count()
        self.name_of = partial(pace_name, by_domain=context.config.paces_by_domain)

    def of(self, origin: str) -> Pace:
        name = self.name_of(origin)
        pace = self._paces.get(name)
        if not pace:
            pace = Pace(self._context, name, self)
            self._paces[name] = pace
        return pace

    def pauses(self) -> dict[str, float]:
        """The seconds that are left, for each site that is paused."""
        left = {name: pace.backoff.pause_left for name, pace in self._paces.items()}
        return {name: seconds for name, seconds in left.items() if seconds}


class Pace:
    """Gives a site's turn to one request at a time, when its delay, pause and gap have passed.

    Requests that wait in the downloader go before origins with a backlog. But one that was refused
    goes last, as its retry would in the scheduler. It may be a dead page, which would keep the site
    paused, or its path may have a limit of its own, which would use up its tries at once.
    """

    def __init__(self, context: Context, name: str, paces: Paces) -> None:
        self._context = context
        self._clock = context.clock
        self._paces = paces
        self.name = name
        self.backoff = Backoff(
            context, name, lambda: self._advance_in(0), is_resumed=paces.is_resumed
        )
        self.turn: Turn | None = None
        self._waiters: list[_Waiter] = []  # a heap
        self._backlogged: dict[PacedOrigin, None] = {}
        self._seen_at = -math.inf  # when the site last saw a request, under a Crawl-delay
        self._departed = -math.inf
        self._not_before = -math.inf  # keeps DOWNLOAD_DELAY for requests past their slot
        self._wake_at = math.inf
        self._timer = Timer(self._clock, self.advance)

    @property
    def next_waiter(self) -> Turn | None:
        """The request in the downloader that is going to get the turn next."""
        return self._waiters[0].turn if self._waiters else None

    @property
    def is_slowed(self) -> bool:
        """Whether refusals hold the site back, or requests that a pause has caught still wait."""
        if not self.backoff.has_paused:
            return False
        return self.backoff.is_slowed or bool(self._waiters) or self._clock.now() < self._not_before

    def is_due(self, origin: PacedOrigin) -> bool:
        """Whether a backlog of the origin may send now. If not, it is reviewed when it may."""
        wait = math.inf if self._waiters_go_first() else self._wait_time(origin)
        if not wait:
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
        if (self._waiters_go_first() and not is_holder) or self._wait_time(turn.origin):
            if is_holder:
                self._advance_in(0)
            return False
        self._grant(turn)
        return True

    def enqueue(self, turn: Turn) -> None:
        """Queue for the turn. `turn.granted` fires when it comes."""
        waiter = _Waiter(
            is_early=turn.spacing is None,
            was_refused=turn.spacing is None and was_refused(turn.request),
            rank=-turn.request.priority,
            order=next(self._paces.order),
            since=self._clock.now(),
            turn=turn,
        )
        heappush(self._waiters, waiter)
        self._will_wait(turn.origin)
        self.advance()

    def depart(self, turn: Turn) -> None:
        """Note that the holder is being sent."""
        self._departed = self._clock.now()
        turn.departed = self._departed
        if not turn.last and not self.backoff.is_probing:
            self.release(turn)  # a gap need not wait for an answer

    def count(self, turn: Turn, *, is_timed: bool = False) -> None:
        """End a turn whose request the site may have seen. `is_timed`: this is the first byte."""
        now = self._clock.now()
        if turn.is_held and turn.departed is None:  # a middleware has fetched it
            self._departed = now
        last = turn.last
        if turn.is_held and last:
            last.seen(now, turn.departed if is_timed else None)
            self._seen_at = max(self._seen_at, last.seen_at)
            if self._paces.shared:
                self._paces.shared.give_back(turn.origin, last.seen_at + turn.origin.delay - now)
        self.release(turn)

    def release(self, turn: Turn) -> None:
        """End a turn without counting it against the delay."""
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
        due = [] if self._waiters_go_first() else self._advance_backlogged()
        # Last: without asyncio, a woken request runs at once and calls us again.
        for origin in due:
            origin.review_backlogs()
        for turn in woken:
            wake(turn.granted)

    def _waiters_go_first(self) -> bool:
        """Whether a request in the downloader gets the next turn, rather than a backlog."""
        return bool(self._waiters) and not self._gives_way(self._waiters[0])

    def _gives_way(self, waiter: _Waiter) -> bool:
        """Whether the waiter takes a turn only after its origin's backlog has let it pass."""
        if not waiter.was_refused or self.backoff.is_unreachable:
            return False
        is_fresh = self._clock.now() < waiter.since + _GIVES_WAY_FOR
        return waiter.turn.origin.has_backlog and (is_fresh or self.backoff.is_probing)

    def _advance_waiters(self) -> list[Turn]:
        """Grant the turn to the first waiter if it is due, and return those to wake."""
        woken = []
        while self._waiters:
            turn = self._waiters[0].turn
            if not turn.granted.called:  # or it was cancelled
                late_by = _UNUSED_OFFER if self._gives_way(self._waiters[0]) else 0
                wait = self._wait_time(turn.origin, in_downloader=True, late_by=late_by)
                if wait:
                    self._advance_in(wait)
                    break
                self._grant(turn)
                self._not_before = turn.since + (turn.spacing or 0)
                woken.append(turn)
            heappop(self._waiters)
        return woken

    def _advance_backlogged(self) -> list[PacedOrigin]:
        """The origins whose backlogs may send now. One at most of them needs the turn."""
        if self.turn:
            return []
        due = []
        for origin in self._backlogged:
            is_paced = origin.waits_for_turns
            wait = self._wait_time(origin) if is_paced else 0
            if wait:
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
        moment = self._clock.now() + seconds
        if moment < self._wake_at:
            self._wake_at = moment
            self._timer.set(seconds)

    def _wait_time(
        self, origin: PacedOrigin, *, in_downloader: bool = False, late_by: float = 0
    ) -> float:
        """Seconds until a request of the origin may have the turn, if it is `late_by` so many."""
        if self.turn:
            return math.inf
        now = self._clock.now()
        due = self._not_before
        if origin.backs_off:
            paused_until = self.backoff.paused_until(in_downloader=in_downloader)
            due = max(due, paused_until, self._departed + self.backoff.gap)
        delay = origin.delay
        if delay:
            last = LAST_TURNS.of(self.name, origin.group, delay)
            due = max(due, last.seen_at + delay, self._seen_at + delay)
            if last.is_taken:
                due = max(due, now + delay / POLLS_PER_DELAY)
            elif due + late_by <= now and self._paces.shared:
                return self._paces.shared.wait_time(origin)
        return max(due + late_by - now, 0)

    def _grant(self, turn: Turn) -> None:
        self.turn = turn
        turn.since = self._clock.now()
        origin = turn.origin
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
