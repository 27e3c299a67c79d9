"""The counts of one origin, from which its line in ROBOTS_SUMMARY is made."""

import math
import time
from dataclasses import dataclass, field

from ..context import Context
from ..origins.origin import Origin
from ..rules.text import excerpt
from .jsonl import timestamp
from .site_record import PROBLEMS, SITE_FORMAT, Problem, SiteRecord

_DIGITS = 3  # of seconds


@dataclass(slots=True)
class Tally:
    """What has happened at one origin since the crawl met it."""

    name: str
    origin: Origin | None = None  # None if its robots.txt is not needed, as for exempt requests
    paused_before: float = 0  # seconds for which its pace was paused before it was met
    requests: int = 0
    refusals: int = 0
    turns: int = 0  # those of the requests that a Crawl-delay applies to
    first_sent: float | None = None  # seconds since the epoch
    last_sent: float | None = None
    last_on_clock: float = -math.inf  # `last_sent` on the crawl's clock, which never jumps
    shortest_gap: float = math.inf
    dropped: dict[str, int] = field(default_factory=dict)  # by reason
    left_waiting: int = 0
    problems: tuple[Problem, ...] = ()

    def follow(self, origin: Origin) -> None:
        """Take the delay, the pauses and the outages from this origin, from now on."""
        self.origin = origin
        self.paused_before = origin.pace.backoff.paused_seconds

    def count_sent(self, now: float) -> None:
        self.requests += 1
        self.shortest_gap = min(self.shortest_gap, now - self.last_on_clock)
        self.last_on_clock = now
        self.last_sent = time.time()
        if self.first_sent is None:
            self.first_sent = self.last_sent

    def note(self, problem: Problem) -> None:
        if problem not in self.problems:
            self.problems += (problem,)

    def record(self, context: Context) -> SiteRecord:
        delay = self.origin.delay if self.origin else 0
        gaps = max(self.turns + self.left_waiting - 1, 0)
        return SiteRecord(
            version=SITE_FORMAT,
            spider=getattr(context.crawler.spider, "name", None),
            run=context.run,
            dry_run=context.config.dry_run,
            origin=excerpt(self.name),
            requests=self.requests,
            refusals=self.refusals,
            first_sent=None if self.first_sent is None else timestamp(self.first_sent),
            last_sent=None if self.last_sent is None else timestamp(self.last_sent),
            shortest_gap=round(self.shortest_gap, _DIGITS) if self.requests > 1 else None,
            crawl_delay=delay or None,
            least_seconds=round(gaps * delay, _DIGITS),
            paused_seconds=round(self._paused_seconds(), _DIGITS),
            dropped=self.dropped,
            left_waiting=self.left_waiting,
            problem=self._worst_problem(),
        )

    def _paused_seconds(self) -> float:
        if not self.origin or not self.origin.backs_off:
            return 0
        return max(self.origin.pace.backoff.paused_seconds - self.paused_before, 0)

    def _worst_problem(self) -> Problem | None:
        problems = set(self.problems)
        origin = self.origin
        if origin:
            if origin.backs_off and origin.pace.backoff.was_left:
                problems.add("left_to_scrapy")
            elif origin.only_refuses:
                problems.add("unreachable")
            if origin.robots.outage and not origin.robots.content:
                problems.add("unreachable")
            if origin.cause_of_unread_tdmrep:
                problems.add("unreadable")
        return min(problems, key=PROBLEMS.index, default=None)
