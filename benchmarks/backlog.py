"""a healthy site beside 1,000,000 queued URLs of another, and the memory that they take"""

import tempfile
import time
from pathlib import Path
from statistics import median

import scrapy

from tests.support.crawl import Follow
from tests.support.habits import STOCK
from tests.support.site import Reply, page, rules
from tests.support.virtual import sleep

from .common import crawled, peak_megabytes, serving, show

URLS = 1_000_000
LINKS = 100
CHAINS = 5
SLOW = rules("Crawl-delay: 10")
BY_HAND = {**STOCK, "DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 10}}}


class Beside(Follow):
    """Crawls the healthy site link by link, fills the queue, and crawls that site again."""

    async def start(self):
        other, healthy = self.starts
        alone = healthy and await self.seconds(f"{healthy}/alone")
        for number in range(URLS):
            self.crawler.engine.crawl(scrapy.Request(f"{other}/catalog/item-{number}"))
            if not number % 1000:
                await sleep(0)
        beside = healthy and await self.seconds(f"{healthy}/beside")
        self.result.notes = alone, beside, peak_megabytes()
        self.crawler.engine.crawl(scrapy.Request("data:,", self.stop, priority=1))
        yield None

    async def seconds(self, stem):
        times = []
        for chain in range(CHAINS):
            self.ended, started = None, time.monotonic()
            self.follow(f"{stem}{chain}", 0)
            while not self.ended:
                await sleep(0.1)
            times.append(self.ended - started)
        return median(times)

    def follow(self, stem, number):
        if number == LINKS:
            self.ended = time.monotonic()
        else:
            arguments = {"stem": stem, "number": number + 1}
            request = scrapy.Request(f"{stem}/{number}", self.arrived, cb_kwargs=arguments)
            self.crawler.engine.crawl(request)

    def arrived(self, response, stem, number):
        self.follow(stem, number)

    def stop(self, response):
        raise scrapy.exceptions.CloseSpider


def measure(robots, on_disk, settings=None):
    """Stock Scrapy is measured for memory alone."""
    with serving() as serve, tempfile.TemporaryDirectory() as folder:
        other, healthy = serve(robots), serve(rules(), default=Reply(page(), delay=0.02))
        starts = [other.origin, None if settings else healthy.origin]
        job = {"JOBDIR": str(Path(folder, "job"))} if on_disk else {}
        return crawled(starts, spider=Beside, **job, **settings or {}).notes


def run(_options):
    for name, robots, on_disk in [
        ("Crawl-delay: 10, in memory", SLOW, False),
        ("Crawl-delay: 10, JOBDIR", SLOW, True),
        ("robots.txt answers 503, JOBDIR", Reply(status=503), True),
    ]:
        alone, beside, megabytes = measure(robots, on_disk)
        show(f"{name}: a multiple of {alone:.1f} s alone", [beside / alone])
        show("  peak memory", [megabytes], " MB")
    for name, on_disk in (("in memory", False), ("JOBDIR", True)):
        show(f"stock, {name}: peak memory", [measure(SLOW, on_disk, BY_HAND)[2]], " MB")
