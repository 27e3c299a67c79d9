from scrapy import Request, signals

from scrapy_robots_ru.compat import rescheduling
from tests.support.crawl import Follow


class PutsOneBack(Follow):
    async def start(self):
        crawler = self.crawler
        crawler.signals.connect(self.scheduled, signals.request_scheduled)
        crawler.signals.connect(self.dropped, signals.request_dropped)
        rescheduling.schedule_once(crawler, lambda request: "back" in request.url)
        for name in ("new", "back", "back"):
            crawler.engine.crawl(Request(f"data:,{name}"))
        yield None

    def scheduled(self, request):
        self.result.notes.append(("scheduled", request.url))

    def dropped(self, request):
        self.result.notes.append(("dropped", request.url))


def test_a_request_can_reach_the_scheduler_without_the_signal(crawl):
    result = crawl(spider=PutsOneBack, DOWNLOADER_MIDDLEWARES={})
    assert result.notes == [("scheduled", "data:,new"), ("dropped", "data:,back")]
    assert len(result.items) == 2
    assert result.stats["scheduler/enqueued"] == result.stats["scheduler/dequeued"] == 1


class AsksTwice(Follow):
    async def start(self):
        for _ in range(2):
            self.result.notes.append(rescheduling.is_scheduled(self.crawler, Request("data:,a")))
        yield None


def test_we_learn_whether_the_scheduler_took_a_request(crawl):
    result = crawl(spider=AsksTwice, DOWNLOADER_MIDDLEWARES={})
    assert (result.notes, len(result.items)) == ([True, False], 1)
