"""Sends our own requests their page's way through plug-ins, to come back as the site's bytes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from scrapy import Request

from .zyte_api import ZyteApi

if TYPE_CHECKING:
    from .playwright.proxies import BrowserProxies


class Routing:
    """Sets the plug-ins' meta on our own requests."""

    def __init__(self, zyte_api: ZyteApi, browser_proxies: BrowserProxies | None) -> None:
        self._zyte_api = zyte_api
        self._browser_proxies = browser_proxies

    def before_middlewares(self, request: Request, page: Request) -> None:
        """Keep the plug-ins from rendering the file, or from making it wait for `page`."""
        self._zyte_api.route(request, page)
        if "scrapy_splash" in sys.modules:  # Splash would render the file
            request.meta["splash"] = {}
            request.meta["_splash_processed"] = True
        if self._browser_proxies:  # a browser's page may hold its slot until this file has come
            request.meta["download_slot"] = f"robots.txt of {urlsplit(request.url).hostname}"

    def after_middlewares(self, request: Request, page: Request) -> None:
        """Take the request out of any browser to which a middleware sends every request."""
        self._zyte_api.undo_rendering(request)
        if self._browser_proxies:
            if page.meta.get("playwright"):
                self._browser_proxies.route(request, page)
            elif request.meta.get("playwright"):
                self._browser_proxies.route(request, request)
        request.meta.pop("playwright", None)

    def withhold_logins(self, request: Request) -> None:
        """Keep the plug-ins from adding a login out of their settings to a stranger's request."""
        self._zyte_api.withhold_defaults(request)
        if self._browser_proxies and request.meta.get("playwright"):
            self._browser_proxies.leave_logged_in_context(request)
        ignores_proxy = request.meta.get("playwright") or self._zyte_api.call_of(request)
        if ignores_proxy or not request.meta.get("proxy"):  # so the site would get the password
            request.headers.pop("Proxy-Authorization", None)
