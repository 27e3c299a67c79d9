"""Each use of what Scrapy does not document in its scraper."""

import pytest
from scrapy import Request
from scrapy.http import Response

from scrapy_robots_ru.compat import scraper
from tests.support.crawl import Follow
from tests.support.site import Reply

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
