"""What one attempt to get a robots.txt comes to."""

from dataclasses import dataclass
from typing import Protocol

from scrapy import Request

FIRST_BACKOFF = 1.0
MAX_BACKOFF = 30.0


@dataclass(frozen=True, slots=True)
class Fetched:
    """An answer. The body is empty where the site has no robots.txt."""

    status: int
    body: bytes
    time: float  # seconds since the epoch
    used_credentials: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    reason: str
    is_transient: bool  # an outage is worth waiting for; a mistyped name is not
    cause: BaseException | None = None
    retry_after: float = 0


Outcome = Fetched | Failed


@dataclass(frozen=True, slots=True)
class Attempt:
    origin: str
    page: Request  # the fetch goes the same way
    timeout: float
    is_first: bool = True  # later ones are retries themselves


class Source(Protocol):
    async def fetch(self, attempt: Attempt) -> Outcome: ...


def backoff(failures: int) -> float:
    """The pause after so many failures in a row."""
    return min(FIRST_BACKOFF * 2.0 ** min(failures - 1, 32), MAX_BACKOFF)
