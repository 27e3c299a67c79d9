"""memory over 100,000 origins, each with a Crawl-delay; a handler answers in place of a network"""

import asyncio
import gc
import tempfile
import time

import scrapy
from scrapy.http import Response

from scrapy_robots_ru.crawl import RobotsCrawl
from tests.support.crawl import Follow
from tests.support.site import rules

from .common import crawled, peak_megabytes

ORIGINS = 100_000
STEP = 10_000
ROBOTS_TXT = rules("Crawl-delay: 1", *(f"Disallow: /closed{n}/" for n in range(30))).encode()


class Handler:
    lazy = True

    async def download_request(self, request):
        return Response(request.url, body=ROBOTS_TXT)

    async def close(self):
        pass


class Broad(Follow):
    async def start(self):
        for number in range(32):
            yield self.request(number)

    def request(self, number):
        # The duplicate filter would grow with the crawl, whatever the middleware does.
        url = f"http://site{number}.invalid/"
        return scrapy.Request(url, dont_filter=True, cb_kwargs={"number": number})

    async def parse(self, response, number):
        if number + 32 < ORIGINS:
            yield self.request(number + 32)
        if (number + 1) % STEP == 0:
            cpu = time.process_time()
            await asyncio.sleep(1.5 * (number + 1 == ORIGINS))  # until the last turn is over
            self.note(number + 1, cpu)

    def note(self, count, cpu):
        gc.collect()
        crawl = RobotsCrawl.of(self.crawler)
        self.result.notes.append(
            f"{count:7} origins: {peak_megabytes():4.0f} MB, "
            f"{cpu:4.0f} s CPU, {len(list(crawl.downloading.origins))} stored, "
            f"{len(crawl.downloading.tickets.by_request)} tickets, "
            f"{len(crawl.context.clock._timers)} timers, {len(crawl.context.clock._tasks)} tasks, "
            f"{len(self.crawler.stats.get_stats())} stats, "
            f"{len(self.crawler.engine.downloader.slots)} of Scrapy's slots"
        )


def run(_options):
    settings = {"DOWNLOAD_HANDLERS": {"http": Handler}, "COOKIES_ENABLED": False}
    with tempfile.NamedTemporaryFile() as summary:
        for label, path in (("Without ROBOTS_SUMMARY", None), ("With it", summary.name)):
            print(f"  {label}", flush=True)
            for line in crawled([], spider=Broad, ROBOTS_SUMMARY=path, **settings).notes:
                print(" ", line)
