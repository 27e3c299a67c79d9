"""A run of failed attempts to get one file, and how long it is worth waiting out."""

from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy import Request

from .outcome import Failed, backoff

USUAL_WAIT = 120.0
LONGEST_WAIT = 86_400.0
LONGEST_BACKOFF = 600.0
FEW = 20  # requests that an error which looks final may cost
_PROXIES_TRIED = 16
_IN_FLIGHT = 0.5  # answers this soon after a failure may have set out before it


class Phase(Enum):
    DOUBT = auto()  # the error looks final, but may be brief, or our own network's
    WAITED_OUT = auto()
    DEAD = auto()  # its requests fail, for as long as they are few
    GIVEN_UP = auto()


@dataclass(slots=True)
class Outage:
    failure: Failed  # the last one
    since: float  # the start of the first attempt
    first_failed_at: float
    attempted_at: float = 0  # the start of the last one
    lasted: float = 0
    not_before: float = 0  # by Retry-After
    usual_wait: float = USUAL_WAIT  # or up to the end of a Retry-After that began within it
    attempts: int = 0
    lost: int = 0  # requests that it has failed
    phase: Phase = Phase.DOUBT
    is_announced: bool = False
    _pages: dict[object, Request] = field(default_factory=dict)  # by proxy

    @property
    def is_over(self) -> bool:
        """Whether requests have stopped waiting."""
        return self.phase in (Phase.DEAD, Phase.GIVEN_UP)

    def add(self, failure: Failed, attempted_at: float, now: float) -> None:
        self.failure, self.attempted_at, self.lasted = failure, attempted_at, now - attempted_at
        self.not_before = now + failure.retry_after
        self.attempts += 1
        if now < self.since + USUAL_WAIT:
            self.usual_wait = max(self.usual_wait, self.not_before - self.since)

    def note_page(self, page: Request) -> None:
        """Attempts go the way of each such page in turn: one may have a proxy that works."""
        if len(self._pages) < _PROXIES_TRIED:
            self._pages.setdefault(page.meta.get("proxy"), page)

    def next_page(self) -> Request:
        return list(self._pages.values())[self.attempts % len(self._pages)]

    def next_attempt(self, now: float, end: float, is_urgent: bool) -> float:
        """One attempt falls on the `end` of the wait. After that, the pause grows with the outage.

        Unless it `is_urgent`, the attempts are as few as that allows.
        """
        pause = backoff(self.attempts) if is_urgent else LONGEST_BACKOFF
        if self.is_over:
            due = now + pause
        elif now < end:
            due = min(now + pause, end)
        else:
            due = now + max(pause, min((now - self.since) / 4, LONGEST_BACKOFF))
        return max(due, self.not_before)

    def network_works(self, last_answer: float) -> bool:
        return last_answer > self.first_failed_at + _IN_FLIGHT
