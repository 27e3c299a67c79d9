"""Each use of what Scrapy does not document in its downloader middlewares."""

import pytest

from scrapy_robots_ru.compat.own_requests import after_default_headers
from tests.support.crawl import Follow

pytestmark = pytest.mark.virtual

WITHOUT_US = {"DOWNLOADER_MIDDLEWARES": {}, "ROBOTSTXT_OBEY": False}


class NotesHeaders(Follow):
    async def start(self):
        after_default_headers(self.crawler, lambda request: self.note(request.headers))
        async for request in super().start():
            yield request

    def note(self, headers):
        self.result.notes.append(list(headers))


def test_a_step_comes_between_the_default_headers_and_the_user_agent(crawl, serve):
    settings = {"DEFAULT_REQUEST_HEADERS": {"A": "b"}, **WITHOUT_US}
    assert crawl(serve().url(), spider=NotesHeaders, **settings).notes == [[b"A"]]
