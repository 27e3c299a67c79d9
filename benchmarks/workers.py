"""three workers with 300 pages each meet one limit of a real nginx, in real time"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.habits import STOCK
from tests.support.nginx import access_log, limited_nginx
from tests.support.redis_server import RedisServer

from .common import crawling

WORKERS = 3
PAGES = 300
RATE = "20r/s"


def run(_options):
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder))
        try:
            print(f"  {'With Redis':<20}{figures(ROBOTS_REDIS_URL=redis.url)}", flush=True)
        finally:
            redis.stop()
    print(f"  {'Without Redis':<20}{figures()}", flush=True)
    print(f"  {'Stock':<20}{figures(**STOCK)}", flush=True)


def figures(**settings):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o755)
        origin = stack.enter_context(limited_nginx(folder, RATE))
        began = time.monotonic()
        crawls = [
            stack.enter_context(crawling(urls(origin, worker), **settings))
            for worker in range(WORKERS)
        ]
        pages = sum(len(crawl.result(timeout=900).items) for crawl in crawls)
        refusals = sum(hit.status == 503 for hit in access_log(folder))
        return f"{pages} pages, {refusals} refusals, {time.monotonic() - began:.0f} s"


def urls(origin, worker):
    return [f"{origin}/p{worker}-{number}" for number in range(PAGES)]
