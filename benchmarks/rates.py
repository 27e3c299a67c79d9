"""sites that refuse, on a virtual clock; it fails unless every page under a limit arrives"""

from scrapy.settings.default_settings import DOWNLOADER_MIDDLEWARES_BASE

from tests.support.broken import BROKEN
from tests.support.habits import STOCK
from tests.support.limits import (
    LIMITS,
    Bucket,
    Chained,
    OnlyFor,
    Refuses,
    Window,
    busy,
    under_limit,
)
from tests.support.site import chain
from tests.support.virtual import During, World

from .common import crawl_in

STARTPROJECT = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 1}


class Rotates:
    """Gives each attempt the next of twenty proxies."""

    count = 0

    def process_request(self, request):
        if not request.url.endswith("/robots.txt"):
            self.count += 1
            request.meta["proxy"] = f"http://proxy{self.count % 20}.test"


def run(_options):
    for name in LIMITS:
        world = World()
        time, refusals = under_limit(crawl_in(world), world, name)
        print(f"  {name:<40}{time:.2f} of the least time, {refusals:.0%} refusals", flush=True)
    for name in other_sites():
        print(f"  {name:<40}{figures(name)}; stock: {figures(name, **STOCK)}", flush=True)
    for name, (case, _) in BROKEN.items():
        print(f"  {name:<62}{cost(case)}; stock: {cost(case, **STOCK)}", flush=True)


def cost(case, **stock):
    world = World()
    got = case(crawl_in(world), world, **stock)
    return f"{got} pages, {world.now:.0f} s"


def other_sites():
    """By name: the site's route, the paths to ask for, the method, and settings."""
    banned = {f"http://proxy{number}.test" for number in range(2)}
    rotating = {"DOWNLOADER_MIDDLEWARES_BASE": DOWNLOADER_MIDDLEWARES_BASE | {Rotates: 610}}
    quota = Window(100, 3600, is_fixed=True, says_when=True)
    own_section = pages(500) + pages(100, "/closed/") + pages(500, "/more")
    among_served = pages(500) + pages(100, "/closed") + pages(500, "/more")
    return {
        "POST, 60 a minute": (OnlyFor(Window(60, 60), "POST"), pages(600), "POST", {}),
        "POST, 100 in 15 minutes": (OnlyFor(Window(100, 900), "POST"), pages(600), "POST", {}),
        "100 an hour, with Retry-After": (quota, pages(300), "GET", {}),
        "Paginated, 2 a second, 429": (Chained(Bucket(2, 5), chain(80)), ["/0"], "GET", {}),
        "Paginated, 2 a second, 503": (Chained(Bucket(2, 5, 503), chain(80)), ["/0"], "GET", {}),
        "15 minutes of 503": (During(3, 903, busy(503)), pages(600), "GET", STARTPROJECT),
        "10% of 429 at random": (Refuses(0.1), pages(1000), "GET", {}),
        "70% of 429 at random": (Refuses(0.7), pages(800), "GET", {}),
        "2 of 20 proxies banned": (Refuses(proxies=banned), pages(1000), "GET", rotating),
        "100 closed URLs in their own section": (Refuses(), own_section, "GET", {}),
        "100 closed URLs among served pages": (Refuses(), among_served, "GET", {}),
        "Every page is refused": (busy(), pages(1000), "GET", {}),
    }


def pages(count, prefix="/p"):
    return [f"{prefix}{number}" for number in range(count)]


def figures(name, **stock):
    route, paths, method, settings = other_sites()[name]
    world = World()
    site = world.serve(default=route, latency=0.05)
    starts = [{"url": site.url(path), "method": method} for path in paths]
    got = len(crawl_in(world)(*starts, **settings, **stock).items)
    return f"{got} pages, {len(site.page_hits) - got} refusals, {world.now:.0f} s"
