"""Runs a real crawl in a process of its own, since a reactor starts only once."""

import multiprocessing
import os
import pickle
import re
import signal
import socket
import sys
import time
import warnings
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import scrapy
from scrapy.crawler import AsyncCrawlerProcess, CrawlerProcess
from scrapy.downloadermiddlewares import cookies
from scrapy.http import TextResponse
from scrapy.settings import default_settings
from tldextract import TLDExtract
from twisted.internet.defer import Deferred

from scrapy_robots_ru import robots_dropped

OURS = "scrapy_robots_ru.RobotsTxtMiddleware"
STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"

SETTINGS = {
    "DOWNLOADER_MIDDLEWARES": {OURS: 100},
    "ROBOTS_AGENT": "Webalta",
    "USER_AGENT": "Webalta/2.0",
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "DOWNLOAD_DELAY": 0,
    "CONCURRENT_ITEMS": 4,  # Scrapy starts this many tasks for each response
    "LOG_VERSIONS": [],  # Scrapy would read the metadata of ten packages for each crawl
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
ADDON = {"ADDONS": {"scrapy_robots_ru.Addon": 100}}
BY_PRIORITY = {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}
FIFO = {
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    "SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleFifoDiskQueue",
}
REACTORS = {
    "asyncio": {},
    "select": {"TWISTED_REACTOR": "twisted.internet.selectreactor.SelectReactor"},
}
if hasattr(default_settings, "TWISTED_REACTOR_ENABLED"):
    REACTORS["none"] = {"TWISTED_REACTOR_ENABLED": False}

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tests.support.preload"])


class Follow(scrapy.Spider):
    """Gives an item for each page and follows its links. A start is a URL or Request arguments."""

    name = "follow"
    starts = ()

    async def start(self):
        for start in self.starts:
            arguments = {"url": start} if isinstance(start, str) else start
            yield scrapy.Request(**arguments, errback=self.failed)

    def parse(self, response):
        yield {"url": response.url}
        if isinstance(response, TextResponse) and b"<a " in response.body:
            yield from response.follow_all(css="a", errback=self.failed)

    def failed(self, failure):
        error = failure.value
        self.result.errors.append(
            Error(
                failure.request.url,
                [kind.__name__ for kind in type(error).__mro__],
                str(error),
                error.__cause__ and type(error.__cause__).__name__,
                getattr(error, "verdict", None),
                time.time(),
            )
        )


@dataclass
class Error:
    url: str
    kinds: list
    text: str
    cause: str
    verdict: object
    time: float


@dataclass
class Result:
    current = None  # in the crawl's process

    items: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    records: list = field(default_factory=list)
    notes: list = field(default_factory=list)  # for a test's spider to fill
    stats: dict = field(default_factory=dict)
    log: str = ""
    world: object = None
    cpu: float = 0  # seconds, from the spider's opening to its closing

    @property
    def kept(self):
        return sorted(path_of(item["url"]) for item in self.items)

    @property
    def failed(self):
        return sorted((path_of(error.url), error.kinds[0]) for error in self.errors)

    @property
    def dropped(self):
        return sorted((record["reason"], path_of(record["url"])) for record in self.records)

    def logged(self, level, text=""):
        return [line for line in self.log.splitlines() if f" {level}: " in line and text in line]


def path_of(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


class Crawl:
    def __init__(self, stem, spider, starts, settings):
        self._log, self._output = stem.with_suffix(".log"), stem.with_suffix(".pickle")
        self._log.touch()
        self._world = settings.get("world")
        arguments = (spider, list(starts), SETTINGS | settings, self._log, self._output)
        self.process = _processes.Process(target=_run, args=arguments, daemon=True)
        self.process.start()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def interrupt(self):
        os.kill(self.process.pid, signal.SIGINT)

    def kill(self):
        self.process.kill()
        self.process.join()

    def result(self, timeout=120, clean=True):
        self.process.join(timeout)
        has_ended = not self.process.is_alive()
        self.kill()
        assert has_ended, f"the crawl did not end:\n{self.log[-6000:]}"
        result = pickle.loads(self._output.read_bytes()) if self._output.exists() else Result()
        result.log = self.log
        if result.world:
            self._world.catch_up(result.world)
        if clean:
            log = re.sub(
                "ERROR: (Gave up retrying|Unreachable sites were given up)", "", result.log
            )
            for sign in ("Traceback", " ERROR: ", "never awaited", "was destroyed", "Unhandled"):
                if sign in log:
                    raise AssertionError(log[max(log.find(sign) - 300, 0) :][:4000])
            assert "finish_reason" in result.stats, result.log
        return result


def _run(spider, starts, settings, log, output):
    os.dup2(os.open(log, os.O_WRONLY), 2)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(settings.pop("environ", {}))
    warnings.filterwarnings("error", module="scrapy_robots_ru")
    _stay_on_loopback()
    result = Result.current = Result(world=settings.pop("world", None))
    if result.world:
        settings = result.world.enter() | settings

    def on_item(item):
        result.items.append(dict(item))

    def on_drop(record):
        result.records.append(record)

    def on_open_or_close():
        result.cpu = time.process_time() - result.cpu

    process = (CrawlerProcess if "TWISTED_REACTOR" in settings else AsyncCrawlerProcess)(settings)
    crawler = process.create_crawler(spider)
    crawler.signals.connect(on_item, scrapy.signals.item_scraped)
    crawler.signals.connect(on_drop, robots_dropped)
    crawler.signals.connect(on_open_or_close, scrapy.signals.spider_opened)
    crawler.signals.connect(on_open_or_close, scrapy.signals.spider_closed)
    crawling = process.crawl(crawler, starts=starts, result=result)
    if isinstance(crawling, Deferred):
        crawling.addErrback(lambda failure: failure.printTraceback(sys.stderr))
    process.start()
    if hasattr(crawling, "exception") and not crawling.cancelled() and crawling.exception():
        raise crawling.exception()
    result.stats = crawler.stats.get_stats()
    output.write_bytes(pickle.dumps(result))


def _stay_on_loopback():
    """No name resolves, and Scrapy's cookie code does not download the public suffix list."""

    def refuse_names(event, arguments):
        is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname")
        if is_lookup and not str(arguments[0]).startswith("127."):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    sys.addaudithook(refuse_names)
    cookies._split_domain = TLDExtract(cache_dir=None, suffix_list_urls=())


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
