"""Writes the folder of a release, such as 0.3.0. It is run as write.py is, with that argument."""

import base64
import json
import shutil
import sys
import tempfile
from pathlib import Path

import scrapy

from tests.support.crawl import Crawl, Follow
from tests.support.redis_server import RedisServer
from tests.support.site import Reply, Site, page, rules, tag
from tests.support.virtual import World

from .write import QUEUES

HERE = Path(__file__).parent
REPORTS = {
    "0.2.0": "report.jsonl",
    "0.3.0": "report.jsonl.gz",
    "0.4.0": "report.jsonl",
    "0.5.0": "report.jsonl",
}
PATHS = [f"/p{number}" for number in range(6)]


def sites(world):
    """Paced, open, down and paused."""
    home = page("/no", *PATHS, head=tag("noindex"))
    return [
        world.serve(rules("Disallow: /no", "Crawl-delay: 100"), {"/": home}, host="paced.test"),
        world.serve(routes={"/": page(*PATHS)}, host="open.test"),
        world.serve(host="down.test"),
        world.serve(host="paused.test"),
    ]


def stopped_crawl(folder, **settings):
    """It stops with every one of PATHS still to fetch from each site."""
    world = World()
    paced, opened, down, paused = sites(world)
    opened.routes["/"] = Reply(page(*PATHS), delay=60)  # its links come as the crawl closes
    down.routes["/robots.txt"] = Reply(status=503)
    paused.default = Reply(status=429, headers={"Retry-After": 250})
    starts = [paced.url(), opened.url(), *map(down.url, PATHS), *map(paused.url, PATHS)]
    settings |= {"world": world, "CLOSESPIDER_TIMEOUT": 50, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    Crawl(Path(folder, "crawl"), Follow, starts, settings).result()


def crawl_with_private_keys(folder, **settings):
    """It stops with links that had no Referer, and with a request that was refused once."""
    world = World()
    linking = world.serve(rules("Disallow: /no"), host="linking.test")
    linking.routes["/"] = Reply(page("/no", "/p0"), delay=60)
    refusing = world.serve(host="refusing.test")
    refusing.default = Reply(status=429, headers={"Retry-After": 250})
    starts = [linking.url(), {"url": refusing.url("/p0"), "meta": {"own": 1}}]
    settings |= {"world": world, "CLOSESPIDER_TIMEOUT": 50, "REFERRER_POLICY": "no-referrer"}
    Crawl(Path(folder, "crawl"), Follow, starts, settings).result()


def stored_queues(redis):
    """scrapy-redis's queue, and the backlogs beside it."""
    index = "follow:requests:waiting:1"
    queues = {
        key.decode(): {
            base64.b64encode(data).decode(): score
            for data, score in redis.client.zrange(key, 0, -1, withscores=True)
        }
        for key in set(redis.client.keys("follow:requests*")) - {index.encode()}
    }
    counts = {name.decode(): int(count) for name, count in redis.client.hgetall(index).items()}
    return {"queues": queues, "counts": counts}


def turn_keys(folder, redis):
    """What is left in Redis of one turn of a site that has several names."""
    proxy = Site("127.0.0.1", {}, default=rules("Crawl-delay: 100"))
    settings = {"ROBOTS_REDIS_URL": redis.url}
    start = {"url": "http://shop.test/", "meta": {"proxy": proxy.origin}}
    Crawl(Path(folder, "crawl"), Follow, [start], settings).result()
    proxy.close()
    keys = redis.client.keys("robotstxt:turn:*") + redis.client.keys("robotstxt:site:*")
    return {key.decode(): [redis.client.get(key).decode(), redis.client.pttl(key)] for key in keys}


def main(folder, release):
    here, report = HERE / release, HERE / release / REPORTS[release]
    version = f"{scrapy.version_info[0]}.{scrapy.version_info[1]}"
    has_private_keys = release == "0.4.0"  # the last to leave them in the meta that a callback sees
    if has_private_keys:
        crawl_with_private_keys(folder, JOBDIR=str(here / f"jobdir-private-keys-{version}"))
    for queue in QUEUES:
        job = here / f"jobdir-{queue}-{version}"
        stopped_crawl(folder, JOBDIR=str(job), SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}")
    report.unlink(missing_ok=True)
    shutil.rmtree(here / "audit", ignore_errors=True)
    stopped_crawl(folder, ROBOTS_REPORT=report, ROBOTS_AUDIT=here / "audit")
    redis = RedisServer(folder)
    try:
        stopped_crawl(folder, **redis.scheduler)
        entries = stored_queues(redis) | {"turns": turn_keys(folder, redis)}
        if has_private_keys:
            redis.client.flushall()
            crawl_with_private_keys(folder, **redis.scheduler)
            entries["private keys"] = stored_queues(redis)
        (here / "redis.json").write_text(json.dumps(entries, indent=1) + "\n")
    finally:
        redis.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1])
