"""Sites with broken pages and no limit. Each case crawls one, and returns the pages that it got."""

import tempfile

from scrapy import Request

from .crawl import Follow
from .limits import busy
from .site import page

LATENCY = 0.1
BROKEN = {}  # each case, with the most seconds that it may take longer than stock Scrapy


def case(most_seconds):
    def register(function):
        BROKEN[function.__doc__] = function, most_seconds
        return function

    return register


def with_dead(world, numbers, reply, prefix="/p", **routes):
    dead = {f"{prefix}{number}": reply for number in numbers}
    return world.serve(routes=dead | routes, latency=LATENCY)


@case(120)
def scattered(crawl, world, **settings):
    """110 of 900 pages answer 503"""
    site = with_dead(world, range(5, 885, 8), busy(503))
    return len(crawl(*site.urls(900), **settings).items)


@case(120)
def last(crawl, world, **settings):
    """The last 7 of 70 answer 503"""
    site = with_dead(world, range(63, 70), busy(503))
    return len(crawl(*site.urls(70), **settings).items)


class ProductsFirst(Follow):
    def parse(self, response):
        yield {"url": response.url}
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link, priority=10 * link.startswith("/p"), errback=self.failed)


def shop(world):
    """Twenty lists, each of which leads to twenty products and to the next list."""
    lists = {
        f"/list{n}": page(*(f"/p{20 * n + each}" for each in range(20)), f"/list{(n + 1) % 20}")
        for n in range(20)
    }
    return with_dead(world, range(10, 390, 20), busy(), **lists)


@case(130)
def products(crawl, world, **settings):
    """19 of 400 products answer 429, and go before their lists"""
    result = crawl(shop(world).url("/list0"), spider=ProductsFirst, **settings)
    return sum(path.startswith("/p") for path in result.kept)


class ListsItems(Follow):
    def parse(self, response):
        *links, following = response.css("a::attr(href)").getall()
        yield from ({"url": response.urljoin(link)} for link in links)
        yield response.follow(following)


@case(130)
def item_pages(crawl, world, **settings):
    """The same products as item pages"""
    site = shop(world)
    settings["ROBOTS_ITEM_URL_FIELD"] = "url"
    return len(crawl(site.url("/list0"), spider=ListsItems, **settings).items)


class FetchesPrices(Follow):
    async def parse(self, response):
        await self.crawler.engine.download_async(Request(response.url.replace("/p", "/cost")))
        yield {"url": response.url}


@case(130)
def inline(crawl, world, **settings):
    """20 of 600 downloads in callbacks answer 429"""
    site = with_dead(world, range(10, 600, 30), busy(), "/cost")
    return len(crawl(*site.urls(600), spider=FetchesPrices, **settings).items)


@case(10 * 30 + 130)
def inline_that_ask(crawl, world, **settings):
    """10 of 100 such downloads answer 429 with Retry-After: 30"""
    site = with_dead(world, range(5, 100, 10), busy(after=30), "/cost")
    settings["CONCURRENT_REQUESTS"] = 1
    return len(crawl(*site.urls(100), spider=FetchesPrices, **settings).items)


class HasFiles(Follow):
    def parse(self, response):
        yield {"url": response.url, "file_urls": [response.url.replace("/p", "/file")]}


@case(130)
def files(crawl, world, **settings):
    """20 of 600 files answer 429"""
    site = with_dead(world, range(10, 600, 30), busy(), "/file")
    return stored_files(crawl, site.urls(600), **settings)


def stored_files(crawl, urls, **settings):
    settings["ITEM_PIPELINES"] = {"scrapy.pipelines.files.FilesPipeline": 1}
    settings["clean"] = False  # the pipeline logs each failed file as an ERROR
    with tempfile.TemporaryDirectory() as store:
        result = crawl(*urls, spider=HasFiles, FILES_STORE=store, **settings)
    return sum(len(item["files"]) for item in result.items)


@case(130)
def delayed_files(crawl, world, **settings):
    """20 of 100 files answer 503, under startproject's settings"""
    site = with_dead(world, range(2, 100, 5), busy(503), "/file")
    settings |= {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 1}
    return stored_files(crawl, site.urls(100), **settings)


class WalksIds(Follow):
    def parse(self, response):
        yield {"url": response.url}
        yield from self.after(response.url)

    def failed(self, failure):
        yield from self.after(failure.request.url)

    def after(self, url):
        base, _, number = url.rpartition("/p")
        if int(number) < 39:
            yield Request(f"{base}/p{int(number) + 1}", errback=self.failed)


@case(120 + 10 * 10)
def flaky_and_dead(crawl, world, **settings):
    """Of 40 pages in a chain, 5 answer 503 twice, and 5 always"""
    flaky = {f"/p{number}": [busy(503), busy(503), page()] for number in range(2, 40, 8)}
    site = with_dead(world, range(6, 40, 8), busy(503), **flaky)
    return len(crawl(site.url("/p0"), spider=WalksIds, **settings).items)


@case(70 * 30 + 120)
def row(crawl, world, **settings):
    """70 in a row of 300 answer 429 with Retry-After: 30"""
    site = with_dead(world, range(50, 120), busy(after=30))
    return len(crawl(*site.urls(300), **settings).items)


@case(125)
def one_that_asks(crawl, world, **settings):
    """One of 100 answers 429 with Retry-After: 120"""
    site = with_dead(world, [30], busy(after=120))
    return len(crawl(*site.urls(100), **settings).items)


@case(125)
def last_one_asks(crawl, world, **settings):
    """The last of 100 answers 429 with Retry-After: 120"""
    site = with_dead(world, [99], busy(after=120))
    return len(crawl(*site.urls(100), **settings).items)


@case(130)
def one_host(crawl, world, **settings):
    """One of 50 hosts answers 429 for its last page, with a JOBDIR"""
    sites = [with_dead(world, [5] if number == 7 else [], busy()) for number in range(50)]
    with tempfile.TemporaryDirectory() as job:
        result = crawl(*(url for site in sites for url in site.urls(6)), JOBDIR=job, **settings)
    assert result.stats["finish_reason"] == "finished"
    return len(result.items)
