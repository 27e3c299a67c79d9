"""All that the crawl knows of one origin, and whether its requests have to wait."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Timer
from ..base.events import RobotsFile
from ..context import Context
from ..pacing.pace import Pace
from ..rules.robotstxt import RobotsTxt, group_of
from ..rules.tdmrep import PURPOSES as TDM_PURPOSES
from ..rules.tdmrep import TdmRep
from .outage import Outage
from .outcome import Failed, Fetched
from .wall import Wall

_T = TypeVar("_T")

# A request waits for robots.txt in the downloader for this long, as with Scrapy's own middleware.
SLOW_AFTER = 1.0


class OriginState(Enum):
    """Whether an origin's requests go, wait or fail."""

    OPEN = auto()  # nothing of ours makes its requests wait
    LOADING = auto()  # a file has been on its way for over a second
    PACED = auto()  # its requests go one at a time, each when it is due
    DOWN = auto()  # an outage is being waited out
    GIVEN_UP = auto()  # its requests go to their errbacks


WAITING = (OriginState.LOADING, OriginState.PACED, OriginState.DOWN)


@dataclass(frozen=True, slots=True)
class CachedRobotsTxt:
    """An origin's rules, with the copy of robots.txt that they come from."""

    robots: RobotsTxt
    file: RobotsFile | None
    unreadable: str | None = None  # the cause

    @classmethod
    def of(cls, fetched: Fetched, robots: RobotsTxt) -> CachedRobotsTxt:
        file = RobotsFile(fetched.status, hashlib.sha256(fetched.body).hexdigest(), fetched.time)
        return cls(robots, file, fetched.unreadable)


Rules = CachedRobotsTxt | Failed  # an origin's rules, or why it has none
EXEMPT = CachedRobotsTxt(RobotsTxt.parse(b"", "-"), None)  # for a site that ROBOTS_SITES exempts


class Waiter(NamedTuple):
    """A request that waits in the downloader for a file."""

    page: Request
    can_return: bool  # it can go back to the scheduler, and does so after a second
    woken: Deferred[None]


@dataclass(slots=True, eq=False)
class SiteFile(Generic[_T]):
    """An origin's robots.txt or tdmrep.json. `Loader` fills it in."""

    content: _T | None = None  # the last good copy
    size: int = 0  # the bytes that the copy takes in memory
    outage: Outage | None = None  # the failed attempts since that copy came
    due: float = -math.inf  # when to ask the site again
    loading_since: float | None = None
    waiters: list[Waiter] = field(default_factory=list)
    timer: Timer | None = None

    @property
    def is_down(self) -> bool:
        """Whether an outage is being waited out."""
        return self.outage is not None and not self.outage.is_over

    def loading_for(self, now: float) -> float:
        return 0 if self.loading_since is None else now - self.loading_since

    def is_slow(self, now: float) -> bool:
        """Whether a first attempt has lasted so long that requests wait in a backlog."""
        return not self.outage and self.loading_for(now) >= SLOW_AFTER


File = SiteFile[Any]


class WaitingRequests(Protocol):
    """What an origin needs of a backlog."""

    def __len__(self) -> int: ...

    def review(self) -> None:
        """Check whether its requests can go now."""


class Origin:
    """One scheme, host and port: its files, its delay, and the count of its requests."""

    def __init__(self, context: Context, name: str, pace: Pace) -> None:
        config = context.config
        site = config.sites.of(name)
        self._clock = context.clock
        self._max_delay = config.max_crawl_delay
        self.name = name
        self.site = site
        self.robots: SiteFile[CachedRobotsTxt] = SiteFile()
        needs_tdmrep = site.robotstxt and site.page_rules and TDM_PURPOSES & {*config.purposes}
        self.tdmrep: SiteFile[TdmRep] | None = SiteFile() if needs_tdmrep else None
        self.pace = pace
        self.wall = Wall()
        self.backs_off = config.backoff and site.robotstxt and site.backoff
        self.delay = 0.0  # its Crawl-delay, as the settings leave it
        self.group = ""  # of robots.txt, in lower case; robots in one group share their turns
        self.queued = 0  # its requests in the user's queue
        self.backlogs: list[WaitingRequests] = []
        self.tickets = 0  # its requests in the downloader
        self.held = 0  # those of them that we make wait
        if not site.robotstxt:
            self.set_rules(EXEMPT, math.inf)

    @property
    def state(self) -> OriginState:
        robots = self.robots
        tdmrep = self.tdmrep
        if robots.outage and not robots.content:
            return OriginState.DOWN if robots.is_down else OriginState.GIVEN_UP
        if robots.loading_since is not None and robots.is_slow(self._clock.now()):
            return OriginState.LOADING
        if tdmrep and (tdmrep.is_down or tdmrep.is_slow(self._clock.now())):
            return OriginState.LOADING
        return OriginState.PACED if self.is_paced else OriginState.OPEN

    @property
    def is_paced(self) -> bool:
        """Whether its requests take turns, for a Crawl-delay or after refusals."""
        return bool(self.delay) or (self.backs_off and self.pace.is_slowed)

    @property
    def waits_for_turns(self) -> bool:
        return self.state is OriginState.PACED

    @property
    def has_backlog(self) -> bool:
        return bool(self.backlogs)

    @property
    def current_rules(self) -> CachedRobotsTxt | None:
        """The rules, if they can be used without asking the site."""
        return self.robots.content if self._clock.now() < self.robots.due else None

    @property
    def last_known(self) -> Rules | None:
        """The last good rules, even if they have expired, or else the last failure."""
        return self.robots.content or (self.robots.outage.failure if self.robots.outage else None)

    @property
    def cause_of_outage(self) -> str | None:
        """Why the origin counts as unreachable while its requests still wait, if it does."""
        if self.robots.is_down:
            failure = self.last_known
            return failure.reason if isinstance(failure, Failed) else None
        return self.pace.backoff.cause if self.only_refuses else None

    @property
    def only_refuses(self) -> bool:
        """Whether the site has refused every page for the longest wait."""
        return self.backs_off and self.pace.backoff.is_unreachable

    @property
    def cause_of_unread_tdmrep(self) -> str | None:
        file = self.tdmrep
        return file.outage.failure.reason if file and file.outage and not file.content else None

    @property
    def missing_file(self) -> str | None:
        """The name of the first file that it needs and does not have yet."""
        if not self.robots.content:
            return "robots.txt"
        return "tdmrep.json" if self.tdmrep and not self.tdmrep.content else None

    @property
    def waiting(self) -> int:
        """How many of its requests are not on their way yet."""
        return self.queued + sum(map(len, self.backlogs)) + self.held

    @property
    def files(self) -> tuple[File, ...]:
        return (self.robots, self.tdmrep) if self.tdmrep else (self.robots,)

    @property
    def is_needed(self) -> bool:
        """Whether any request or fetch uses it. If not, it may be forgotten."""
        is_busy = any(file.waiters or file.loading_since is not None for file in self.files)
        return bool(self.queued or self.backlogs or self.tickets or is_busy)

    def set_rules(self, rules: CachedRobotsTxt, due: float) -> None:
        """Put the rules and their delay in force, until they are `due` to be fetched again."""
        self.robots.content = rules
        self.robots.due = due
        if self.site.crawl_delay is None:
            self.delay = min(rules.robots.crawl_delay or 0, self._max_delay)
        else:
            self.delay = self.site.crawl_delay
        self.group = (group_of(rules.robots) or "").lower()

    def review_backlogs(self) -> None:
        for backlog in self.backlogs:
            backlog.review()
