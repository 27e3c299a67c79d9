"""The ways in which a site fails to serve a page.

A trouble's `reply` is the answer that it gives in place of the page, or None.
"""

import math
import random
from dataclasses import dataclass, field, fields

from tests.support.limits import Bucket, Window
from tests.support.site import HANG, Reply


@dataclass
class Visit:
    """A request, as a trouble sees it."""

    url: str
    method: str
    time: float
    proxy: str
    is_html: bool
    was_served: bool  # this URL, earlier


def luck(*key):
    """A number from 0 to 1 that depends on the key alone, so that stock has the same luck."""
    return random.Random(repr(key)).random()


def refusal(status, retry_after):
    return Reply(status=status, headers={"Retry-After": retry_after} if retry_after else {})


@dataclass(kw_only=True)
class Trouble:
    after_pages: int = 0  # it begins once the site has served so many
    seconds: float = math.inf  # and lasts so long
    began: float = field(default=None, repr=False)

    covers_robots_txt = False

    def is_on(self, pages_served, now):
        if self.began is None and pages_served >= self.after_pages:
            self.began = now
        return self.began is not None and now < self.began + self.seconds

    def __str__(self):
        values = {each: getattr(self, each.name) for each in fields(self) if each.repr}
        shown = [f"{each.name}={value}" for each, value in values.items() if value != each.default]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(kw_only=True)
class Limit(Trouble):
    """So many requests in so many seconds: a plain limit."""

    count: int
    period: float
    kind: str  # bucket, sliding or fixed
    scope: str  # everything, POST, HTML or uncached
    cached_share: float = 0
    status: int = 429
    says_when: bool = False
    meter: object = field(default=None, repr=False)

    def __post_init__(self):
        if self.kind == "bucket":
            self.meter = Bucket(self.count / self.period, self.count, says_when=self.says_when)
        else:
            is_fixed = self.kind == "fixed"
            self.meter = Window(
                self.count, self.period, is_fixed=is_fixed, says_when=self.says_when
            )

    def reply(self, visit):
        if not self._covers(visit):
            return None
        reply = self.meter(visit)
        return Reply(status=self.status, headers=reply.headers) if type(reply) is Reply else None

    def _covers(self, visit):
        if self.scope == "POST":
            return visit.method == "POST"
        if self.scope == "HTML":
            return visit.is_html
        if self.scope == "uncached":
            return not visit.was_served and luck("cached", visit.url) >= self.cached_share
        return True


class Quota(Limit):
    """A limit that shuts a crawl out for long and does not say so, and so looks like a ban."""


@dataclass(kw_only=True)
class AtRandom(Trouble):
    """Fails a share of the attempts. The n-th attempt at a URL fares the same in every run."""

    share: float
    attempts: dict = field(default_factory=dict, repr=False)

    def strikes(self, visit):
        attempt = self.attempts[visit.url] = self.attempts.get(visit.url, 0) + 1
        return luck(type(self).__name__, self.share, visit.url, attempt) < self.share


@dataclass(kw_only=True)
class Noise(AtRandom):
    """Refusals that no pace cures: a flaky server, or banned exits behind a gateway."""

    status: int = 429
    retry_after: int = 0

    def reply(self, visit):
        return refusal(self.status, self.retry_after) if self.strikes(visit) else None


@dataclass(kw_only=True)
class Faults(AtRandom):
    """502s or timeouts."""

    hangs: bool = False

    def reply(self, visit):
        if not self.strikes(visit):
            return None
        return HANG if self.hangs else Reply(status=502)


@dataclass(kw_only=True)
class BannedProxies(Trouble):
    count: int  # of the twenty
    retry_after: int = 0

    def reply(self, visit):
        banned = [f"http://proxy{number}.test" for number in range(0, 5 * self.count, 5)]
        return refusal(429, self.retry_after) if visit.proxy in banned else None


@dataclass(kw_only=True)
class ClosedUrls(Trouble):
    """URLs that are always refused, in a section of their own or among pages that are served."""

    count: int
    where: str
    status: int = 429
    retry_after: int = 0
    urls: set = field(default_factory=set, repr=False)

    def reply(self, visit):
        return refusal(self.status, self.retry_after) if visit.url in self.urls else None


@dataclass(kw_only=True)
class Ban(Trouble):
    """Refuses everything, for a time or for good."""

    status: int = 429
    retry_after: int = 0
    covers_robots_txt: bool = False

    def reply(self, visit):
        return refusal(self.status, self.retry_after)


@dataclass(kw_only=True)
class Wall(Trouble):
    """A firewall's bare 403 for every page."""

    def reply(self, visit):
        return Reply(status=403)
