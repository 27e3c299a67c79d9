"""What the fork server imports once, so that no crawl has to. It is most of a short crawl's CPU."""

import gc
from contextlib import suppress
from importlib import import_module

from scrapy.settings import default_settings as defaults

from .tls import HANDLERS

_COMPONENTS = [
    *defaults.DOWNLOADER_MIDDLEWARES_BASE,
    *defaults.SPIDER_MIDDLEWARES_BASE,
    *defaults.EXTENSIONS_BASE,
    *defaults.DOWNLOAD_HANDLERS_BASE.values(),
    *HANDLERS.values(),
]
_MODULES = [
    *("pytest", "redis.asyncio", "playwright.async_api", "twisted.internet.asyncioreactor"),
    *("scrapy.core.engine", "scrapy.squeues", "scrapy.robotstxt", "scrapy.pipelines.images"),
    *("scrapy.pqueues", "scrapy.logformatter", "scrapy.statscollectors", "scrapy.dupefilters"),
    *("scrapy_robots_ru.crawl", "twisted.internet.selectreactor"),
    *("tests.support.crawl", "tests.support.virtual", "tests.simulation.history"),
]

for name in [*_MODULES, *(path.rpartition(".")[0] for path in _COMPONENTS)]:
    with suppress(ImportError):  # the crawl that needs it says so
        import_module(name)
gc.freeze()
