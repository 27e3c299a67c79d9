"""How long a site that refuses everything is waited for.

Waiting cures a limit or an outage, and does nothing for broken pages. They cannot be told apart
while the refusals last, so the wait is bounded by what a wrong guess may cost: a short time for
the site, and a little more for each new request that it refuses.

A *run* is a site's refusals since its last page. A *new* request has never been refused before.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

USUAL_WAIT = 100.0
BRIEF_WAIT = 10.0  # after a wait in vain, and at first for a 503: most broken pages answer that
WAIT_PER_REQUEST = 10.0
LONGEST_GUESS = 1800.0
LONGEST_ASKED = 7200.0  # for a site that says when to come back
LONGEST_FIRST_WAIT = 900.0
MAX_SECTIONS = 256  # on a site with more, every section counts as having served

UNAVAILABLE = 503


class Refusal(NamedTuple):
    """An answer that asks us to slow down, with what is known of its request."""

    url: str
    departed: float
    arrived: float
    status: int = 429
    retry_after: float = 0  # seconds
    body_hash: int = 0  # an API takes different requests at one URL
    refunds: int = 0  # that were counted for this request so far
    is_new: bool = True
    is_last_try: bool = False  # Scrapy gives the request up unless it gets a refund
    is_proxied: bool = False


class Waiting(Enum):
    """What waiting for the site has come to."""

    UNTRIED = auto()
    HELPED = auto()  # it has got a refused request served, which is the proof of a limit
    IN_VAIN = auto()  # the site had to be left to Scrapy


@dataclass(slots=True)
class Run:
    """The refusals since the last page."""

    began: float  # when the first of them came
    retries: int = 0  # how many of them went to requests that were not new
    new_requests: set[tuple[str, int]] = field(default_factory=set)
    extra_wait: float = 0  # seconds that they add

    def began_with(self, refusal: Refusal) -> bool:
        """Whether this request was first refused in this run."""
        return (refusal.url, refusal.body_hash) in self.new_requests


class Patience:
    """One site's run, and how long it is waited for. `users_wait` is ROBOTS_UNREACHABLE_WAIT."""

    def __init__(self, users_wait: float | None, *, is_resumed: bool) -> None:
        self._users_wait = users_wait
        self._sections: set[str] = set()  # those that have served a page
        # A resumed job has seen no page yet, and would burn its backlog during a ban.
        self._trusts_all_sections = is_resumed
        self._longest_pause = 0.0  # of those that ended in a page
        self._usual_wait = USUAL_WAIT
        self.run: Run | None = None
        self.waiting = Waiting.UNTRIED

    def served(self, url: str, departed: float) -> None:
        """Take a page, which ends the run."""
        if not self._trusts_all_sections:
            self._sections.add(section_of(url))
            self._trusts_all_sections = len(self._sections) > MAX_SECTIONS
        # A page that was already on its way does not show that the site serves again.
        if self.run and departed >= self.run.began:
            self.run = None

    def refused(self, refusal: Refusal) -> Run:
        """Add a refusal to the run."""
        run = self.run or Run(refusal.arrived)
        self.run = run
        run.retries += not refusal.is_new
        if refusal.is_new and not run.began_with(refusal):  # a spider may ask again by itself
            run.new_requests.add((refusal.url, refusal.body_hash))
            if self._trusts_all_sections or section_of(refusal.url) in self._sections:
                run.extra_wait += max(WAIT_PER_REQUEST, refusal.retry_after)
        return run

    def seconds(self, run: Run, last: Refusal) -> float:
        """How long the run is waited for, from the start of its pause."""
        if self.waiting is Waiting.HELPED:  # the last few retries must outlast the limit too
            first_wait = min(max(2 * self._longest_pause, self._usual_wait), LONGEST_FIRST_WAIT)
        else:
            first_wait = BRIEF_WAIT if last.status == UNAVAILABLE else self._usual_wait
        if self._users_wait is None:
            return min(first_wait + run.extra_wait, self.longest(last))
        if self.waiting is Waiting.IN_VAIN:
            return first_wait
        return max(min(first_wait, USUAL_WAIT), self._users_wait)

    def longest(self, last: Refusal) -> float:
        """The wait after which the site counts as unreachable, and is not just left to Scrapy."""
        if self._users_wait is not None:
            return math.inf
        return LONGEST_ASKED if last.retry_after else LONGEST_GUESS

    def note_pause(self, seconds: float) -> None:
        """Take a pause that has ended in a page."""
        self._longest_pause = max(self._longest_pause, seconds)

    def lose(self) -> None:
        """Take a wait that was in vain. Later ones are brief, unless a long pause helps."""
        self.waiting = Waiting.IN_VAIN
        self._usual_wait = BRIEF_WAIT  # for good: a flaky page can look like the proof of a limit
        self._longest_pause = 0.0

    def start_afresh(self) -> None:
        """Forget the run, and what waiting has come to."""
        self.run = None
        self.waiting = Waiting.UNTRIED
        self._usual_wait = USUAL_WAIT


def section_of(url: str) -> str:
    """The first step of the URL's path, if anything follows that. The rest share the section ""."""
    target = url.partition("://")[2].partition("/")[2].partition("#")[0]
    path, _, query = target.partition("?")
    first_step, _, rest = path.partition("/")
    return first_step if rest or query else ""
