"""Writes the stored data beside it. It is run with a released package first on the path:

git archive 4d7b7d1 scrapy_robots_ru | tar -x -C RELEASE
cp -r tests RELEASE && cd RELEASE && python -m tests.released.write
"""

import base64
import json
import tempfile
from pathlib import Path

import scrapy

from tests.support.crawl import Crawl, Follow
from tests.support.redis_server import RedisServer
from tests.support.site import Site, page, rules, tag
from tests.support.virtual import World

HERE = Path(__file__).parent
ROBOTS = rules("Disallow: /no", "Crawl-delay: 100", "Clean-param: ref")
LINKS = ["/no", "/hidden", "/clean?ref=1", *(f"/p{number}" for number in range(6))]
QUEUES = ["DownloaderAwarePriorityQueue", "ScrapyPriorityQueue"]


def shop(world):
    routes = {"/": page(*LINKS, head=tag("noindex")), "/hidden": tag("noindex")}
    return world.serve(ROBOTS, routes, host="shop.test")


def stopped_crawl(folder, **settings):
    """It fetches the home page, and stops with every link waiting for its turn."""
    world = World()
    settings |= {"world": world, "CLOSESPIDER_TIMEOUT": 50, "ROBOTS_CLEAN_PARAM": True}
    Crawl(Path(folder, "crawl"), Follow, [shop(world).url()], settings).result()


def main(folder):
    for queue in QUEUES:
        job = HERE / f"jobdir-{queue}-{scrapy.version_info[0]}.{scrapy.version_info[1]}"
        stopped_crawl(folder, JOBDIR=str(job), SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}")
    (HERE / "report.jsonl").unlink(missing_ok=True)
    stopped_crawl(folder, ROBOTS_REPORT=HERE / "report.jsonl")
    redis = RedisServer(folder)
    try:
        stopped_crawl(folder, **redis.scheduler)
        site = Site("127.0.0.1", {"/robots.txt": ROBOTS})
        Crawl(Path(folder, "crawl"), Follow, [site.url()], {"ROBOTS_REDIS_URL": redis.url}).result()
        queued = redis.client.zrange("follow:requests", 0, -1, withscores=True)
        entries = {
            "rules": redis.client.get(f"robotstxt:rules:{site.origin}").decode(),
            "requests": {base64.b64encode(data).decode(): score for data, score in queued},
        }
        (HERE / "redis.json").write_text(json.dumps(entries, indent=1) + "\n")
    finally:
        redis.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
