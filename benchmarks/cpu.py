"""CPU per page of a whole crawl of real pages, as a multiple of the stock middleware's"""

import os
import tempfile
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


def cpu_per_page(pages, spider, contenders):
    """The crawls run together on one core, so that the machine's moods hit them alike."""
    routes = {f"/{n}": body for n, body in zip(range(PAGES), cycle(pages))}
    with serving() as serve, ExitStack() as stack:
        crawls = {}
        for name, own_settings in contenders:
            starts = serve(ROBOTS_TXT, routes).urls(8, "/")
            # No page may redirect the crawl to the site that it was saved from.
            settings = {"METAREFRESH_MAXDELAY": -1, **own_settings}
            crawls[name] = stack.enter_context(crawling(starts, spider, **settings))
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(crawls[name].process.pid, {max(os.sched_getaffinity(0))})
        results = {name: crawl.result(timeout=300) for name, crawl in crawls.items()}
    assert all(each.stats["response_received_count"] == PAGES + 1 for each in results.values())
    return {name: each.cpu / PAGES for name, each in results.items()}


def is_unrestricted(body):
    found = page_rules(HtmlResponse("http://example.ru/", body=body), "Webalta")
    return not (found.noindex or found.nofollow)


def compare(pages, spider, rounds, base, other):
    """The CPU per page with the settings `base`, and as multiples of it, that with `other` and
    that of a control: `base` once more."""
    contenders = {"base": base, "other": other, "control": base}
    orders = islice(cycle(permutations(contenders.items())), rounds * 2)
    runs = [cpu_per_page(pages, spider, order) for order in orders]
    of_base, of_other, of_control = ([each[name] for each in runs] for name in contenders)
    return median(of_base), ratios(of_other, of_base), ratios(of_control, of_base)


def show_summary(pages, rounds):
    """The spider that does the least shows a cost the most."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"ROBOTS_SUMMARY": f"{folder}/summary.jsonl"}
        cpu, summary, control = compare(pages, DoesNotParse, rounds, {}, settings)
    show(f"ROBOTS_SUMMARY, as a multiple of ours without it ({cpu * 1000:.2f} ms)", summary)
    show("  control: ours against itself", control)


def run(options):
    pages = list(filter(is_unrestricted, files(options.pages)))
    for label, spider in SPIDERS.items():
        cpu, ours, control = compare(pages, spider, options.rounds, STOCK, {})
        show(f"a spider that {label} (stock: {cpu * 1000:.2f} ms)", ours)
        show("  control: stock against itself", control)
    show_summary(pages, options.rounds)
