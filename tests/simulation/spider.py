"""The user's project: a spider that follows the plan, and its pipelines. They keep a journal."""

import random
import signal
from collections import Counter
from dataclasses import dataclass, field

import scrapy
from scrapy.http.request import NO_CALLBACK
from scrapy.pipelines.files import FilesPipeline
from scrapy.utils.asyncio import call_later

from scrapy_robots_ru import robots_dropped
from tests.support.virtual import World, sleep

# A run that goes past either does not end by itself.
LONGEST_RUN = 8 * 3600
MOST_DOWNLOADS_FOR_A_URL = 15
SPARE_DOWNLOADS = 2000


@dataclass
class Loss:
    """An errback's call, a drop's record, or a pipeline's failed file."""

    url: str
    reason: str
    time: float


@dataclass
class Journal:
    """What one run showed its user."""

    began: float
    ended: float = None
    stopped_at: float = None
    was_cut_off: bool = False
    finish_reason: str = None
    pages: list = field(default_factory=list)  # the URLs whose callback ran
    items: list = field(default_factory=list)  # their ids
    files: list = field(
        default_factory=list
    )  # the URLs of the files that were stored, and of parts
    losses: list = field(default_factory=list)
    pipeline_starts: list = field(default_factory=list)
    most_held: int = 0  # responses whose items were in the pipelines at once
    most_waiting: int = 0  # those of them that waited for a file
    left_waiting: int = 0
    log: str = ""


def now():
    return World.current.now


class PlannedSpider(scrapy.Spider):
    name = "planned"

    @classmethod
    def from_crawler(cls, crawler, starts, result):
        spider = super().from_crawler(crawler)
        spider.plan, spider.stop = starts
        spider.pages = spider.plan.pages
        spider.journal = Journal(began=now())
        spider.held = Counter()  # items in the pipelines, by the response that carried them
        spider.downloads = 0
        result.notes.append(spider.journal)
        random.seed(spider.plan.seed)  # for Scrapy's jitter
        crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
        crawler.signals.connect(spider.downloaded, scrapy.signals.request_left_downloader)
        crawler.signals.connect(spider.dropped, robots_dropped)
        return spider

    async def start(self):
        for page in self.plan.starts:
            yield self.request(page)

    def request(self, page):
        meta = {"dont_retry": True} if page.dont_retry else {}
        if self.plan.proxy == "gateway":
            meta["proxy"] = "http://gateway.test"
        return scrapy.Request(
            page.url, method=page.method, meta=meta, priority=page.priority, errback=self.failed
        )

    async def parse(self, response):
        page = self.pages[response.url]
        self.journal.pages.append(page.url)
        if page.part:
            await self.fetch_part(page.part)
        for number, entry in enumerate(page.entries):
            yield {"id": page.item_id(number), "url": entry.url, "from": page.url}
            if self.settings.getbool("FETCHES_ENTRIES"):  # so that stock has the same work
                yield self.request(entry).replace(callback=self.ignore, priority=1)
        if not page.entries:
            files = [page.file.url] if page.file else []
            yield {"id": page.url, "url": response.url, "from": page.url, "file_urls": files}
        for link in page.links:
            yield self.request(self.pages[link])

    async def fetch_part(self, part):
        request = self.request(part).replace(callback=NO_CALLBACK, errback=None)
        try:
            response = await self.crawler.engine.download_async(request)
        except Exception as error:
            self.lost(part.url, f"a part's {type(error).__name__}")
            return
        if response.status == 200:
            self.journal.files.append(part.url)
        else:
            self.lost(part.url, f"a part's {response.status}")

    def ignore(self, response):
        pass

    def failed(self, failure):
        self.lost(failure.request.url, failure.type.__name__)

    def dropped(self, record):
        self.lost(record["url"], f"{record['reason']} ({record['cause'] or record['rule']})")

    def lost(self, url, reason):
        self.journal.losses.append(Loss(url, reason, now()))

    def opened(self):
        call_later(LONGEST_RUN, self.cut_off)

    def downloaded(self):
        self.downloads += 1
        if self.stop and self.downloads == self.stop.downloads:
            call_later(self.stop.seconds, self.press_ctrl_c)
        if self.downloads == MOST_DOWNLOADS_FOR_A_URL * len(self.pages) + SPARE_DOWNLOADS:
            self.cut_off()

    def cut_off(self):
        self.journal.was_cut_off = True
        self.press_ctrl_c()

    def press_ctrl_c(self):
        if self.journal.ended is None:
            self.journal.stopped_at = now()
            signal.raise_signal(signal.SIGINT)

    def closed(self, reason):
        self.journal.ended = now()
        self.journal.finish_reason = reason
        self.journal.left_waiting = self.crawler.stats.get_value("robotstxt/left_waiting", 0)


class Pipeline:
    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)


class FirstPipeline(Pipeline):
    def process_item(self, item):
        spider = self.crawler.spider
        spider.held[item["from"]] += 1
        spider.journal.most_held = max(spider.journal.most_held, len(spider.held))
        return item


class Files(FilesPipeline):
    waiting = 0

    def get_media_requests(self, item, info):
        requests = super().get_media_requests(item, info)
        self.waiting += len(requests)
        journal = info.spider.journal
        journal.most_waiting = max(journal.most_waiting, self.waiting)
        return requests

    def item_completed(self, results, item, info):
        self.waiting -= len(results)
        for url, (is_stored, outcome) in zip(item.get("file_urls", []), results, strict=True):
            if is_stored:
                info.spider.journal.files.append(url)
            else:
                info.spider.lost(url, f"a file's {outcome.type.__name__}")
        return item


class LastPipeline(Pipeline):
    async def process_item(self, item):
        spider = self.crawler.spider
        if spider.plan.pipeline_seconds:
            spider.journal.pipeline_starts.append(now())
            await sleep(spider.plan.pipeline_seconds)
        spider.held -= Counter([item["from"]])
        spider.journal.items.append(item["id"])
        return item


class RotatingProxies:
    """Gives each attempt the next of twenty proxies."""

    count = 0

    def process_request(self, request):
        self.count += 1
        request.meta["proxy"] = f"http://proxy{self.count % 20}.test"
