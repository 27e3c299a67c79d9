"""A run of failed attempts to get one robots.txt, and how long it is worth waiting out."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from .outcome import Failed, backoff

USUAL_WAIT = 120.0
LONGEST_WAIT = 86_400.0
LONGEST_BACKOFF = 600.0
FEW = 20  # requests that an error which looks final may cost
_IN_FLIGHT = 0.5  # answers this soon after a failure may have set out before it


class Phase(Enum):
    DOUBT = auto()  # the error looks final, but may be brief, or our own network's
    OUTAGE = auto()
    DEAD = auto()  # its requests fail, for as long as they are few
    GIVEN_UP = auto()


class Demand(Protocol):
    def waiting_for(self, origin: str) -> int: ...

    def waiting_in_all(self) -> int: ...


@dataclass(slots=True)
class Trouble:
    failure: Failed  # the last one
    since: float  # the start of the first attempt
    first_failed_at: float
    attempted_at: float = 0  # the start of the last one
    not_before: float = 0  # by Retry-After
    attempts: int = 0
    lost: int = 0  # requests that it has failed
    phase: Phase = Phase.DOUBT
    is_announced: bool = False

    @property
    def is_over(self) -> bool:
        """Whether requests have stopped waiting."""
        return self.phase in (Phase.DEAD, Phase.GIVEN_UP)

    def add(self, failure: Failed, attempted_at: float, now: float) -> None:
        self.failure, self.attempted_at = failure, attempted_at
        self.not_before = now + failure.retry_after
        self.attempts += 1

    def next_attempt(self, now: float, wait: float) -> float:
        """One attempt falls on the end of `wait`. After that, the pause grows with the outage."""
        pause, end = backoff(self.attempts), self.since + wait
        if self.is_over:
            due = now + pause
        elif now < end:
            due = min(now + pause, end)
        else:
            due = now + max(pause, min((now - self.since) / 4, LONGEST_BACKOFF))
        return max(due, self.not_before)

    def looks_dead(self, last_answer: float, demand: Demand) -> bool:
        """The second attempt leaves a spider time to yield the rest of its requests."""
        network_works = last_answer > self.first_failed_at + _IN_FLIGHT
        return self.attempts > 1 and (network_works or demand.waiting_in_all() <= FEW)
