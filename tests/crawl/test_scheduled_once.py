"""A request that goes back from the downloader to a backlog was still scheduled only once."""

import pytest
from scrapy import signals
from scrapy.utils.defer import deferred_from_coro

from tests.support.crawl import Follow
from tests.support.habits import STOCK
from tests.support.site import Reply, redirect, rules
from tests.support.virtual import During

pytestmark = pytest.mark.virtual

SLOW = Reply(rules(), delay=2)
WAITS = {
    "a slow robots.txt": SLOW,
    "an outage": During(0, 10, Reply(status=503), rules()),
    "a Crawl-delay": rules("Crawl-delay: 3"),
}


class NotesScheduled(Follow):
    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.scheduled, signals.request_scheduled)
        return spider

    def scheduled(self, request):
        self.result.notes.append(request.url)


def scheduling(result):
    stats = {name: count for name, count in result.stats.items() if name.startswith("scheduler/")}
    return sorted(result.notes), stats


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("wait", WAITS)
def test_signals_and_stats_are_as_in_scrapy(crawl, serve, tmp_path, wait, is_on_disk):
    site = serve(WAITS[wait], {"/moved": redirect("/here")})
    starts = [*site.urls(5), site.url("/moved")]

    def run(name, **settings):
        job = str(tmp_path / name) if is_on_disk else None
        return crawl(*starts, spider=NotesScheduled, JOBDIR=job, **settings)

    ours = run("ours")
    assert len(ours.items) == 6
    assert scheduling(ours) == scheduling(run("stock", **STOCK))


class StopsAtTheSecondRequest(NotesScheduled):
    """As ScrapyRT with max_requests=1."""

    def scheduled(self, request):
        super().scheduled(request)
        if len(self.result.notes) > 1:
            deferred_from_coro(self.crawler.engine.close_spider_async(reason="max_requests"))


def test_a_limit_of_one_request_gives_its_item(crawl, serve):
    assert crawl(serve(SLOW).url(), spider=StopsAtTheSecondRequest).kept == ["/"]


class SchedulesItAgain(NotesScheduled):
    def parse(self, response):
        yield {"url": response.url}
        if not response.request.dont_filter:
            response.request.dont_filter = True
            self.request = response.request
            self.crawler.signals.connect(self.idle, signals.spider_idle)

    def idle(self):
        self.crawler.signals.disconnect(self.idle, signals.spider_idle)
        self.crawler.engine.crawl(self.request)


def test_the_spider_can_still_schedule_that_request_again(crawl, serve):
    result = crawl(serve(SLOW).url(), spider=SchedulesItAgain)
    assert (len(result.items), len(result.notes)) == (2, 2)
