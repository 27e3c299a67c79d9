"""One attempt to get a robots.txt or a tdmrep.json, and its result."""

from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from scrapy import Request

from ..rules.doubts import kind_without_rules
from ..rules.tdmrep import TdmRep

FIRST_RETRY_PAUSE = 1.0
LONGEST_RETRY_PAUSE = 30.0
NO_FILE = (404, 410)


@dataclass(frozen=True, slots=True)
class Fetched:
    """An answer. The body is empty where the site has no robots.txt."""

    status: int
    body: bytes
    time: float  # seconds since the epoch
    _: KW_ONLY
    is_private: bool = False  # it came with a login or was cut off, so other workers do not get it
    error_page: bytes = b""  # the body of a 404 or 410, if it looks like rules. It is not obeyed
    renewal_error: str | None = None  # why a store gives this expired copy, and not a new one

    @property
    def unreadable(self) -> str | None:
        """Why this answer is neither a robots.txt nor a sign that the site has none, if so."""
        if self.status in NO_FILE:
            return None
        if 300 <= self.status < 400:
            return "redirects that lead to no file"
        if self.status >= 400 or (self.status == 202 and not self.body):  # a firewall's challenge
            return f"HTTP {self.status}"
        kind = kind_without_rules(self.body)
        return kind and f"HTTP {self.status} with {kind} and no rules"


@dataclass(frozen=True, slots=True)
class Failed:
    """An attempt that gave no answer to go by."""

    reason: str
    _: KW_ONLY
    is_transient: bool  # an outage is worth waiting for; a mistyped name is not
    cause: BaseException | None = None
    retry_after: float = 0
    status: int | None = None


Outcome = Fetched | Failed


@dataclass(slots=True)
class Attempt:
    """One attempt to get a file, as a source is asked for it."""

    origin: str
    url: str
    page: Request  # the fetch uses its proxy, browser and the like
    timeout: float
    _: KW_ONLY
    is_first: bool = True  # later attempts are retries, and so are not retried at once
    is_robots_txt: bool = True  # any other file is fetched only if robots.txt allows it
    is_counted: bool = True  # whether its first response counts for CLOSESPIDER_PAGECOUNT

    def unreadable(self, fetched: Fetched) -> str | None:
        """Why an answer is neither the file that this attempt is for, nor says that it is gone."""
        if self.is_robots_txt or not fetched.body.strip():
            return fetched.unreadable
        if TdmRep(fetched.body).is_well_formed:
            return None
        return f"HTTP {fetched.status} with no TDMRep rules"


class FileSource(Protocol):
    """Where files come from: the site, or a cache that workers share."""

    async def fetch(self, attempt: Attempt) -> Outcome: ...


def retry_pause(failures: int) -> float:
    """The pause after so many failures in a row."""
    return min(FIRST_RETRY_PAUSE * 2.0 ** min(failures - 1, 32), LONGEST_RETRY_PAUSE)
