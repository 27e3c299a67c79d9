"""gaps at the server as a multiple of Crawl-delay, beside stock Scrapy with DOWNLOAD_SLOTS"""

from statistics import mean

from tests.support.habits import STOCK
from tests.support.site import Reply, page, rules

from .common import crawled, serving, show

DELAY = 0.4
ORIGINS = 100
BROAD_DELAY = 2
BROAD_SECONDS = 20

CONDITIONS = {
    "plain": {},
    "DOWNLOAD_DELAY the same, with jitter": {"DOWNLOAD_DELAY": DELAY},
    "AutoThrottle": {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.1},
    "one slow response": {},
}


def by_hand(sites, delay):
    return {**STOCK, "DOWNLOAD_SLOTS": {site.host: {"delay": delay} for site in sites}}


def one_origin(condition, is_ours):
    with serving() as serve:
        slow = {"/p10": Reply(page(), delay=2)} if "slow" in condition else {}
        site = serve(rules(f"Crawl-delay: {DELAY}"), slow)
        crawled(
            site.urls(25), **CONDITIONS[condition], **({} if is_ours else by_hand([site], DELAY))
        )
        return min(site.gaps) / DELAY, mean(site.gaps) / DELAY


def many_origins(is_ours):
    """Pages in the first 20 s, as a share of what the delays allow. The URLs come site by site."""
    with serving() as serve:
        sites = [serve(rules(f"Crawl-delay: {BROAD_DELAY}")) for _ in range(ORIGINS)]
        settings = {} if is_ours else by_hand(sites, BROAD_DELAY)
        starts = [url for site in sites for url in site.urls(15)]
        crawled(starts, CLOSESPIDER_TIMEOUT=BROAD_SECONDS + 1, **settings)
        end = min(hit.time for site in sites for hit in site.hits) + BROAD_SECONDS
        pages = sum(hit.time < end for site in sites for hit in site.page_hits)
        shortest = min(gap for site in sites for gap in site.gaps) / BROAD_DELAY
        return pages / (ORIGINS * BROAD_SECONDS / BROAD_DELAY), shortest


def idle_cpu_share():
    def cpu(seconds):
        with serving() as serve:
            return crawled(
                serve(rules("Crawl-delay: 200")).urls(200), CLOSESPIDER_TIMEOUT=seconds
            ).cpu

    return (cpu(22) - cpu(2)) / 20 * 100


def run(_options):
    for name, is_ours in (("ours", True), ("stock", False)):
        for condition in CONDITIONS:
            shortest, average = one_origin(condition, is_ours)
            show(f"{name}, {condition}: shortest gap", [shortest])
            show("  mean gap", [average])
        share, shortest = many_origins(is_ours)
        show(f"{name}, {ORIGINS} paced origins: share of the allowed rate", [share])
        show("  shortest gap", [shortest])
    show("CPU while 200 requests wait", [idle_cpu_share()], " %")
