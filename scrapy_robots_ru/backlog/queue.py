"""The user's queue, with a backlog beside it for each origin that must wait.

All other requests stay in the user's queue, and leave it in its own order.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from scrapy import Request

from ..compat.patches import wake
from ..compat.queues import head_priority
from ..context import Context, Part
from ..fetching.loader import Loader
from ..origins.cache import Origins
from ..origins.origin import WAITING, Origin, State
from ..origins.verdict import Judge
from .storage import Key, Storage, UsersQueue

MOVED_AT_A_TIME = 16  # from the user's queue to backlogs; then the event loop has a turn
MAX_PLACES = 5000  # in memory, for one queue
_LONGEST_NAME = 200  # it becomes a file name


class Place(NamedTuple):
    """Where a request stood when it left the scheduler."""

    queue: BacklogQueue
    order: int
    meta: dict[str, Any] | None  # as it was read from disk or Redis

    def storable_copy(self, request: Request) -> Request:
        """A copy, with its stored meta if a middleware has added something that pickle refuses."""
        try:
            if self.meta is not None:
                pickle.dumps(request.meta)
        except Exception:
            return request.replace(meta=self.meta)
        return request.copy()


LetGo = Callable[[Request, Origin, Place, bool], Request]


class Backlog:
    """One origin's waiting requests."""

    def __init__(self, queue: BacklogQueue, key: Key, origin: Origin) -> None:
        self._queue = queue
        self.key = key
        self.origin = origin
        # Requests that have left the user's queue once, in a heap: a stack would reverse them.
        self.returned: list[tuple[int, int, Request]] = []
        self.rank: int | None = None  # set while it is ready; the lowest goes first
        self.is_abandoned = False

    def __len__(self) -> int:
        return self._queue.storage.sizes.get(self.key, 0) + len(self.returned)

    @property
    def priority(self) -> int:
        stored = self._queue.storage.priority(self.key)
        heads = [stored, -self.returned[0][0] if self.returned else None]
        return max((each for each in heads if each is not None), default=0)

    def review(self) -> None:
        if self._queue.review(self):
            self._queue.wake()


class BacklogQueue(Part):
    def __init__(
        self,
        context: Context,
        origins: Origins,
        judge: Judge,
        loader: Loader,
        let_go: LetGo,
        own: UsersQueue,
        storage: Storage,
        by_priority: bool,
    ) -> None:
        """`by_priority`: priorities hold between origins too."""
        super().__init__(context)
        self._own = own
        self._by_priority = by_priority
        self._origins = origins
        self._judge = judge
        self._loader = loader
        self._let_go = let_go
        self.ready: dict[int, OrderedDict[Backlog, None]] = {}
        self._order = count()
        self._places = 0
        self._last_origins_tickets = 0  # as the last request left the user's queue
        self._own_went_last = False
        self.wake = partial(wake, self._engine)
        self.storage = storage
        self.backlogs: dict[Key, Backlog] = {}
        self.returning: WeakKeyDictionary[Request, int] = WeakKeyDictionary()
        self.size = 0  # of the backlogs together
        self.takes_from_own = True
        self.sync()

    def sync(self) -> None:
        """Take up what the storage holds: after a resume, or as other workers change it."""
        new = [self._backlog(key) for key in self.storage.sizes if key not in self.backlogs]
        self.size = sum(map(len, self.backlogs.values()))
        for backlog in new + [each for each in self.backlogs.values() if not each]:
            self.review(backlog)

    def push(self, request: Request) -> None:
        if isinstance(origin := self._origins.if_known(request), Origin):
            if self.returning and request in self.returning:
                return self._park(origin, request, self.returning.pop(request))
            if origin.state in WAITING and self._must_wait(origin, request):
                return self._park(origin, request)
        self._own.push(request)
        if origin and not self.storage.is_shared:
            self._origins.count_queued(origin)
        return None

    def pop(self) -> Request | None:
        for _ in range(MOVED_AT_A_TIME):
            backlog = self._next_ready() if self.ready else None
            if backlog is None or self._is_turn_of_own(backlog):
                request = self._own.pop() if self.takes_from_own else None
                if request is not None:
                    if request := self._passed(request):
                        return request
                    continue
                if backlog is None:
                    return None
            if request := self._take(backlog):
                return request
        self.wake()
        return None if (backlog := self._next_ready()) is None else self._take(backlog)

    def abandon(self) -> None:
        """Let all that waits now go, to fail in the middleware."""
        for backlog in list(self.backlogs.values()):
            backlog.is_abandoned = True
            backlog.review()

    def take_returned(self) -> Iterator[tuple[Key, Request]]:
        """Give up the returned requests, the last first, so that a stack keeps their order."""
        for backlog in self.backlogs.values():
            returned, backlog.returned = sorted(backlog.returned, reverse=True), []
            yield from ((backlog.key, request) for _, _, request in returned)

    def review(self, backlog: Backlog) -> bool:
        """Put it among the ready or take it out, and forget it if it is empty."""
        rank = None
        if not backlog:
            del self.backlogs[backlog.key]
            backlog.origin.backlogs = [b for b in backlog.origin.backlogs if b is not backlog]
        elif backlog.is_abandoned or self._may_go(backlog.origin):
            rank = -backlog.priority if self._by_priority else 0
        if rank != backlog.rank:
            if backlog.rank is not None:
                del self.ready[backlog.rank][backlog]
                if not self.ready[backlog.rank]:
                    del self.ready[backlog.rank]
            if rank is not None:
                self.ready.setdefault(rank, OrderedDict())[backlog] = None
            backlog.rank = rank
        return rank is not None

    def _must_wait(self, origin: Origin, request: Request) -> bool:
        if origin.state is not State.PACED and self._engine.has_earlier_middleware:
            return False  # that middleware may exempt it; if not, ours sends it back
        return len(origin.name) <= _LONGEST_NAME and not self._judge.takes_no_turn(request, origin)

    def _may_go(self, origin: Origin) -> bool:
        """Whether the origin can send now. If not, its backlogs are reviewed when it can."""
        if (state := origin.state) in (State.DOWN, State.LOADING):
            self._loader.keep_trying(origin)
            return False
        if origin.held and state is not State.GIVEN_UP:  # those are first
            return False
        return state is not State.PACED or origin.pace.is_due(origin)

    def _passed(self, request: Request) -> Request | None:
        """Let a request from the user's queue go, or move it to its backlog."""
        if not (origin := self._origins.to_wait_for(request)):
            return request
        origin.queued = max(origin.queued - 1, 0)  # those of a resumed job were not counted
        if origin.state in WAITING and self._must_wait(origin, request):
            is_in_order = request.meta.get("is_start_request")  # Scrapy keeps those FIFO
            self._park(origin, request, None if is_in_order else next(self._order))
            return None
        self._last_origins_tickets, self._own_went_last = origin.tickets, True
        return self._let_go(request, origin, self._place(request, next(self._order)), False)

    def _place(self, request: Request, order: int) -> Place:
        return Place(self, order, dict(request.meta) if self.storage.is_durable else None)

    def _park(self, origin: Origin, request: Request, order: int | None = None) -> None:
        key = Key(origin.name)
        if order is not None and self.storage.keeps_places and self._places < MAX_PLACES:
            heappush((backlog := self._backlog(key)).returned, (-request.priority, order, request))
            self._places += 1
        else:
            self.storage.push(key, request)
            backlog = self._backlog(key)
        self.size += 1
        if origin.robots.outage:
            origin.robots.outage.note_page(request)
        if len(backlog) == 1 or backlog.rank is not None:
            self.review(backlog)

    def _backlog(self, key: Key) -> Backlog:
        if key not in self.backlogs:
            origin = self._origins.named(key.origin)
            origin.backlogs.append(backlog := Backlog(self, key, origin))
            self.backlogs[key] = backlog
        return self.backlogs[key]

    def _next_ready(self) -> Backlog | None:
        """Of the most urgent, the one with the fewest requests in the downloader."""
        while self.ready:
            rank = min(self.ready)
            best = next(iter(self.ready[rank]))
            for backlog in self.ready[rank]:
                if not best.origin.tickets:
                    break
                best = backlog if backlog.origin.tickets < best.origin.tickets else best
            if self.review(best) and best.rank == rank:
                return best
        return None

    def _is_turn_of_own(self, backlog: Backlog) -> bool:
        """Whether the user's queue goes next: a long backlog must not fill the downloader."""
        priority = head_priority(self._own)
        if priority is not None and priority != backlog.priority:
            return priority > backlog.priority
        return not self._own_went_last or backlog.origin.tickets > self._last_origins_tickets

    def _take(self, backlog: Backlog) -> Request | None:
        assert backlog.rank is not None
        self.ready[backlog.rank].move_to_end(backlog)
        self._own_went_last, before = False, len(backlog)
        request: Request | None
        if backlog.returned and -backlog.returned[0][0] == backlog.priority:
            _, order, request = heappop(backlog.returned)
            self._places -= 1
        else:
            order, request = next(self._order), self.storage.pop(backlog.key)
        self.size += len(backlog) - before
        if request and not backlog.is_abandoned:
            request = self._let_go(request, backlog.origin, self._place(request, order), True)
        self.review(backlog)
        return request


class BuildQueue(Protocol):
    def __call__(self, own: UsersQueue, storage: Storage, by_priority: bool) -> BacklogQueue: ...


class SchedulerQueue(Protocol):
    """What a scheduler has in place of the user's queue."""

    queue: BacklogQueue

    def __len__(self) -> int:
        """The number of requests, in backlogs or not."""
