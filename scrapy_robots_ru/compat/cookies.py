"""The jars of CookiesMiddleware."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware


def add_cookies_from_jar(crawler: Crawler, request: Request) -> None:
    """Give the request what its jar has for its URL, and put nothing into the jar."""
    middleware = crawler.get_downloader_middleware(CookiesMiddleware)
    if middleware:
        middleware.jars[request.meta.get("cookiejar")].add_cookie_header(request)
