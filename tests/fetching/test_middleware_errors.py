"""A bug in a project's middleware is not the site's outage, nor the other way round."""

import pytest

from tests.support.crawl import OURS
from tests.support.site import Reply

pytestmark = pytest.mark.virtual


class FailsOnRequest:
    def process_request(self, request):
        request.headers["Page"] = request.meta.get("page") + 1


class FailsOnResponse:
    def process_response(self, request, response):
        request.meta["next"] = request.meta.get("page") + 1
        return response


@pytest.mark.parametrize("middleware", [FailsOnRequest, FailsOnResponse])
def test_one_error_shows_the_middlewares_line(crawl, serve, middleware, reactor):
    sites = serve(), serve()
    starts = [{"url": site.url(), "meta": {"page": 1}} for site in sites]
    middlewares = {OURS: 100, middleware: 543}
    result = crawl(*starts, DOWNLOADER_MIDDLEWARES=middlewares, clean=False, **reactor)
    assert len(result.logged("ERROR", "robots_fetch")) == 1
    assert result.log.count('request.meta.get("page") + 1') == 1
    assert [error.cause for error in result.errors] == ["TypeError"] * 2
    assert "a downloader middleware raised TypeError" in result.errors[0].text
    assert sites[0].pages + sites[1].pages == []


class FetchesByItself:
    def process_request(self, request):
        raise RuntimeError("the client has failed") from ConnectionResetError()


def test_a_middlewares_network_error_is_no_bug(crawl, serve):
    result = crawl(serve().url(), DOWNLOADER_MIDDLEWARES={OURS: 100, FetchesByItself: 543})
    assert result.logged("INFO", "tried again")


def test_nor_is_a_handlers_error_that_we_do_not_know(crawl, serve, reactor):
    [error] = crawl(serve(Reply(error=ValueError)).url(), **reactor).errors
    assert error.text.endswith("is unreachable: ValueError")
