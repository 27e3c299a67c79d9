"""What we know of each origin's robots.txt, within a bound on memory."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..events import RobotsFile
from ..rules.robotstxt import RobotsTxt, approximate_bytes
from .outcome import Failed, Fetched

MAX_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class CachedRobotsTxt:
    robots: RobotsTxt
    file: RobotsFile
    size: int

    @classmethod
    def of(cls, fetched: Fetched, robots: RobotsTxt) -> "CachedRobotsTxt":
        file = RobotsFile(fetched.status, hashlib.sha256(fetched.body).hexdigest(), fetched.time)
        return cls(robots, file, approximate_bytes(robots))


@dataclass(slots=True)
class OriginState:
    rules: CachedRobotsTxt | None = None  # the last good copy
    failure: Failed | None = None  # of the last attempt
    failures: int = 0
    has_given_up: bool = False
    due: float = -math.inf  # when to ask the site again
    pins: int = 0


class RobotsCache:
    def __init__(self, size: int, now: Callable[[], float]) -> None:
        self._size = size
        self._now = now
        self._states: dict[str, OriginState] = {}
        self._evictable: OrderedDict[str, None] = OrderedDict()  # least recently used first
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._states)

    @property
    def is_overfull(self) -> bool:
        """Whether origins with waiting requests alone take all the memory allowed."""
        return self._bytes > MAX_BYTES

    def current(self, origin: str) -> CachedRobotsTxt | None:
        """The rules, if they can be used without asking the site."""
        state = self._states.get(origin)
        if state is None or self._now() >= state.due:
            return None
        if not state.pins:
            self._evictable.move_to_end(origin)
        return state.rules

    def last_known(self, origin: str) -> CachedRobotsTxt | Failed | None:
        state = self._states.get(origin)
        return (state.rules or state.failure) if state else None

    def keep(self, state: OriginState, rules: CachedRobotsTxt) -> None:
        self._bytes += rules.size - (state.rules.size if state.rules else 0)
        state.rules = rules
        self._evict()

    @contextmanager
    def pinned(self, origin: str) -> Iterator[OriginState]:
        """Keep the origin from being evicted."""
        state = self._states.setdefault(origin, OriginState())
        self._evictable.pop(origin, None)
        state.pins += 1
        self._evict()
        try:
            yield state
        finally:
            state.pins -= 1
            if not state.pins:
                self._evictable[origin] = None
                self._evict()

    def _evict(self) -> None:
        while self._evictable and (len(self) > self._size or self.is_overfull):
            state = self._states.pop(self._evictable.popitem(last=False)[0])
            self._bytes -= state.rules.size if state.rules else 0
