"""CPU per page of a whole crawl of real pages, as a multiple of the stock middleware's"""

import os
from contextlib import ExitStack
from itertools import cycle, islice, permutations
from statistics import median

import scrapy
from scrapy.http import HtmlResponse

from scrapy_robots_ru import page_rules
from tests.support.crawl import Follow
from tests.support.habits import STOCK
from tests.support.site import rules

from .common import crawling, files, ratios, serving, show

PAGES = 1000
CONTENDERS = {"stock": STOCK, "ours": {}, "control": STOCK}
ROBOTS_TXT = rules(*(f"Disallow: /closed{n}/" for n in range(20)), "Disallow: /*?sort=")


class DoesNotParse(Follow):
    """Each page leads to one more, so the crawl's start is a small part of it."""

    def parse(self, response):
        yield {"size": len(response.body)}
        base, _, number = response.url.rpartition("/")
        if int(number) + 8 < PAGES:
            yield scrapy.Request(f"{base}/{int(number) + 8}")


class ReadsTitle(DoesNotParse):
    def parse(self, response):
        yield {"title": response.css("title::text").get()}
        yield from super().parse(response)


class ReadsTitleAndLinks(ReadsTitle):
    def parse(self, response):
        yield {"links": response.css("a::attr(href)").getall()}
        yield from super().parse(response)


SPIDERS = {
    "parses for title and links": ReadsTitleAndLinks,
    "parses for the title alone": ReadsTitle,
    "does not parse": DoesNotParse,
}


def cpu_per_page(pages, spider, names):
    """The crawls run together on one core, so that the machine's moods hit them alike."""
    routes = {f"/{n}": body for n, body in zip(range(PAGES), cycle(pages))}
    with serving() as serve, ExitStack() as stack:
        crawls = {}
        for name in names:
            starts = serve(ROBOTS_TXT, routes).urls(8, "/")
            # No page may redirect the crawl to the site that it was saved from.
            settings = {"METAREFRESH_MAXDELAY": -1, **CONTENDERS[name]}
            crawls[name] = stack.enter_context(crawling(starts, spider, **settings))
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(crawls[name].process.pid, {max(os.sched_getaffinity(0))})
        results = {name: crawl.result(timeout=300) for name, crawl in crawls.items()}
    assert all(each.stats["response_received_count"] == PAGES + 1 for each in results.values())
    return {name: each.cpu / PAGES for name, each in results.items()}


def is_unrestricted(body):
    found = page_rules(HtmlResponse("http://example.ru/", body=body), "Webalta")
    return not (found.noindex or found.nofollow)


def run(options):
    pages = list(filter(is_unrestricted, files(options.pages)))
    for label, spider in SPIDERS.items():
        orders = islice(cycle(permutations(CONTENDERS)), options.rounds * 2)
        runs = [cpu_per_page(pages, spider, names) for names in orders]
        stock, ours, control = ([each[name] for each in runs] for name in CONTENDERS)
        show(f"a spider that {label} (stock: {median(stock) * 1000:.2f} ms)", ratios(ours, stock))
        show("  control: stock against itself", ratios(control, stock))
