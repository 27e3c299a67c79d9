"""Finds the plug-ins that may fetch a crawl's pages, and what each of them needs from us."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from operator import attrgetter
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.settings import BaseSettings

from ..compat import handlers
from ..compat.patches import Transfer
from ..context import Context
from ..downloader.sending import Adapter
from . import impersonate, playwright, zyte_api
from .routing import Routing
from .zyte_headers import ZyteHeaders

if TYPE_CHECKING:
    from .playwright.proxies import BrowserProxies


class Plugins:
    """The hooks that a crawl's plug-ins need. Without any, a page meets no integration."""

    def __init__(self, context: Context) -> None:
        settings = context.crawler.settings

        self.url_asked_for: Callable[[Request], str] = attrgetter("url")
        self.url_on_the_wire: Callable[[Request], str] = partial(
            handlers.url_on_the_wire, context.engine
        )
        # Each may wrap the download of a request that has been admitted.
        self.adapters: list[Adapter] = []
        if _may_handle_downloads(impersonate.PACKAGE, settings):
            spellings = impersonate.Spellings(context.engine)
            self.url_asked_for = spellings.url_asked_for
            self.url_on_the_wire = spellings.url_on_the_wire
            self.adapters.append(impersonate.adapt)

        self.browser_proxies: BrowserProxies | None = None  # None if the crawl has no browser
        if playwright.is_configured(settings):
            from .playwright import proxies

            self.browser_proxies = proxies.BrowserProxies(settings)

        self.routing = Routing(zyte_api.ZyteApi(settings), self.browser_proxies)


def header_transfers(settings: BaseSettings) -> list[Transfer]:
    """The steps that get a page's headers from a plug-in that would leave them out."""
    if _may_handle_downloads(zyte_api.PACKAGE, settings):
        return [ZyteHeaders(zyte_api.ZyteApi(settings)).transfer]
    return []


def _may_handle_downloads(package: str, settings: BaseSettings) -> bool:
    """Whether it is installed, and a download handler is not Scrapy's: any such may call it."""
    configured = filter(None, settings.getdict("DOWNLOAD_HANDLERS").values())
    paths = (each if isinstance(each, str) else each.__module__ for each in configured)
    has_foreign_handler = any(not path.startswith("scrapy.") for path in paths)
    return has_foreign_handler and find_spec(package) is not None
