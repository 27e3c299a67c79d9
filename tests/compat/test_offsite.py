from types import SimpleNamespace

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware

from scrapy_robots_ru.compat.queries import is_on_site


def test_the_offsite_middleware_can_be_asked():
    spider = Spider("any", allowed_domains=["a.test"])
    middleware = OffsiteMiddleware(stats=None)
    middleware.spider_opened(spider)
    crawler = SimpleNamespace(spider=spider, get_downloader_middleware=lambda _: middleware)
    urls = "http://www.a.test/", "http://b.test/"
    assert [is_on_site(crawler, Request(url)) for url in urls] == [True, False]
