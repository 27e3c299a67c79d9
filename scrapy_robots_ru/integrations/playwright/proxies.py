"""The proxies and logins of the browser's contexts, which Scrapy does not know of."""

from typing import TypedDict
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.settings import BaseSettings
from w3lib.http import basic_auth_header

from ...origins.plugin_meta import WITHOUT_LOGIN, context_without_login, has_login


class _Proxy(TypedDict, total=False):
    server: str
    bypass: str | None
    username: str | None
    password: str | None


class ContextOptions(TypedDict, total=False):
    """What we read of the options of a browser context."""

    proxy: _Proxy | None
    service_workers: str | None


class BrowserProxies:
    """Knows each browser context's proxy, and sends our own requests through it."""

    def __init__(self, settings: BaseSettings) -> None:
        self._launch_proxy: _Proxy | None = settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS").get(
            "proxy"
        )
        self._contexts: dict[str, ContextOptions] = dict(settings.getdict("PLAYWRIGHT_CONTEXTS"))
        self._substitutes: dict[str, dict[str, object]] = {}  # for the contexts with a login
        self._limits_contexts = bool(settings.getint("PLAYWRIGHT_MAX_CONTEXTS"))

    def note_context(self, page: Request) -> ContextOptions:
        """The options of a page's browser context: those of the first request that named it."""
        name = page.meta.get("playwright_context", "default")
        given: ContextOptions = page.meta.get("playwright_context_kwargs") or ContextOptions()
        options = self._contexts.get(name) or given
        if given.get("proxy"):
            self._contexts[name] = options
        if has_login(options):
            self._substitutes[name] = context_without_login(name, options)
        return options

    def leave_logged_in_context(self, request: Request) -> None:
        """Move the request to a context of our own, if the one that it names has a login."""
        self.note_context(request)
        name = request.meta.get("playwright_context", "default")
        request.meta.update(self._substitutes.get(name, {}))
        is_in_ours = str(request.meta.get("playwright_context")).endswith(WITHOUT_LOGIN)
        if is_in_ours and self._limits_contexts:  # ours might never get a place
            self.route(request, request)
            request.meta["playwright"] = False

    def route(self, request: Request, page: Request) -> None:
        """Send `request`, outside the browser, through the proxy that `page` has inside it."""
        proxy = self.note_context(page).get("proxy") or self._launch_proxy
        if not proxy or _is_bypassed(proxy, request.url):
            return
        server = proxy["server"]
        request.meta["proxy"] = server if "://" in server else f"http://{server}"
        request.headers.pop("Proxy-Authorization", None)
        if user := proxy.get("username"):
            credentials = basic_auth_header(user, proxy.get("password") or "", "utf-8")
            request.headers["Proxy-Authorization"] = credentials


def _is_bypassed(proxy: _Proxy, url: str) -> bool:
    host = f".{urlsplit(url).hostname}"
    domains = [each.strip(" *.") for each in (proxy.get("bypass") or "").split(",")]
    return any(domain and host.endswith(f".{domain}") for domain in domains)
