import os
import shutil

import pytest
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

from tests.support.browser import FLAGS, Titles


@pytest.fixture
def browse(crawl):
    """A start is a URL, or a URL and its meta."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")

    def run(*starts, handler=ScrapyPlaywrightDownloadHandler, **settings):
        pairs = [each if isinstance(each, tuple) else (each, {}) for each in starts]
        return crawl(
            *({"url": url, "meta": {"playwright": True, **meta}} for url, meta in pairs),
            **{
                "spider": Titles,
                "DOWNLOAD_HANDLERS": {"http": handler},
                "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": chromium, "args": FLAGS},
                "PLAYWRIGHT_DEFAULT_NAVIGATION_TIMEOUT": 100_000,  # a crawl that waits for it fails
                "LOG_LEVEL": "INFO",
                **settings,
            },
        )

    return run
