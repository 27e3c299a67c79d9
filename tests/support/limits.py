"""Sites that refuse, as routes. `least` is the least time for so many pages."""

import random
from dataclasses import dataclass, field

from .site import Reply, page


def busy(status=429, after=None):
    return Reply(status=status, headers={} if after is None else {"Retry-After": after})


@dataclass
class Refuses:
    """Refuses at random, under `closed` and through some proxies, and over an optional limit."""

    share: float = 0
    closed: str = "/closed"
    proxies: frozenset = frozenset()
    limit: object = None
    rng: random.Random = field(default_factory=lambda: random.Random(1))

    def __call__(self, hit):
        is_closed = hit.path.startswith(self.closed) or hit.proxy in self.proxies
        if is_closed or self.rng.random() < self.share:
            return busy()
        return self.limit(hit) if self.limit else page()


@dataclass
class OnlyFor:
    """A limit on one method, or on the paths with one start. All else is served."""

    limit: object
    method: str = "GET"
    start: str = "/"

    def __call__(self, hit):
        is_limited = hit.method == self.method and hit.path.startswith(self.start)
        return self.limit(hit) if is_limited else page()


@dataclass
class Bucket:
    rate: float
    burst: int = 1
    status: int = 429
    until: float = float("inf")
    says_when: bool = False
    _empty_at: float = -1e9
    refusals: int = 0

    def __call__(self, hit):
        self._empty_at = max(self._empty_at, hit.time - self.burst / self.rate)
        if hit.time < self.until and hit.time - self._empty_at < 1 / self.rate - 1e-9:
            self.refusals += 1
            wait = int(self._empty_at + 1 / self.rate - hit.time) + 1
            return Reply(
                status=self.status, headers={"Retry-After": wait} if self.says_when else {}
            )
        self._empty_at += 1 / self.rate
        return page()

    def least(self, pages):
        return (pages - self.burst) / self.rate


@dataclass
class Window:
    count: int
    seconds: float
    counts_refusals: bool = False
    is_fixed: bool = False
    says_when: bool = False
    _times: list = field(default_factory=list)
    refusals: int = 0

    def __call__(self, hit):
        start = hit.time - (hit.time % self.seconds if self.is_fixed else self.seconds)
        self._times = [time for time in self._times if time > start]
        is_refused = len(self._times) >= self.count
        if self.counts_refusals or not is_refused:
            self._times.append(hit.time)
        if not is_refused:
            return page()
        self.refusals += 1
        wait = int((start if self.is_fixed else self._times[0]) + self.seconds - hit.time) + 1
        return Reply(status=429, headers={"Retry-After": wait} if self.says_when else {})

    def least(self, pages):
        return (pages - 1) // self.count * self.seconds


@dataclass
class Chained:
    """A limit in front of routes."""

    limit: object
    routes: dict

    def __call__(self, hit):
        reply = self.limit(hit)
        return reply if isinstance(reply, Reply) else self.routes.get(hit.path, reply)


# The limit, the pages to get, and the most time and refusals as multiples of the least and of them.
LIMITS = {
    "2 a second": (Bucket(2), 400, 1.75, 0.2),
    "5 a second, a burst of 10, bare 503": (Bucket(5, 10, 503), 600, 1.75, 0.2),
    "5 a second, no burst, bare 503": (Bucket(5, 1, 503), 300, 1.75, 0.2),
    "20 a second, a burst of 20": (Bucket(20, 20), 1000, 1.75, 0.2),
    "one in 5 seconds": (Bucket(0.2), 150, 1.75, 0.5),
    "3 a minute": (Window(3, 60, is_fixed=True), 150, 2, 0.8),
    "3 a minute, evenly": (Bucket(0.05), 150, 1.75, 0.55),
    "60 in any minute": (Window(60, 60), 600, 2, 0.3),
    "the same, and refusals count": (Window(60, 60, counts_refusals=True), 600, 2.5, 0.4),
    "100 a minute, with Retry-After": (Window(100, 60, is_fixed=True, says_when=True), 600, 2, 0.3),
    "30 in any 10 seconds": (Window(30, 10), 600, 2, 0.3),
}


def under_limit(crawl, world, name, latency=0.05):
    """The time as a multiple of the least, and the refusals as a share of the pages."""
    limit, pages, _, _ = LIMITS[name]
    site = world.serve(default=limit, latency=latency)
    result = crawl(*site.urls(pages), LOG_LEVEL="INFO")
    assert (len(result.items), result.errors) == (pages, [])
    return site.hits[-1].time / limit.least(pages), site.default.refusals / pages
