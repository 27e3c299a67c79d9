"""the time for a healthy site, crawled link by link, as a multiple of its time alone"""

import time
from functools import partial

from tests.support.habits import STOCK
from tests.support.site import HANG, Reply, page, rules

from .common import crawling, interleaved, ratios, serving, show

LINKS = 100
LATENCY = 0.02
GIVE_UP_AFTER = 20

NEIGHBOURS = {"a robots.txt that hangs": HANG, "Crawl-delay: 5": rules("Crawl-delay: 5")}
BY_HAND = {**STOCK, "DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 5}}}


def healthy_seconds(neighbour, settings):
    """From the crawl's first request to the healthy site's last; 200 other URLs come first."""
    with serving() as serve:
        slow = serve(neighbour)
        chain = {f"/{n}": Reply(page(f"/{n + 1}"), delay=LATENCY) for n in range(LINKS - 1)}
        healthy = serve(rules(), chain)
        starts = [*slow.urls(200 if neighbour else 0), healthy.url("/0")]
        deadline = time.monotonic() + GIVE_UP_AFTER
        with crawling(starts, **settings):
            while len(healthy.hits) <= LINKS and time.monotonic() < deadline:
                time.sleep(0.1)
        if len(healthy.hits) <= LINKS:
            return None, len(healthy.pages)
        return healthy.hits[-1].time - min(hit.time for hit in slow.hits + healthy.hits), LINKS


def run(options):
    neighbours = {"alone": None, "control: alone again": None, **NEIGHBOURS}
    runs = {name: partial(healthy_seconds, each, {}) for name, each in neighbours.items()}
    results = {
        name: [s for s, _ in each] for name, each in interleaved(options.rounds, runs).items()
    }
    alone = results.pop("alone")
    show("alone", alone, " s")
    for name, seconds in results.items():
        show(f"ours beside {name}" if name in NEIGHBOURS else name, ratios(seconds, alone))
    for (name, neighbour), settings in zip(NEIGHBOURS.items(), (STOCK, BY_HAND), strict=True):
        seconds, pages = healthy_seconds(neighbour, settings)
        if seconds:
            show(f"stock beside {name}", [seconds / alone[0]])
        else:
            print(f"  stock beside {name}: {pages} of {LINKS} pages in {GIVE_UP_AFTER} s")
