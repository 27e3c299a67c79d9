"""Plug-ins that fetch pages. robots.txt goes its page's way, and comes back as the site's bytes."""

import sys
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response
from w3lib.http import basic_auth_header

from ..compat import handlers
from ..compat.patches import Download
from ..context import Context, Part
from . import impersonate

_ZYTE_WAY = ("device", "geolocation", "ipType")


def _as_dict(params: object) -> dict[str, Any]:
    return params if isinstance(params, dict) else {}


async def _with_zyte_headers(key: str, download: Download, request: Request) -> Response:
    """Ask for them during the download alone, so that the request's fingerprint stays."""
    own = request.meta.get(key)
    request.meta[key] = _as_dict(own) | {"httpResponseHeaders": True}
    try:
        return await download(request)
    finally:
        request.meta[key] = own
        if own is None:
            del request.meta[key]


class Services(Part):
    def __init__(self, context: Context, has_browser: bool) -> None:
        super().__init__(context)
        self._settings = settings = self._crawler.settings
        self._has_browser = has_browser
        self._contexts = dict(settings.getdict("PLAYWRIGHT_CONTEXTS"))

    def before_middlewares(self, request: Request, page: Request) -> None:
        meta = request.meta
        meta |= impersonate.way_of(page)
        if "dont_proxy" in page.meta:
            meta["dont_proxy"] = page.meta["dont_proxy"]
        meta["zyte_api_session_enabled"] = False  # a session's first request would wait for this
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

    def url_asked_for(self, request: Request) -> str:
        """With the query that a handler is certain to add."""
        return self._with_params(request) if request.meta.get("impersonate") else request.url

    def url_on_the_wire(self, request: Request) -> str:
        """What may be sent in its place: a later middleware may yet set `impersonate`."""
        url = self._with_params(request)
        return url if url != request.url else handlers.url_on_the_wire(self._engine, request)

    def _with_params(self, request: Request) -> str:
        if impersonate.ARGS not in request.meta:
            return request.url
        names = handlers.handler_names(self._engine, request.url.partition(":")[0].lower())
        return impersonate.url_with_params(request) if impersonate.HANDLER in names else request.url

    def adapted(self, request: Request, download: Download) -> Download:
        """A `download` that follows no redirect by itself, and gives the page's headers."""
        if request.meta.get("impersonate") and impersonate.follows_redirects(request):
            return partial(impersonate.without_following, download)
        if "scrapy_zyte_api" in sys.modules and (params := self._zyte_params(request)):
            key, given = params
            if given.get("browserHtml") and "httpResponseHeaders" not in given:
                return partial(_with_zyte_headers, key, download)
        return download

    def is_proxied(self, request: Request) -> bool:
        return bool(request.meta.get("proxy")) or impersonate.has_proxy(request)

    def is_placeholder(self, response: Response) -> bool:
        """scrapy-poet answers with one, and its provider then asks for the page."""
        return type(response).__name__ == "DummyResponse"

    def note_context(self, page: Request) -> dict[str, Any]:
        """The options of a page's browser context: those of the first request that named it."""
        name = page.meta.get("playwright_context", "default")
        options = page.meta.get("playwright_context_kwargs") or {}
        known: dict[str, Any] = self._contexts.get(name) or options
        if options.get("proxy"):
            self._contexts[name] = known
        return known

    def _zyte_params(self, page: Request) -> tuple[str, dict[str, Any]] | None:
        """If the page goes through Zyte API, the meta key that says so, and all its parameters."""
        is_transparent = self._settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        for key, usual, defaults in (
            ("zyte_api", False, "ZYTE_API_DEFAULT_PARAMS"),
            ("zyte_api_automap", is_transparent, "ZYTE_API_AUTOMAP_PARAMS"),
        ):
            if (params := page.meta.get(key, usual)) or params == {}:
                return key, self._settings.getdict(defaults) | _as_dict(params)
        return None

    def _ask_zyte_for_bytes(self, request: Request, page: Request) -> None:
        """Only where the page goes that way: each request is paid for."""
        if params := self._zyte_params(page):
            way = {name: value for name, value in params[1].items() if name in _ZYTE_WAY}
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
