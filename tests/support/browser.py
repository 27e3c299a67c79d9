"""What the tests in real Chromium share. It can reach nothing but loopback."""

from playwright.async_api import Browser
from scrapy_playwright.page import PageMethod

from .crawl import Follow, Result
from .site import rules

RULES = rules("Disallow: /no")
JS = {"Content-Type": "text/javascript"}
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run", "--disable-gpu"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
]


class Titles(Follow):
    def parse(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}


class Answers(Titles):
    """Its item has what each `evaluate` gave."""

    def parse(self, response):
        methods = response.meta["playwright_page_methods"]
        yield {"answers": [each.result for each in methods if each.method == "evaluate"]}


class LosesDevTools(Titles):
    async def start(self):
        del Browser.new_browser_cdp_session
        async for request in super().start():
            yield request


def script(code):
    return f"<script>{code}</script>"


def then(*methods):
    return {"playwright_page_methods": [PageMethod(*method) for method in methods]}


async def until_recorded(page, request_count):
    while len(Result.current.records) < request_count:
        await page.wait_for_timeout(50)


def asked(site):
    return [path for path in site.pages if path != "/favicon.ico"]
