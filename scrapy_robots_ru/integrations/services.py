"""robots.txt goes its page's way through plug-ins, and comes back as the site's bytes."""

import sys
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.settings import BaseSettings
from w3lib.http import basic_auth_header

# Those that choose a way to the site. Others would change the request, or carry credentials.
_IMPERSONATE_ARGS = (
    *("akamai", "default_headers", "doh_url", "extra_fp", "http_version", "interface", "ja3"),
    *("proxies", "proxy", "proxy_auth", "verify"),
)
_ZYTE_PARAMS = ("device", "geolocation", "ipType")


def _only(names: tuple[str, ...], options: object) -> dict[str, Any]:
    return {k: v for k, v in options.items() if k in names} if isinstance(options, dict) else {}


class Services:
    def __init__(self, settings: BaseSettings, has_browser: bool) -> None:
        self._settings = settings
        self._has_browser = has_browser
        self._contexts = dict(settings.getdict("PLAYWRIGHT_CONTEXTS"))

    def before_middlewares(self, request: Request, page: Request) -> None:
        meta = request.meta
        if browser := page.meta.get("impersonate"):
            meta["impersonate"] = browser
            meta["impersonate_args"] = _only(_IMPERSONATE_ARGS, page.meta.get("impersonate_args"))
        if page.meta.get("zyte_api_automap") is False:
            meta["zyte_api_automap"] = False
        self._ask_zyte_for_bytes(request, page)
        if "scrapy_splash" in sys.modules:
            meta.update(splash={}, _splash_processed=True)
        if self._has_browser:  # the page may hold its slot until this has come
            meta["download_slot"] = f"robots.txt of {urlsplit(request.url).hostname}"

    def after_middlewares(self, request: Request, page: Request) -> None:
        """They may have sent it to a browser, as they do every request."""
        if request.meta.get("zyte_api_automap") or request.meta.get("zyte_api"):
            self._ask_zyte_for_bytes(request, request)
        in_browser = next((each for each in (page, request) if each.meta.get("playwright")), None)
        if self._has_browser and in_browser:
            self._use_browsers_proxy(request, in_browser)
        request.meta.pop("playwright", None)

    def note_context(self, page: Request) -> dict[str, Any]:
        """The options of a page's browser context: those of the first request that named it."""
        name = page.meta.get("playwright_context", "default")
        options = page.meta.get("playwright_context_kwargs") or {}
        known: dict[str, Any] = self._contexts.get(name) or options
        if options.get("proxy"):
            self._contexts[name] = known
        return known

    def _ask_zyte_for_bytes(self, request: Request, page: Request) -> None:
        """Only where the page goes that way: each request is paid for."""
        settings, params = self._settings, page.meta.get("zyte_api", False)
        defaults = settings.getdict("ZYTE_API_DEFAULT_PARAMS")
        if not params and params != {}:
            is_transparent = settings.getbool("ZYTE_API_TRANSPARENT_MODE")
            params = page.meta.get("zyte_api_automap", is_transparent)
            defaults = settings.getdict("ZYTE_API_AUTOMAP_PARAMS")
        if params or params == {}:
            way = _only(_ZYTE_PARAMS, defaults) | _only(_ZYTE_PARAMS, params)
            request.meta["zyte_api"] = way | {"httpResponseBody": True, "httpResponseHeaders": True}
            request.meta.update(zyte_api_automap=False, zyte_api_default_params=False)

    def _use_browsers_proxy(self, request: Request, page: Request) -> None:
        launch_options = self._settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS")
        proxy = self.note_context(page).get("proxy") or launch_options.get("proxy")
        if not proxy:
            return
        host = f".{urlsplit(request.url).hostname}"
        bypassed = [name.strip(" *.") for name in (proxy.get("bypass") or "").split(",")]
        if any(name and host.endswith(f".{name}") for name in bypassed):
            return
        server = proxy["server"]
        request.meta["proxy"] = server if "://" in server else f"http://{server}"
        request.headers.pop("Proxy-Authorization", None)
        if user := proxy.get("username"):
            password = basic_auth_header(user, proxy.get("password") or "", "utf-8")
            request.headers["Proxy-Authorization"] = password
