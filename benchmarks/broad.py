"""10,000 origins on a virtual clock, all healthy or 18% paced and 4% down"""

import random

from tests.support.habits import STOCK
from tests.support.site import HANG, Reply, rules
from tests.support.virtual import NO_DNS, REFUSED, World

from .common import crawled, show

ORIGINS = 10_000
URLS = 5
SECONDS = 300
DELAY = 10
HEALTHY, PACED = rules("Disallow: /closed"), rules(f"Crawl-delay: {DELAY}")
DOWN = [Reply(status=503), REFUSED, NO_DNS, HANG]


def pages_and_cpu(is_mixed, settings, spread=0.5):
    """The URLs come site by site, and the time ends before they do."""
    troubled = [PACED] * (ORIGINS * 18 // 100) + DOWN * (ORIGINS // 100) if is_mixed else []
    kinds = troubled + [HEALTHY] * (ORIGINS - len(troubled))
    random.Random(0).shuffle(kinds)
    world, rng = World(), random.Random(1)
    sites = [world.serve(robots, latency=rng.uniform(1 - spread, 1 + spread)) for robots in kinds]
    starts = [url for site in sites for url in site.urls(URLS)]
    options = {"CONCURRENT_REQUESTS": 100, "CLOSESPIDER_TIMEOUT": SECONDS, **settings}
    result = crawled(starts, world=world, **options)
    pages = sum(hit.time < SECONDS for site in sites for hit in site.page_hits)
    return pages, result.cpu / len(result.items)


def run(_options):
    healthy, mixed = (pages_and_cpu(is_mixed, {}) for is_mixed in (False, True))
    stock = pages_and_cpu(False, STOCK)
    show(f"pages, as a share of the {healthy[0]} with healthy sites only", [mixed[0] / healthy[0]])
    print(f"  stock Scrapy on the healthy sites: {stock[0]} pages, {stock[1] * 1000:.2f} ms each")
    show("CPU per page as a multiple of that: healthy", [healthy[1] / stock[1]])
    show("  with paced and dead sites", [mixed[1] / stock[1]])
    # In lockstep, Scrapy takes in a full batch before any of its robots.txt fetches count.
    healthy, mixed = (pages_and_cpu(is_mixed, {}, spread=0)[0] for is_mixed in (False, True))
    show(f"every answer in exactly 1 s: pages, as a share of {healthy}", [mixed / healthy])
