"""real robots.txt files, for one agent"""

import random
import time
from functools import partial
from statistics import median

from protego import Protego

from scrapy_robots_ru import RobotsTxt
from tests.support.urls import SITE, urls_for

from .common import files, interleaved, ratios, show, traced

AGENT = "Webalta"
URLS_PER_FILE = 40

# Name: how to parse a body, and how to check a list of URLs.
PEERS = {
    "ours": (
        lambda body: RobotsTxt.parse(body, AGENT),
        lambda robots, urls: [robots.allowed(url) for url in urls],
    ),
    "Protego": (
        lambda body: Protego.parse(body.decode("utf-8-sig", "ignore")),  # as Scrapy does
        lambda robots, urls: [robots.can_fetch(url, AGENT) for url in urls],
    ),
}
try:
    from fastrobots import Robots, url_path
except ImportError:
    pass
else:
    PEERS["fastrobots"] = (
        lambda body: Robots.parse(body.decode("utf-8-sig", "ignore")),
        lambda robots, urls: [robots.allowed(url_path(url), AGENT) for url in urls],
    )


def parse_all(peer, bodies):
    parse, check = PEERS[peer]
    parsed = [parse(body) for body in bodies]
    for robots in parsed:
        check(robots, [SITE + "/first"])  # work done lazily counts as parsing
    return parsed


def seconds(peer, bodies, urls):
    start = time.process_time()
    parsed = parse_all(peer, bodies)
    middle = time.process_time()
    for robots, its_urls in zip(parsed, urls, strict=True):
        PEERS[peer][1](robots, its_urls)
    return middle - start, time.process_time() - middle


def run(options):
    bodies, rng = files(options.robots), random.Random(0)
    urls = [urls_for(body, rng, URLS_PER_FILE, derived=0.25) for body in bodies]
    runs = {peer: partial(seconds, peer, bodies, urls) for peer in PEERS}
    results = interleaved(options.rounds, runs)
    for at, (task, count) in enumerate([("parse", 1), ("check a URL", URLS_PER_FILE)]):
        times = {peer: [each[at] for each in results[peer]] for peer in PEERS}
        for peer in PEERS:
            microseconds = median(times[peer]) / len(bodies) / count * 1e6
            label = f"{task}: {peer} ({microseconds:.1f} µs), times faster than Protego"
            show(label, ratios(times["Protego"], times[peer]))
    # tracemalloc does not see what Rust allocates.
    ours, theirs = (traced(partial(parse_all, peer, bodies))[0] for peer in ("ours", "Protego"))
    show(
        f"memory per origin ({ours / len(bodies):.0f} B), times less than Protego", [theirs / ours]
    )
    if "fastrobots" not in PEERS:
        print("  fastrobots is not installed; it has a wheel for Python 3.12")
