"""Runs a plan, with its stops and resumes, and gathers what happened."""

import copy
import math
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from tests.support.crawl import OURS, REACTORS, Crawl
from tests.support.site import ROBOTS
from tests.support.virtual import World

from .server import DOWNLOAD_TIMEOUT, Server
from .spider import Files, FirstPipeline, LastPipeline, PlannedSpider, RotatingProxies

KEPT = "robots_unreachable"  # the finish reason of a crawl that keeps requests for later
RESUMES = 2  # of such a crawl, before its user gives the rest up
BREAK = 3600  # seconds before each
DAY = 86_400


class History:
    """All the runs of one plan, with the package or with Scrapy's own middleware."""

    def __init__(self, plan, *, is_stock=False):
        self.plan = plan
        self.pages = plan.pages
        self.runs = []  # a journal for each
        self.gave_up_at = math.inf  # when the user resumed with ROBOTS_UNREACHABLE_WAIT=0
        self._is_stock = is_stock
        self._world = World()
        for host, site in plan.sites.items():
            server = Server(copy.deepcopy(site), plan.pages)
            self._world.serve(
                routes={ROBOTS: server}, host=host, default=server, latency=site.latency
            )
        with tempfile.TemporaryDirectory() as folder:
            self._folder = Path(folder)
            self._run_to_the_end()
        self.answers = {host: site.default.answers for host, site in self._world.sites.items()}
        self.answers_for = _by_url(answer for each in self.answers.values() for answer in each)
        self.losses_of = _by_url(loss for run in self.runs for loss in run.losses)
        self.arrived = {url for run in self.runs for url in run.pages + run.files}
        self.served = {
            url for url, answers in self.answers_for.items() if any(a.is_served for a in answers)
        }
        self.items = [item for run in self.runs for item in run.items]

    @cached_property
    def stock(self):
        """Stock Scrapy's history, without stops. It is run only if a statement asks for it."""
        return History(self.plan, is_stock=True)

    @property
    def is_complete(self):
        """Whether the crawl went on to its end."""
        last = self.runs[-1]
        return last.stopped_at is None and last.finish_reason == "finished"

    def answers_about(self, page):
        """The answers for a page and for its redirect."""
        return [answer for url in page.urls for answer in self.answers_for[url]]

    def is_first_refusal(self, answer):
        """Whether it is a refusal, and the first for its URL."""
        refusals = (each for each in self.answers_for[answer.url] if each.is_refusal)
        return answer is next(refusals, None)

    def pages_in(self, run):
        """At least the responses that the run got, and not many more."""
        answers = [each for site in self.answers.values() for each in site if not each.is_for_rules]
        return len(run.pages) + sum(run.began <= each.asked_at <= run.ended for each in answers)

    def run_at(self, time):
        return [run for run in self.runs if run.began <= time][-1]

    def _run_to_the_end(self):
        for stop in [] if self._is_stock else self.plan.stops:
            run = self._run(stop)
            if run.was_cut_off or not self.plan.has_jobdir:
                return
            if run.stopped_at is None:
                break
            self._world.now += stop.break_seconds
        else:
            self._run()
        for _ in range(RESUMES):
            if self.runs[-1].finish_reason == KEPT:
                self._world.now += DAY if self.plan.is_nightly else BREAK
                self._run()
        if self.runs[-1].finish_reason == KEPT:
            self.gave_up_at = self._world.now
            self._run(ROBOTS_UNREACHABLE_WAIT=0)

    def _run(self, stop=None, **settings):
        settings |= self._settings() | {"world": self._world}
        stem = self._folder / f"run{len(self.runs)}"
        result = Crawl(stem, PlannedSpider, [self.plan, stop], settings).result(clean=False)
        assert result.notes, f"the crawl crashed:\n{result.log[-3000:]}"
        journal = result.notes[0]
        assert journal.ended is not None, f"the spider was not closed:\n{result.log[-3000:]}"
        journal.log = result.log
        self.runs.append(journal)
        return journal

    def _settings(self):
        plan = self.plan
        middlewares = {} if self._is_stock else {OURS: 100}
        if plan.proxy == "rotating":
            middlewares[RotatingProxies] = 610
        pipelines = {FirstPipeline: 1, LastPipeline: 3}
        if any(page.file for page in self.pages.values()):
            pipelines[Files] = 2
        return {
            "DOWNLOADER_MIDDLEWARES": middlewares,
            "FETCHES_ENTRIES": self._is_stock and plan.judges_entries,
            "ITEM_PIPELINES": pipelines,
            "FILES_STORE": str(self._folder / "files"),
            "JOBDIR": str(self._folder / "job") if plan.has_jobdir else None,
            "HTTPCACHE_ENABLED": plan.has_cache,
            "HTTPCACHE_DIR": str(self._folder / "cache"),
            "DOWNLOAD_TIMEOUT": DOWNLOAD_TIMEOUT,
            "LOG_LEVEL": "INFO",
            **REACTORS.get(plan.reactor, {}),
            **plan.settings,
        }


def _by_url(events):
    by_url = defaultdict(list)
    for event in events:
        by_url[event.url].append(event)
    return by_url
