"""What we use of Scrapy's scheduler and priority queues."""

import pickle
from pathlib import Path

import pytest
import scrapy
from scrapy import Request
from scrapy.pqueues import ScrapyPriorityQueue

from scrapy_robots_ru.compat import queues
from tests.support.crawl import Follow, Result
from tests.support.site import rules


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


class PicklesSettings:
    """A pipeline that hands the settings to other processes."""

    def __init__(self, crawler):
        self.settings = crawler.settings
        self.note(pickle.loads(pickle.dumps(self.settings)))
        self.note(self.settings.copy_to_dict())

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def open_spider(self):
        self.note(pickle.loads(pickle.dumps(self.settings)))
        self.note(self.settings)

    def note(self, settings):
        Result.current.notes.append(settings["SCHEDULER_PRIORITY_QUEUE"])


@pytest.mark.virtual
@pytest.mark.parametrize("own", ["scrapy.pqueues.ScrapyPriorityQueue", ScrapyPriorityQueue])
def test_a_pipeline_finds_the_users_own_queue_in_the_settings(crawl, serve, own):
    site = serve(rules("Crawl-delay: 1"))
    result = crawl(*site.urls(3), ITEM_PIPELINES={PicklesSettings: 1}, SCHEDULER_PRIORITY_QUEUE=own)
    assert (result.notes, len(result.items)) == ([own] * 4, 3)
    assert not result.logged("INFO", "out of our reach")
