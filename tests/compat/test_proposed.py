"""Changes that are proposed for Scrapy, and that we are to survive."""

import pytest
import scrapy
from scrapy import pqueues

from scrapy_robots_ru import MetaRobotsMiddleware
from tests.support.crawl import Follow
from tests.support.site import rules

pytestmark = pytest.mark.virtual


class LosesTheInterface:
    @classmethod
    def from_crawler(cls, crawler):
        interface = vars(pqueues).pop("DownloaderInterface")
        build = pqueues.DownloaderAwarePriorityQueue.__init__

        def build_without(queue, *arguments, **options):
            pqueues.DownloaderInterface = interface
            build(queue, *arguments, **options)
            del pqueues.DownloaderInterface

        build_without.__module__ = pqueues.__name__
        pqueues.DownloaderAwarePriorityQueue.__init__ = build_without
        return cls()


def test_the_queue_has_no_downloader_interface(crawl, serve):
    site = serve(rules("Disallow: /no", "Crawl-delay: 5"))
    result = crawl(*site.urls(2), site.url("/no"), EXTENSIONS={LosesTheInterface: 0})
    assert (result.kept, site.pages, site.gaps[0] >= 5) == (["/p0", "/p1"], ["/p0", "/p1"], True)


class PassesErrbackOutput(Follow):
    def failed(self, failure):
        ours = self.crawler.get_spider_middleware(MetaRobotsMiddleware)
        output = [{"url": failure.request.url}, scrapy.Request(self.starts[0].replace("no", "a"))]
        yield from ours.process_spider_output(None, output)


def test_an_errbacks_output_comes_without_a_response(crawl, serve):
    site = serve(rules("Disallow: /no"))
    assert crawl(site.url("/no"), spider=PassesErrbackOutput).kept == ["/a", "/no"]


class AsksForSitemaps(Follow):
    async def start(self):
        self.crawler.signals.connect(self.parsed, scrapy.signals.robots_parsed)
        yield scrapy.Request(self.starts[0])

    def parsed(self, robotparser):
        self.result.notes = list(robotparser.sitemaps())


@pytest.mark.skipif(not hasattr(scrapy.signals, "robots_parsed"), reason="no such signal yet")
def test_the_parser_is_asked_for_sitemaps(crawl, serve):
    site = serve("Sitemap: http://a/1.xml\nSitemap: http://a/2.xml")
    assert crawl(site.url(), spider=AsksForSitemaps).notes == ["http://a/1.xml", "http://a/2.xml"]
