"""Each use of what Scrapy does not document in its scraper."""

from contextlib import contextmanager

import pytest
from scrapy import Request
from scrapy.http import Response

from scrapy_robots_ru.compat import scraper
from tests.support.crawl import Follow
from tests.support.site import Reply, page

pytestmark = pytest.mark.virtual

WITHOUT_US = {"DOWNLOADER_MIDDLEWARES": {}, "ROBOTSTXT_OBEY": False, "RETRY_ENABLED": False}


class Guarded(Follow):
    async def start(self):
        pipelines = scraper.Pipelines(self.crawler)

        async def passes(item, source):
            self.result.notes.append((item["url"], type(source)))
            await pipelines.process({"url": "past the guard"}, None)
            return item["url"] == "start"

        pipelines.guard(passes)
        yield {"url": "start"}
        for url in self.starts:
            yield Request(url, errback=self.failed)

    def parse(self, response):
        yield {"url": "callback"}

    def failed(self, failure):
        yield {"url": "errback"}


def test_the_guard_sees_every_item_with_its_source(crawl, serve, reactor):
    site = serve(routes={"/dead": Reply(status=0)})
    result = crawl(site.url(), site.url("/dead"), spider=Guarded, **WITHOUT_US, **reactor)
    sources = dict(result.notes)
    assert issubclass(sources.pop("callback"), Response)
    assert sources == {"start": type(None), "errback": Request}
    assert result.kept == ["past the guard"] * 3 + ["start"]


class NotesWhatIsScraped(Follow):
    async def start(self):
        scraper.follow_scraping(self.crawler)
        scraper.around_each_file(self.crawler, self.note)
        yield Request(self.starts[0])

    @contextmanager
    def note(self, request):
        response = scraper.being_scraped()
        size = self.crawler.engine.scraper.slot.active_size
        self.result.notes.append((response.url, scraper.size_in_scraper(response) == size))
        yield

    def parse(self, response):
        return [{"file_urls": [response.urljoin("/file")]} for _ in range(2)]


@pytest.mark.parametrize("size", [0, 5000])
def test_each_need_of_a_file_is_seen_with_its_response(crawl, serve, reactor, tmp_path, size):
    site = serve(default=page(body="x" * size))
    files = {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": str(tmp_path / "files"),
    }
    result = crawl(site.url(), spider=NotesWhatIsScraped, **files, **WITHOUT_US, **reactor)
    assert (result.notes, site.pages) == ([(site.url(), True)] * 2, ["/", "/file"])
