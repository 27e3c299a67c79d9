"""What we use of Scrapy's scheduler and priority queues."""

from pathlib import Path

import scrapy
from scrapy import Request

from scrapy_robots_ru.compat import queues
from tests.support.crawl import Follow, Result


class Replaces:
    """Does as our middleware does, and tries each queue that the scheduler asks for."""

    def __init__(self, crawler):
        crawler.signals.connect(
            queues.replace_priority_queue(crawler, self.build),
            scrapy.signals.spider_opened,
            weak=False,
        )

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def build(self, factory, folder, state):
        path = folder and queues.slot_folder(folder, "a|b")
        backlog = factory.for_backlog(path, None)
        backlog.push(Request("http://a/", priority=3))
        if folder:
            backlog = factory.for_backlog(path, backlog.close())
        seen = factory.is_by_slot, queues.head_priority(backlog), backlog.pop().url
        Result.current.notes.append((Path(folder).name, *seen))
        backlog.close()
        return factory.own(folder, state)


class ReadsSetting(Follow):
    def parse(self, response):
        self.result.notes.append(self.settings["SCHEDULER_PRIORITY_QUEUE"])


def test_the_schedulers_queues_can_be_replaced(crawl, serve, tmp_path):
    settings = {"DOWNLOADER_MIDDLEWARES": {Replaces: 100}, "JOBDIR": str(tmp_path / "job")}
    assert crawl(serve().url(), spider=ReadsSetting, **settings).notes == [
        ("", True, 3, "http://a/"),
        ("requests.queue", True, 3, "http://a/"),
        "scrapy.pqueues.DownloaderAwarePriorityQueue",
    ]
