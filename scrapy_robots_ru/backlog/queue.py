"""The user's queue, with a backlog beside it for each origin that must wait.

All other requests stay in the user's queue, and leave it in its own order.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from scrapy import Request

from ..compat.patches import wake
from ..compat.queues import head_priority
from ..context import Context
from ..fetching.loader import Loader
from ..origins.cache import Origins
from ..origins.origin import WAITING, Origin, OriginState
from ..origins.verdict import Judge
from .storage import Key, Storage, UsersQueue

MOVED_AT_A_TIME = 16  # from the user's queue to backlogs; then the event loop has a turn
MAX_RETURNED = 5000  # in memory, for one queue
_LONGEST_NAME = 200  # it becomes a file name


class QueuePosition(NamedTuple):
    """Where a request stood when it left the scheduler."""

    queue: BacklogQueue
    order: int
    meta: dict[str, object] | None  # as it was read from disk or Redis

    def storable_copy(self, request: Request) -> Request:
        """A copy, with its stored meta if a middleware has added something that pickle refuses."""
        try:
            if self.meta is not None:
                pickle.dumps(request.meta)
        except Exception:
            return request.replace(meta=self.meta)
        return request.copy()


class LetGo(Protocol):
    """Hands a request that leaves the scheduler over to the downloader."""

    def __call__(
        self, request: Request, origin: Origin, position: QueuePosition, *, takes_turn: bool
    ) -> Request: ...


class Returned(NamedTuple):
    """A request that has left the user's queue and must wait after all. It keeps its order."""

    negated_priority: int
    order: int
    request: Request


class Backlog:
    """One origin's waiting requests."""

    def __init__(self, queue: BacklogQueue, key: Key, origin: Origin) -> None:
        self._queue = queue
        self.key = key
        self.origin = origin
        self.returned: list[Returned] = []  # a heap, since a LIFO queue would reverse them
        self.rank: int | None = None  # set while it may send; the lowest rank goes first
        self.is_abandoned = False

    def __len__(self) -> int:
        return self._queue.storage.sizes.get(self.key, 0) + len(self.returned)

    @property
    def priority(self) -> int:
        """The priority of its next request."""
        heads = [self._queue.storage.priority(self.key), self.priority_of_returned]
        return max((each for each in heads if each is not None), default=0)

    @property
    def priority_of_returned(self) -> int | None:
        return -self.returned[0].negated_priority if self.returned else None

    def review(self) -> None:
        """Check whether its requests can go now, and wake the engine if so."""
        if self._queue.review(self):
            self._queue.wake()


class BacklogQueue:
    """Chooses the next request: from the user's queue, or from a backlog that is ready.

    With `by_priority`, priorities hold between origins too.
    """

    def __init__(
        self,
        context: Context,
        origins: Origins,
        judge: Judge,
        loader: Loader,
        let_go: LetGo,
        own: UsersQueue,
        storage: Storage,
        *,
        by_priority: bool,
    ) -> None:
        self._engine = context.engine
        self._own = own
        self._by_priority = by_priority
        self._origins = origins
        self._judge = judge
        self._loader = loader
        self._let_go = let_go
        self.ready: dict[int, OrderedDict[Backlog, None]] = {}  # by rank
        self._order = count()
        self._returned = 0  # how many returned requests wait in memory
        # How busy the origin was whose request last left the user's queue.
        self._last_origins_tickets = 0
        self._own_went_last = False
        self.wake = partial(wake, self._engine)
        self.storage = storage
        self.backlogs: dict[Key, Backlog] = {}
        # Requests on their way back from the downloader, each with the order in which it left.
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
        """Put the request in its origin's backlog if it must wait, or else in the user's queue."""
        origin = self._origins.if_known(request)
        if isinstance(origin, Origin):
            if self.returning and request in self.returning:
                self._park(origin, request, self.returning.pop(request))
                return
            # A retry goes behind its site's other requests, as in Scrapy, or a brief fault of the
            # site would use up its tries.
            stays_behind = origin.backlogs and "retry_times" in request.meta
            if (origin.state in WAITING or stays_behind) and self._must_wait(origin, request):
                self._park(origin, request)
                return
        self._own.push(request)
        if origin and not self.storage.is_shared:
            self._origins.count_queued(origin)

    def pop(self) -> Request | None:
        """The next request that may go. Those met on the way that must wait go to backlogs."""
        for _ in range(MOVED_AT_A_TIME):
            backlog = self._next_ready() if self.ready else None
            if backlog is None or self._is_turn_of_own(backlog):
                request = self._own.pop() if self.takes_from_own else None
                if request is not None:
                    passed = self._pass_or_park(request)
                    if passed is not None:
                        return passed
                    continue
                if backlog is None:
                    return None
            request = self._take(backlog)
            if request is not None:
                return request
        self.wake()
        backlog = self._next_ready()
        return None if backlog is None else self._take(backlog)

    def abandon(self, origins: set[Origin]) -> None:
        """Let all that waits for these origins go now, to fail in the middleware."""
        for backlog in list(self.backlogs.values()):
            if backlog.origin in origins:
                backlog.is_abandoned = True
                backlog.review()

    def take_returned(self) -> Iterator[tuple[Key, Request]]:
        """Take out the returned requests, in reverse: a LIFO queue then restores their order."""
        for backlog in self.backlogs.values():
            returned = sorted(backlog.returned, reverse=True)
            backlog.returned = []
            for each in returned:
                yield backlog.key, each.request

    def review(self, backlog: Backlog) -> bool:
        """Put the backlog in `ready` or take it out, and return which. Forget it if it is empty."""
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
        """Whether the request belongs in the backlog of an origin whose requests wait."""
        if origin.state is not OriginState.PACED and self._engine.has_earlier_middleware:
            return False  # that middleware may exempt it; if not, ours sends it back
        return len(origin.name) <= _LONGEST_NAME and not self._judge.takes_no_turn(request, origin)

    def _may_go(self, origin: Origin) -> bool:
        """Whether the origin can send now. If not, its backlogs are reviewed when it can."""
        state = origin.state
        if state in (OriginState.DOWN, OriginState.LOADING):
            self._loader.keep_trying(origin)
            return False
        if state is OriginState.PACED:
            return origin.pace.is_due(origin)
        return state is OriginState.GIVEN_UP or not origin.held  # held requests go first

    def _pass_or_park(self, request: Request) -> Request | None:
        """Let a request from the user's queue go, or move it to its backlog."""
        origin = self._origins.to_wait_for(request)
        if not origin:
            return request
        origin.queued = max(origin.queued - 1, 0)  # those of a resumed job were not counted
        if origin.state in WAITING and self._must_wait(origin, request):
            is_in_order = request.meta.get("is_start_request")  # Scrapy keeps those FIFO
            self._park(origin, request, None if is_in_order else next(self._order))
            return None
        self._last_origins_tickets = origin.tickets
        self._own_went_last = True
        position = self._position(request, next(self._order))
        return self._let_go(request, origin, position, takes_turn=False)

    def _position(self, request: Request, order: int) -> QueuePosition:
        return QueuePosition(self, order, dict(request.meta) if self.storage.is_durable else None)

    def _park(self, origin: Origin, request: Request, order: int | None = None) -> None:
        """Put the request in its backlog. With an `order`, it keeps its place if it can."""
        key = Key(origin.name)
        if order is not None and self.storage.keeps_returned and self._returned < MAX_RETURNED:
            backlog = self._backlog(key)
            heappush(backlog.returned, Returned(-request.priority, order, request))
            self._returned += 1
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
            backlog = Backlog(self, key, origin)
            origin.backlogs.append(backlog)
            self.backlogs[key] = backlog
        return self.backlogs[key]

    def _next_ready(self) -> Backlog | None:
        """Choose a ready backlog: by priority, and then by the fewest downloads under way."""
        while self.ready:
            rank = min(self.ready)
            best = next(iter(self.ready[rank]))
            for backlog in self.ready[rank]:
                if not best.origin.tickets:
                    break
                if backlog.origin.tickets < best.origin.tickets:
                    best = backlog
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
        """Let the next request of a ready backlog go. None if another worker has taken it."""
        assert backlog.rank is not None
        self.ready[backlog.rank].move_to_end(backlog)
        self._own_went_last = False
        size_before = len(backlog)
        request: Request | None
        if backlog.returned and backlog.priority_of_returned == backlog.priority:
            _, order, request = heappop(backlog.returned)
            self._returned -= 1
        else:
            order = next(self._order)
            request = self.storage.pop(backlog.key)
        self.size += len(backlog) - size_before
        if request and not backlog.is_abandoned:
            position = self._position(request, order)
            request = self._let_go(request, backlog.origin, position, takes_turn=True)
        self.review(backlog)
        return request


class BuildQueue(Protocol):
    """A BacklogQueue's constructor, with the crawl's collaborators filled in."""

    def __call__(self, own: UsersQueue, storage: Storage, *, by_priority: bool) -> BacklogQueue: ...


class SchedulerQueue(Protocol):
    """What a scheduler has in place of the user's queue."""

    queue: BacklogQueue

    def __len__(self) -> int:
        """The number of requests, in backlogs or not."""
