"""A run of failed attempts to get one file, and how long it is worth waiting out."""

from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy import Request

from .outcome import Failed, retry_pause

USUAL_WAIT = 120.0
LONGEST_WAIT = 86_400.0
RAREST_ATTEMPTS = 600.0  # seconds apart
FEW = 20  # requests that an error which looks final may cost
_PROXIES_TRIED = 16
_IN_FLIGHT = 0.5  # answers this soon after a failure may have set out before it


class OutagePhase(Enum):
    """What an outage means for the requests that need the file."""

    DOUBT = auto()  # the error looks final, but may be brief, or our own network's
    WAITED_OUT = auto()  # its requests wait
    DEAD = auto()  # the host looks dead, so its requests fail, until more than FEW need it
    GIVEN_UP = auto()  # the wait is over, and its requests fail


@dataclass(slots=True)
class Outage:
    """The failed attempts at one file since its last good answer."""

    failure: Failed  # the last one
    since: float  # the start of the first attempt
    first_failed_at: float
    attempted_at: float = 0  # the start of the last one
    lasted: float = 0  # how long the last one took
    not_before: float = 0  # the end of the last Retry-After
    usual_wait: float = USUAL_WAIT  # a Retry-After that begins within it extends it
    attempts: int = 0
    lost: int = 0  # requests that it has failed
    phase: OutagePhase = OutagePhase.DOUBT
    is_announced: bool = False
    _pages: dict[object, Request] = field(default_factory=dict)  # by proxy

    @property
    def is_over(self) -> bool:
        """Whether requests have stopped waiting."""
        return self.phase in (OutagePhase.DEAD, OutagePhase.GIVEN_UP)

    def add(self, failure: Failed, attempted_at: float, now: float) -> None:
        """Count an attempt that has just failed."""
        self.failure = failure
        self.attempted_at = attempted_at
        self.lasted = now - attempted_at
        self.not_before = now + failure.retry_after
        self.attempts += 1
        if now < self.since + USUAL_WAIT:
            self.usual_wait = max(self.usual_wait, self.not_before - self.since)

    def note_page(self, page: Request) -> None:
        """Remember a page that waits, for its proxy: it may be one that works."""
        if len(self._pages) < _PROXIES_TRIED:
            self._pages.setdefault(page.meta.get("proxy"), page)

    def next_page(self) -> Request:
        """The page whose proxy and login the next attempt uses. The pages take turns."""
        return list(self._pages.values())[self.attempts % len(self._pages)]

    def next_attempt(self, now: float, end: float, *, is_urgent: bool) -> float:
        """When the next attempt is due.

        One falls on the `end` of the wait. After that, the pause grows with the outage.
        Unless it `is_urgent`, the attempts are as few as that allows.
        """
        pause = retry_pause(self.attempts) if is_urgent else RAREST_ATTEMPTS
        if self.is_over:
            due = now + pause
        elif now < end:
            due = min(now + pause, end)
        else:
            due = now + max(pause, min((now - self.since) / 4, RAREST_ATTEMPTS))
        return max(due, self.not_before)

    def network_works(self, last_answer: float) -> bool:
        """Whether any site has answered since this outage began."""
        return last_answer > self.first_failed_at + _IN_FLIGHT
