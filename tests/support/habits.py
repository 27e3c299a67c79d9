"""Common habits of spiders, each crawled on a virtual clock for one figure."""

import random
import tempfile
from itertools import cycle

import scrapy
from scrapy.core.scheduler import Scheduler
from scrapy.exceptions import DontCloseSpider

from .crawl import OURS, Follow
from .site import Reply, chain, page

STOCK = {"DOWNLOADER_MIDDLEWARES": {}}


def beside_stock(habit, crawl, world):
    figures = []
    for settings in (STOCK, {}):
        world.sites.clear()
        world.now = 0
        figures.append(habit(crawl, world, LOG_LEVEL="INFO", **settings))
    return figures


class RotatesProxies:
    slots = cycle(f"proxy{number}" for number in range(20))

    def process_request(self, request):
        request.meta["download_slot"] = next(self.slots)


def slot_for_each_proxy(crawl, world, **settings):
    """seconds for 400 pages, with a slot for each proxy"""
    middlewares = settings.pop("DOWNLOADER_MIDDLEWARES", {OURS: 100}) | {RotatesProxies: 610}
    site = world.serve(latency=0.1)
    settings |= {"DOWNLOADER_MIDDLEWARES": middlewares, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    assert len(crawl(*site.urls(400), **settings).items) == 400
    return site.hits[-1].time


def shared_slot(crawl, world, **settings):
    """seconds for a site's four pages, beside 40 sites that share a delayed slot"""
    sharing, other = [world.serve() for _ in range(40)], world.serve(routes=chain(4))
    meta = {"download_slot": "shared"}
    urls = [url for site in sharing for url in site.urls(3)]
    starts = [other.url("/0"), *({"url": url, "meta": meta} for url in urls)]
    slots = {"DOWNLOAD_SLOTS": {"shared": {"delay": 1}}, "RANDOMIZE_DOWNLOAD_DELAY": False}
    crawl(*starts, **slots, **settings)
    assert len(other.pages) == 4
    return other.hits[-1].time


class Lazy(Follow):
    """The recipe in Scrapy's manual."""

    async def start(self):
        async for request in super().start():
            if self.crawler.engine.needs_backout():
                await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
            self.crawler.stats.inc_value("starts_read")
            yield request


def lazy_start(crawl, world, **settings):
    """start requests that a lazy start() has read at 100 items"""
    starts = world.serve(latency=0.1).urls(5000)
    return crawl(*starts, spider=Lazy, CLOSESPIDER_ITEMCOUNT=100, **settings).stats["starts_read"]


class Refills(Scheduler):
    batches = 0

    def next_request(self):
        if (request := super().next_request()) is None and self.batches < 10:
            self.batches += 1
            for number in range(40):
                self.enqueue_request(scrapy.Request(f"http://site{self.batches}.test/{number}"))
            return super().next_request()
        return request


def refilling_scheduler(crawl, world, **settings):
    """seconds for 400 pages from a scheduler that refills itself"""
    sites = [world.serve(latency=0.1) for _ in range(10)]
    assert len(crawl(SCHEDULER=Refills, **settings).items) == 400
    return max(site.hits[-1].time for site in sites)


class FedOnIdle(Follow):
    async def start(self):
        self.crawler.signals.connect(self.idle, scrapy.signals.spider_idle)
        self.feed()
        yield None

    def feed(self):
        for url in self.starts.pop(0):
            self.crawler.engine.crawl(scrapy.Request(url, errback=self.failed))

    def idle(self):
        if self.starts:
            self.feed()
            raise DontCloseSpider


def fed_on_idle(crawl, world, **settings):
    """seconds to the last healthy page of eight batches on spider_idle, each with a dead site"""
    healthy = world.serve(latency=0.1)
    dead = [world.serve(Reply(status=503)) for _ in range(8)]
    batches = [[*healthy.urls(10, f"/{n}-"), *site.urls(3)] for n, site in enumerate(dead)]
    result = crawl(*batches, spider=FedOnIdle, **settings)
    assert (len(healthy.pages), len(result.items + result.errors)) == (80, 104)
    return healthy.hits[-1].time


def page_budget(crawl, world, **settings):
    """pages within CLOSESPIDER_PAGECOUNT=300, beside 30 sites whose robots.txt answers 503"""
    down = [world.serve(Reply(status=503)) for _ in range(30)]
    healthy = world.serve(latency=1)
    starts = [*(site.url() for site in down), *healthy.urls(400)]
    return len(crawl(*starts, CLOSESPIDER_PAGECOUNT=300, **settings).items)


class Prioritizes(Follow):
    def parse(self, response):
        yield {"url": response.url}
        for href in response.css("a::attr(href)").getall():
            yield response.follow(href, priority=int(href[2:]) % 40)


def many_priorities(crawl, world, **settings):
    """CPU seconds with JOBDIR, 60 sites and 40 priorities"""
    paths = [f"/p{number}" for number in range(40)]
    random.Random(0).shuffle(paths)
    starts = [world.serve(routes={"/": page(*paths)}).url() for _ in range(60)]
    with tempfile.TemporaryDirectory() as job:
        return crawl(*starts, spider=Prioritizes, **{"JOBDIR": job} | settings).cpu


def dead_names(crawl, world, **settings):
    """CPU seconds for 1,500 names that do not resolve"""
    starts = [f"http://typo{number}.test/" for number in range(1500)]
    result = crawl(*starts, clean=False, **settings)
    assert len(result.errors) == 1500
    return result.cpu
