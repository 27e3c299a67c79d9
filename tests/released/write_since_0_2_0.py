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
REPORTS = {"0.2.0": "report.jsonl", "0.3.0": "report.jsonl.gz"}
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
    for queue in QUEUES:
        job = here / f"jobdir-{queue}-{scrapy.version_info[0]}.{scrapy.version_info[1]}"
        stopped_crawl(folder, JOBDIR=str(job), SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}")
    report.unlink(missing_ok=True)
    shutil.rmtree(here / "audit", ignore_errors=True)
    stopped_crawl(folder, ROBOTS_REPORT=report, ROBOTS_AUDIT=here / "audit")
    redis = RedisServer(folder)
    try:
        stopped_crawl(folder, **redis.scheduler)
        index = "follow:requests:waiting:1"
        queues = {
            key.decode(): {
                base64.b64encode(data).decode(): score
                for data, score in redis.client.zrange(key, 0, -1, withscores=True)
            }
            for key in set(redis.client.keys("follow:requests*")) - {index.encode()}
        }
        counts = {name.decode(): int(count) for name, count in redis.client.hgetall(index).items()}
        entries = {"queues": queues, "counts": counts, "turns": turn_keys(folder, redis)}
        (here / "redis.json").write_text(json.dumps(entries, indent=1) + "\n")
    finally:
        redis.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1])
