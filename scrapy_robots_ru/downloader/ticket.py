"""A request in the downloader, and all that it has borrowed: its turn and its extra concurrency.

A `Ticket` goes through these stages, and is closed in whichever of them its request leaves:

    SCHEDULED  `Tickets.let_go`, as the scheduler hands the request to the engine
    JUDGED     `Tickets.of`, in our middleware. A request that bypasses the scheduler starts here
    ADMITTED   `Admission.admit`, when the rules allow it and it has its turn
    SENT       `Sending`, at the download handler

At a site that has a pace (see pacing/pace.py), the ticket asks for the turn in three places. To
ask again while holding the turn costs nothing, unless the site has been paused meanwhile.

1. In the scheduler. The engine takes several requests before any reaches a middleware, so without
   a turn here a whole backlog would leave at once, only to be sent back.
2. In our middleware. A media pipeline's request never saw the scheduler, and the rules that ask for
   a delay may only just have come. Waiting here, a request is judged again, and gets fresh cookies.
3. At the download handler. A pause may have begun while the request stood in its download slot, and
   nothing after this point can hold it back.

Between 1 and 3 the holder passes code that is not ours, and the whole site waits for it. So
`free_if_stuck` takes the turn away from a holder that is not getting on, which asks again at 3:

- A later middleware may keep it until another request to the site is done, such as one for a token.
  That one waits in the downloader for the turn, and neither could go on. STUCK_AFTER ends this.
- A later middleware may keep it for reasons of its own, or fetch it with its own browser. Only a
  backlog waits then, so there is no deadlock, and STUCK_BEFORE_BACKLOG_AFTER leaves it more time.
- It may be queued in its download slot behind a request that waits at 3. That is a certain
  deadlock, and needs no timer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto
from weakref import WeakSet

from scrapy import Request

from ..backlog.queue import QueuePosition
from ..backlog.returning import skip_filter_once
from ..base import metakeys
from ..base.clock import Timer
from ..base.events import LeftWaiting
from ..context import Context
from ..exceptions import CrawlClosing
from ..origins.origin import SLOW_AFTER, CachedRobotsTxt, File, Origin
from ..pacing.pace import Turn
from .concurrency import ExtraConcurrency
from .scraper_room import current_awaited_download

STUCK_AFTER = 1.0  # seconds, if a request in the downloader waits for the turn
STUCK_BEFORE_BACKLOG_AFTER = 30.0  # if none does

_UNKEPT = (
    "Robots rules: the crawl closes while requests that bypass the scheduler, such as a media "
    "pipeline's, wait for their site. They fail, and a resume does not bring them back."
)


class Stage(Enum):
    """How far a request has come."""

    SCHEDULED = auto()  # it has left the scheduler
    JUDGED = auto()  # it is in our middleware, which may still drop it
    ADMITTED = auto()  # it is in later middlewares, or in its slot
    SENT = auto()  # by a download handler, a browser or a middleware


class Ticket:
    """Follows one request through the downloader. `close` gives back all that it has borrowed."""

    def __init__(
        self, tickets: Tickets, request: Request, origin: Origin, position: QueuePosition | None
    ) -> None:
        self._tickets = tickets
        self._extra = 0
        self._awaited = None if position else current_awaited_download()
        self.request = request
        self.page = request  # or a stand-in for what a service fetches, or for the final URL
        self.origin = origin  # the one whose turn it takes
        self.position = position  # in the scheduler, if it came from there
        self.stage = Stage.SCHEDULED if position else Stage.JUDGED
        self.rules: CachedRobotsTxt | None = None  # those that let its page go
        self.turn: Turn | None = None
        self.is_waiting = False
        self.on_retry: Callable[[Request], None] | None = None  # set if it was refused
        origin.tickets += 1

    @property
    def is_admitted(self) -> bool:
        return self.stage is Stage.ADMITTED or self.stage is Stage.SENT

    def can_return_for(self, origin: Origin) -> bool:
        """Whether it can go back to the scheduler, to wait in that origin's backlog."""
        return bool(self.position) and origin is self.origin and self.stage is not Stage.SENT

    def waiting_for(self, origin: Origin, file: File) -> AbstractContextManager[None]:
        """Wait in the downloader for a file, with extra concurrency once that takes a second. A
        request that will then go back to the scheduler needs none."""
        if self.can_return_for(origin) and not file.content:
            return self._waiting(origin, math.inf)
        return self._waiting(origin, SLOW_AFTER - file.loading_for(self._tickets.clock.now()))

    @contextmanager
    def _waiting(self, origin: Origin, counts_for: float = 0) -> Iterator[None]:
        """Wait in place. After `counts_for` seconds, another request may run beside it."""
        timer = Timer(self._tickets.clock, lambda: self._set_extra(1))
        if counts_for <= 0:
            self._set_extra(1)
        else:
            timer.set(counts_for)
        self.is_waiting = True
        origin.held += 1
        try:
            yield
        finally:
            timer.cancel()
            self._set_extra(0)
            self.is_waiting = False
            origin.held -= 1
            if not origin.held:
                origin.review_backlogs()

    def take_turn(self) -> bool:
        """Take the turn if it is free and due. True if the request has it now, or needs none."""
        if not self.origin.is_paced:
            self.release_turn()
            return True
        before = self.turn
        self.turn = Turn(self.request, self.origin)
        return self.origin.pace.take(self.turn, before)

    async def wait_for_turn(self, spacing: float | None = None) -> None:
        """Wait in the downloader for the turn. Past its slot, `spacing` is that slot's delay."""
        turn = Turn(self.request, self.origin, spacing)
        self.turn = turn
        with self._waiting(self.origin):
            self.origin.pace.enqueue(turn)
            self._tickets.free_if_stuck(self.origin.pace.turn)
            await self._tickets.clock.wait(turn.granted)

    def count_turn(self, *, is_timed: bool = False) -> None:
        """End its turn, since the site may have seen it. `is_timed`: this is the first byte."""
        if self.turn:
            self.origin.pace.count(self.turn, is_timed=is_timed)

    def release_turn(self) -> None:
        """End its turn unused."""
        if self.turn:
            self.origin.pace.release(self.turn)

    def close(self) -> None:
        """Give everything back."""
        del self._tickets.by_request[self.request]
        self.origin.tickets -= 1
        if self.turn or self._extra:
            self._set_extra(0)
            self.release_turn()

    def _set_extra(self, extra: int) -> None:
        if extra != self._extra:
            self._tickets.extra.add(held=extra - self._extra)
            if self._awaited:
                self._tickets.extra.scraper_room.hold(self._awaited, extra - self._extra)
            self._extra = extra


class Tickets:
    """Issues the tickets of a crawl, and closes each as its request leaves the downloader."""

    def __init__(self, context: Context, extra: ExtraConcurrency) -> None:
        self._context = context
        self._engine = context.engine
        self.clock = context.clock
        self.extra = extra
        self.by_request: dict[Request, Ticket] = {}
        self._coming_back: WeakSet[Request] = WeakSet()  # to the scheduler
        self._returned: WeakSet[Request] = WeakSet()
        self._unkept: WeakSet[Request] = WeakSet()
        self.get = self.by_request.get

    def let_go(
        self, request: Request, origin: Origin, position: QueuePosition, *, takes_turn: bool
    ) -> Request:
        """Issue the ticket of a request that leaves the scheduler, and return the request."""
        if request in self.by_request:  # a spider may yield one object twice
            request = request.copy()
        ticket = Ticket(self, request, origin, position)
        self.by_request[request] = ticket
        if takes_turn:
            ticket.take_turn()
        return request

    def reschedule(self, request: Request, *, is_final: bool = True) -> Request:
        """Make a copy that goes back to the scheduler. It `is_final` as the crawl closes.

        A closing engine takes no more from the scheduler. So if a final copy is here again, it
        belongs to a caller of `download_async`, which cannot be kept for resume, and must fail.
        """
        if request in self._returned:
            self._note_unkept(request)
            raise CrawlClosing
        ticket = self.by_request.get(request)
        position = ticket.position if ticket else None
        copy = position.storable_copy(request) if position else request.copy()
        skip_filter_once(copy)
        self._coming_back.add(copy)
        if is_final:
            self._returned.add(copy)
        elif position:
            position.queue.returning[copy] = position.order
        return copy

    def _note_unkept(self, request: Request) -> None:
        if metakeys.FETCH_ID in request.meta or request in self._unkept:
            return
        self._unkept.add(request)  # `Gate.recover` meets it once more
        self._context.stats.inc_value("robotstxt/left_waiting")
        self._context.events.publish(LeftWaiting(request))
        if self._context.is_first(_UNKEPT):
            self._context.log.warning(_UNKEPT)

    def is_coming_back(self, request: Request) -> bool:
        """Whether `reschedule` has just made this request. True once: a spider may yield it too."""
        if request not in self._coming_back:
            return False
        self._coming_back.remove(request)
        return True

    def of(self, request: Request, origin: Origin) -> Ticket:
        """The request's ticket in our middleware: the scheduler's, or else a new one."""
        ticket = self.by_request.get(request)
        if ticket and ticket.stage is Stage.SCHEDULED:
            ticket.stage = Stage.JUDGED
            if ticket.origin is not origin:  # an earlier middleware has changed its Host header
                ticket.close()
                ticket = None
        if not ticket:
            ticket = Ticket(self, request, origin, None)
            self.by_request[request] = ticket
        return ticket

    def left(self, result: object, request: Request) -> object:
        """Close the ticket of a request that leaves the downloader with this result."""
        ticket = self.by_request.get(request)
        if ticket:
            ticket.close()
        if metakeys.FETCH_ID in request.meta:
            self.extra.end_fetch(request.meta[metakeys.FETCH_ID])
        return result

    def holds_fetch(self, fetch_id: int) -> bool:
        """Whether one of our own fetches waits for a turn or for robots.txt."""
        waiting = (each.request for each in self.by_request.values() if each.is_waiting)
        return any(request.meta.get(metakeys.FETCH_ID) == fetch_id for request in waiting)

    def free_the_stuck(self) -> None:
        """Take back the tickets and turns of requests that are not getting on."""
        for ticket in list(self.by_request.values()):
            if ticket.stage is Stage.SCHEDULED and ticket.request not in self._engine.requests:
                ticket.close()  # a subclass of the scheduler has kept it or dropped it
            else:
                self.free_if_stuck(ticket.turn)

    def free_if_stuck(self, turn: Turn | None) -> None:
        """Take the turn from a request that is held up. It will ask again before it is sent."""
        if not turn or not turn.is_held or turn.departed is not None:
            return
        pace = turn.origin.pace
        waiter = pace.next_waiter
        stuck_at = turn.since + (STUCK_AFTER if waiter else STUCK_BEFORE_BACKLOG_AFTER)
        if self._engine.is_in_slot(turn.request) or self.by_request[turn.request].is_waiting:
            # Avoid a deadlock: the holder, or the robots.txt that it waits for, may be queued in
            # its slot behind the request that waits for the turn.
            if turn.spacing is None and waiter and waiter.spacing is not None:
                pace.release(turn)
        elif self.clock.now() >= stuck_at:
            pace.count(turn)  # the middleware may be fetching it

    def close(self) -> None:
        """End every turn, so that other spiders of the process do not wait for this one."""
        for ticket in list(self.by_request.values()):
            ticket.count_turn()
