"""A crawl whose rules cannot be set up sends nothing, and loses nothing."""

import pytest
import scrapy
from scrapy.exceptions import IgnoreRequest

from scrapy_robots_ru.compat import internals, patches
from tests.support.crawl import Follow, Result
from tests.support.site import rules
from tests.support.virtual import sleep

pytestmark = pytest.mark.virtual


class Breaks:
    """Makes one of our patches fail, as a release of Scrapy may."""

    @classmethod
    def from_crawler(cls, crawler):
        setattr(patches, crawler.settings["BROKEN"], lambda *_, **__: 1 / 0)
        return cls()


class LogsIn:
    """A pipeline that downloads as it opens, and takes its time."""

    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    async def open_spider(self):
        meta = {"dont_obey_robotstxt": True, "allow_offsite": True}
        request = scrapy.Request(self.crawler.spider.starts[0], meta=meta)
        try:
            await self.crawler.engine.download_async(request)
        except IgnoreRequest as error:
            Result.current.notes.append(str(error))
        await sleep(5)


def assert_stopped(result, site):
    [error] = result.logged("ERROR")
    assert "the rules could not be enforced" in error
    assert "ZeroDivisionError" in result.log
    assert (result.stats["finish_reason"], site.hits) == ("robots_error", [])


@pytest.mark.parametrize(
    "settings",
    [
        {"BROKEN": "wrap_transfers"},
        {"BROKEN": "remove_stock_middleware"},
        {
            "BROKEN": "check_media",
            "DOWNLOADER_MIDDLEWARES": {},
            "SPIDER_MIDDLEWARES": {"scrapy_robots_ru.MetaRobotsMiddleware": 10},
        },
    ],
    ids=lambda settings: settings["BROKEN"],
)
def test_a_hook_that_cannot_be_set_stops_the_crawl(crawl, serve, settings):
    site = serve()
    assert_stopped(crawl(*site.urls(20), EXTENSIONS={Breaks: 0}, clean=False, **settings), site)


def test_a_pipeline_that_downloads_early_is_stopped_too(crawl, serve):
    site = serve()
    settings = {"EXTENSIONS": {Breaks: 0}, "BROKEN": "on_leaving", "ITEM_PIPELINES": {LogsIn: 1}}
    result = crawl(site.url(), clean=False, **settings)
    assert_stopped(result, site)
    assert result.notes == ["The crawl stops, since the rules could not be enforced."]


def test_a_job_that_could_not_start_resumes_whole(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 10"))
    job = {"JOBDIR": str(tmp_path / "job")}
    crawl(*site.urls(20), CLOSESPIDER_TIMEOUT=25, **job)
    before = len(site.hits)
    result = crawl(EXTENSIONS={Breaks: 0}, BROKEN="wrap_transfers", clean=False, **job)
    assert (result.stats["finish_reason"], len(site.hits)) == ("robots_error", before)
    crawl(**job)
    assert site.pages == sorted(f"/p{number}" for number in range(20))


class OnAnotherScrapy(Follow):
    @classmethod
    def update_settings(cls, settings):
        scrapy.version_info = settings["VERSION"]


@pytest.mark.parametrize(("ahead", "lines"), [(0, 0), (1, 1)])
def test_a_newer_scrapy_than_tested_gets_one_line(crawl, serve, ahead, lines):
    major, minor = internals.NEWEST_TESTED
    result = crawl(serve().url(), spider=OnAnotherScrapy, VERSION=(major, minor + ahead, 3))
    assert len(result.logged("WARNING", f"is newer than {major}.{minor}")) == lines
    assert result.kept == ["/"]
