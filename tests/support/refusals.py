"""Sites that refuse, for a limit or for another reason, drawn at random and held to a figure."""

import random
import tempfile
from dataclasses import dataclass, field

from scrapy.settings.default_settings import DOWNLOADER_MIDDLEWARES_BASE

from .habits import STOCK
from .limits import Bucket, Window
from .site import Reply, chain, page

HOUR = 3600
SLACK = 300  # seconds that a wrong guess may cost, beside a quarter of stock's time


@dataclass
class Refuses:
    """A route that refuses at random, for some paths or proxies, and over an optional limit."""

    rng: random.Random
    share: float = 0
    status: int = 429
    after: int = 0
    proxies: frozenset = frozenset()
    limit: object = None
    paths: object = field(default_factory=dict)
    latency: float = 0  # more for a page: refusals come back sooner

    def __call__(self, hit):
        is_closed = hit.path.startswith("/closed") or hit.proxy in self.proxies
        if is_closed or self.rng.random() < self.share:
            headers = {"Retry-After": self.after} if self.after else {}
            return Reply(status=self.status, headers=headers)
        reply = self.limit(hit) if self.limit else self.paths.get(hit.path, page())
        return reply if isinstance(reply, Reply) else Reply(reply, delay=self.latency)


class Rotates:
    """Gives each attempt the next of twenty proxies."""

    count = 0

    def process_request(self, request):
        if not request.url.endswith("/robots.txt"):
            self.count += 1
            request.meta["proxy"] = f"http://proxy{self.count % 20}.test"


@dataclass
class Case:
    route: Refuses
    paths: list
    settings: dict = field(default_factory=dict)
    proxy: str = None  # "gateway" or "rotating"
    is_hard: bool = False  # it may take an hour
    has_job: bool = False


def pages(count, prefix="/p"):
    return [f"{prefix}{number}" for number in range(count)]


def noise(rng, size):
    route = Refuses(rng, rng.uniform(0.02, 0.4), rng.choice([429, 429, 503]))
    route.after = rng.choice([0, 0, 0, 1, 5])
    return Case(route, pages(size))


def noisy_chain(rng, size):
    return Case(Refuses(rng, rng.uniform(0.02, 0.4), paths=chain(size)), ["/0"])


def banned_exits(rng, size):
    banned, after = rng.randint(1, 4), rng.choice([0, 0, 60])
    if (proxy := rng.choice(["gateway", "rotating"])) == "gateway":
        route = Refuses(rng, banned / 20, after=after)
    else:
        names = {f"http://proxy{number}.test" for number in rng.sample(range(20), banned)}
        route = Refuses(rng, after=after, proxies=names)
    return Case(route, pages(size), proxy=proxy, is_hard=bool(after))


def closed_here_and_there(rng, size):
    paths, share = pages(size), rng.choice([0.02, 0.1, 0.1, 0.5])
    block = rng.choice([1, 1, 10, 30])
    closed = pages(int(size * share), "/closed")
    for at in range(0, len(closed), block):
        place = rng.randrange(len(paths))
        paths[place:place] = closed[at : at + block]
    route = Refuses(rng, status=rng.choice([429, 429, 503]))
    return Case(route, paths, is_hard=share > 0.1)


def closed_run(rng, size):
    paths, at = pages(size), rng.choice([0, size, rng.randrange(size)])
    paths[at:at] = pages(rng.choice([5, 30, 100, size, 3 * size]), "/closed")
    return Case(Refuses(rng, status=rng.choice([429, 429, 503])), paths, has_job=rng.random() < 0.4)


def refuses_everything(rng, size):
    return Case(Refuses(rng, 1, rng.choice([429, 503])), pages(rng.choice([1, 10, size])))


def limit(rng, size):
    if rng.random() < 0.6:
        kind = Bucket(rng.choice([0.2, 1, 2, 5, 20]), rng.choice([1, 1, 5, 20]))
        kind.status, kind.says_when = rng.choice([429, 429, 503]), rng.random() < 0.3
    else:
        kind = Window(rng.choice([10, 30, 60]), rng.choice([10, 60]), is_fixed=rng.random() < 0.5)
        kind.says_when = rng.random() < 0.3
    case = Case(Refuses(rng, rng.choice([0, rng.uniform(0, 0.1)]), limit=kind), pages(size))
    if getattr(kind, "status", 429) == 429:  # through a proxy, a bare 503 is the proxy's
        case.proxy = rng.choice([None, None, "gateway"])
    return case


FAMILIES = [
    *(noise, noisy_chain, banned_exits, closed_here_and_there, closed_run, refuses_everything),
    *(limit, limit),
]


def draw(seed, size):
    rng = random.Random(seed)
    case = FAMILIES[seed % len(FAMILIES)](rng, size)
    concurrency = rng.choice([1, 2, 8, 8, 16, 32])
    case.route.latency = rng.choice([0, 0.04, 0.3])
    case.settings = {
        "CONCURRENT_REQUESTS": max(concurrency, 16),
        "CONCURRENT_REQUESTS_PER_DOMAIN": concurrency,
        "DOWNLOAD_DELAY": rng.choice([0, 0, 0, 1]),
    }
    return case


def run(crawl, world, case, **settings):
    """Pages, refusals and seconds."""
    world.sites.clear()
    world.now = 0
    site = world.serve(default=case.route, latency=0.05)
    meta = {"proxy": "http://gateway.test"} if case.proxy == "gateway" else {}
    if case.proxy == "rotating":
        settings["DOWNLOADER_MIDDLEWARES_BASE"] = DOWNLOADER_MIDDLEWARES_BASE | {Rotates: 610}
    starts = [{"url": site.url(path), "meta": meta} for path in case.paths]
    with tempfile.TemporaryDirectory() as job:
        settings |= case.settings | {"LOG_LEVEL": "INFO", "JOBDIR": job if case.has_job else None}
        result = crawl(*starts, CLOSESPIDER_TIMEOUT=86_400, **settings)
    if case.paths != ["/0"]:
        assert len(result.items + result.errors) == len(case.paths)
    return len(result.items), len(site.page_hits) - len(result.items), world.now


def hold_to_its_figure(crawl, world, seed, size):
    case = draw(seed, size)
    got, refusals, seconds = ours = run(crawl, world, case)
    stock_got, _, stock_seconds = stock = run(crawl, world, draw(seed, size), **STOCK)
    route, figures = case.route, f"{ours} against {stock}"
    if route.limit:
        assert got >= (0.99 if route.share else 1) * size, figures
        assert seconds <= 4 * max(route.limit.least(size), stock_seconds), figures
        return
    if route.paths:  # the first page that fails ends a chain, so compare the time for a page
        stock_seconds *= got / max(stock_got, 1)
        assert got == size or route.share > 0.2, figures
    else:
        assert got >= stock_got - 3 * (2 * size * route.share**3) ** 0.5, figures
    asked = refusals * route.after
    usual = 1.25 * stock_seconds + SLACK
    assert seconds <= (max(usual, HOUR) if case.is_hard else usual + asked), figures
    if route.share == 1:
        assert refusals <= 70, figures
