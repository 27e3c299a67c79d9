from types import SimpleNamespace

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response

from scrapy_robots_ru.compat.cookies import add_cookies_from_jar


def test_a_jar_can_be_asked():
    middleware = CookiesMiddleware()
    crawler = SimpleNamespace(get_downloader_middleware=lambda _: middleware)
    own, other = (Request("http://a.test/", meta={"cookiejar": key}) for key in (1, 2))
    middleware.jars[1].extract_cookies(Response(own.url, headers={"Set-Cookie": "a=1"}), own)
    for request in (own, other):
        add_cookies_from_jar(crawler, request)
    assert (own.headers.get("Cookie"), other.headers.get("Cookie")) == (b"a=1", None)
