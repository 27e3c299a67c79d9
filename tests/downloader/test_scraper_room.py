"""The scraper has more room for the responses that wait for us, and for no others."""

import pytest
from scrapy import Request

from scrapy_robots_ru.downloader import scraper_room
from tests.support.crawl import Follow
from tests.support.site import page, redirect, rules
from tests.support.virtual import sleep

pytestmark = pytest.mark.virtual

SIZE = 10_000
TEXT = "x" * SIZE
PACED = rules("Crawl-delay: 10")


class NamesFiles(Follow):
    """Notes how many responses the scraper holds."""

    def parse(self, response):
        self.result.notes.append(len(self.crawler.engine.scraper.slot.active))
        yield {"url": response.url, "file_urls": response.css("a::attr(href)").getall()}


class Slow:
    async def process_item(self, item):
        await sleep(1)
        return dict(item)


@pytest.fixture
def settings(tmp_path):
    return {
        "ITEM_PIPELINES": {Slow: 1, "scrapy.pipelines.files.FilesPipeline": 2},
        "FILES_STORE": str(tmp_path / "files"),
        "MEDIA_ALLOW_REDIRECTS": True,
        "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 5 * SIZE,
        "CONCURRENT_REQUESTS": 4,
        "LOG_LEVEL": "INFO",
    }


def test_one_items_files_make_room_for_one_response(crawl, serve, settings, reactor):
    files, site = serve(PACED), serve(default=page(body=TEXT))
    first = serve(default=page(*files.urls(20), body=TEXT))
    result = crawl(first.url(), *site.urls(100), spider=NamesFiles, **settings, **reactor)
    assert len(result.items) == 101
    assert max(result.notes) <= 5 + 4 + 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["own", "shared", "redirected"])
def test_responses_whose_files_wait_hold_up_no_page(crawl, serve, settings, reactor, kind):
    files, site = serve(rules("Crawl-delay: 100")), serve()
    for n in range(30):
        site.routes[f"/file{n}"] = redirect(files.url(f"/{n}"))
        url = {
            "own": files.url(f"/{n}"),
            "shared": files.url(),
            "redirected": f"{site.url()}file{n}",
        }
        site.routes[f"/p{n}"] = page(url[kind], body=TEXT)
    result = crawl(files.url("/first"), *site.urls(30), spider=NamesFiles, **settings, **reactor)
    assert sum(len(item["files"]) for item in result.items) == 30
    assert max(hit.time for hit in site.page_hits) < 20


class DownloadsInline(Follow):
    async def parse(self, response):
        await self.crawler.engine.download_async(Request(response.css("a::attr(href)").get()))
        return [{"url": response.url}]


def test_so_do_those_whose_callbacks_wait(crawl, serve, settings, reactor):
    files = serve(PACED)
    site = serve(routes={f"/p{n}": page(files.url(f"/{n}"), body=TEXT) for n in range(30)})
    settings["ITEM_PIPELINES"] = {}
    result = crawl(*site.urls(30), spider=DownloadsInline, **settings, **reactor)
    assert (len(result.items), site.hits[-1].time < 10) == (30, True)


class HasLittleRoom(NamesFiles):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        scraper_room.MAX_EXTRA_BYTES = 10 * SIZE

    def closed(self, reason):
        self.crawler.stats.set_value("limit", self.crawler.engine.scraper.slot.max_active_size)


def test_the_room_is_bounded_and_is_given_back(crawl, serve, settings):
    files = serve(PACED)
    site = serve(routes={f"/p{n}": page(files.url(f"/{n}"), body=TEXT) for n in range(60)})
    result = crawl(*site.urls(60), spider=HasLittleRoom, **settings)
    assert 5 + 10 <= max(result.notes) <= 2 * (5 + 10)
    assert result.stats["limit"] == 5 * SIZE


class ListsPosts(Follow):
    def parse(self, response):
        for number, url in enumerate(response.css("a::attr(href)").getall()):
            yield {"url": f"/post{number}", "file_urls": [url]}


@pytest.mark.slow
def test_items_that_have_waited_for_their_pages_get_room_too(crawl, serve, settings, reactor):
    files = serve(rules("Crawl-delay: 100"))
    site = serve(routes={"/": page(*files.urls(30))})
    settings |= {"SCRAPER_SLOT_MAX_ACTIVE_SIZE": 5000, "ROBOTS_ITEM_URL_FIELD": "url"}
    result = crawl(site.url(), spider=ListsPosts, CONCURRENT_ITEMS=100, **settings, **reactor)
    assert sum(len(item["files"]) for item in result.items) == 30
    assert site.hits[-1].time < 20
