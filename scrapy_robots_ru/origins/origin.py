"""What we know of each origin's robots.txt, within a bound on memory."""

import hashlib
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..base.config import Config
from ..base.events import RobotsFile
from ..rules.robotstxt import RobotsTxt, approximate_bytes
from ..rules.tdmrep import TdmRep
from .outage import Trouble
from .outcome import Failed, Fetched

MAX_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class CachedRobotsTxt:
    robots: RobotsTxt
    file: RobotsFile | None
    size: int
    unreadable: str | None = None  # the cause

    @classmethod
    def of(cls, fetched: Fetched, robots: RobotsTxt) -> "CachedRobotsTxt":
        file = RobotsFile(fetched.status, hashlib.sha256(fetched.body).hexdigest(), fetched.time)
        return cls(robots, file, approximate_bytes(robots), fetched.unreadable)


EXEMPT = CachedRobotsTxt(RobotsTxt.parse(b"", "-"), None, 0)  # by ROBOTS_SITES


@dataclass(slots=True)
class OriginState:
    rules: CachedRobotsTxt | None = None  # the last good copy
    trouble: Trouble | None = None  # since then
    due: float = -math.inf  # when to ask the site again
    tdmrep: TdmRep | None = None


class RobotsCache:
    """It evicts at random. Evicting the least recently used would miss on every request of a
    crawl that goes round a few more origins than fit."""

    def __init__(self, config: Config, now: Callable[[], float]) -> None:
        self._size = config.cache_size
        self._sites = config.sites
        self._now = now
        self._states: dict[str, OriginState] = {}
        self._pins: dict[str, int] = {}
        self._evictable: list[str] = []
        self._positions: dict[str, int] = {}  # in that list
        self._random = random.Random(0)
        self._bytes = 0
        self.get = self._states.get

    def __len__(self) -> int:
        return len(self._states)

    @property
    def is_overfull(self) -> bool:
        """Whether origins with waiting requests alone take all the memory allowed."""
        return self._bytes > MAX_BYTES and not self._evictable

    def current(self, origin: str) -> CachedRobotsTxt | None:
        """The rules, if they can be used without asking the site."""
        state = self.get(origin)
        return state.rules if state and self._now() < state.due else self._exemption(origin)

    def last_good(self, origin: str) -> CachedRobotsTxt | None:
        state = self.get(origin)
        return state.rules if state and state.rules else self._exemption(origin)

    def last_known(self, origin: str) -> CachedRobotsTxt | Failed | None:
        state = self.get(origin)
        failure = state.trouble.failure if state and state.trouble else None
        return self.last_good(origin) or failure

    def keep(self, state: OriginState, rules: CachedRobotsTxt) -> None:
        self._bytes += rules.size - (state.rules.size if state.rules else 0)
        state.rules, state.trouble = rules, None
        self._evict()

    def keep_tdmrep(self, state: OriginState, tdmrep: TdmRep) -> None:
        self._bytes += tdmrep.approximate_bytes
        state.tdmrep = tdmrep

    def pin(self, origin: str) -> None:
        """Keep the origin from being evicted."""
        self._pins[origin] = self._pins.get(origin, 0) + 1
        if origin in self._positions:
            self._unlist(origin)

    def unpin(self, origin: str) -> None:
        self._pins[origin] -= 1
        if not self._pins[origin]:
            del self._pins[origin]
            if origin in self._states:
                self._positions[origin] = len(self._evictable)
                self._evictable.append(origin)

    @contextmanager
    def pinned(self, origin: str) -> Iterator[OriginState]:
        self.pin(origin)
        if not (state := self.get(origin)):
            state = self._states[origin] = OriginState()
            self._evict()
        try:
            yield state
        finally:
            self.unpin(origin)

    def _exemption(self, origin: str) -> CachedRobotsTxt | None:
        return None if self._sites.of(origin).robotstxt else EXEMPT

    def _unlist(self, origin: str) -> None:
        position, last = self._positions.pop(origin), self._evictable.pop()
        if last != origin:
            self._evictable[position], self._positions[last] = last, position

    def _evict(self) -> None:
        while self._evictable and (len(self) > self._size or self._bytes > MAX_BYTES):
            self._unlist(origin := self._random.choice(self._evictable))
            state = self._states.pop(origin)
            self._bytes -= state.rules.size if state.rules else 0
            self._bytes -= state.tdmrep.approximate_bytes if state.tdmrep else 0
