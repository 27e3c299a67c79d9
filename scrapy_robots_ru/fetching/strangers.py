"""Keeps a project's secrets from strangers: the sites that only our own requests go to.

Settings and middlewares add their logins to every request, long after `own_request` has built it,
and again after each redirect. So they are taken off here, on the request's way out.
"""

from collections.abc import Awaitable, Callable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.utils.python import to_bytes
from scrapy.utils.url import url_is_from_any_domain

from ..compat.cookies import add_cookies_from_jar
from ..compat.patches import Download
from ..origins.chosen import given_headers, goes_to_a_service, is_for_stranger, is_harmless
from ..origins.plugin_meta import remove_plugin_logins


class Strangers:
    """Leaves a request for a stranger only the harmless headers, and that site's own cookies.

    `withhold_in_plugins` does the same for what plug-ins would add from their settings.
    """

    def __init__(self, crawler: Crawler, withhold_in_plugins: Callable[[Request], None]) -> None:
        self._crawler = crawler
        self._default_headers = Headers(crawler.settings.getdict("DEFAULT_REQUEST_HEADERS"))
        self._withhold_in_plugins = withhold_in_plugins

    def process_request(self, request: Request) -> None:
        """Remove the settings' headers early: a later middleware may send the request by itself."""
        if is_for_stranger(request):
            self._remove_headers(request)

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        """Remove all that the middlewares have added, as the request goes to its handler."""
        if is_for_stranger(request):
            self._remove_headers(request)
            if not goes_to_a_service(request):
                self._add_its_own_cookies(request)
                remove_plugin_logins(request)
                self._withhold_in_plugins(request)
        return download(request)

    def _remove_headers(self, request: Request) -> None:
        # A service needs the key that its middleware has added, but may pass the defaults on.
        is_for_service = goes_to_a_service(request)
        for name in list(request.headers):
            if is_harmless(name) or name == b"Proxy-Authorization":  # that one is for the proxy
                continue
            if name == b"Authorization" and self._is_auth_domain(request):
                continue
            if not is_for_service or request.headers[name] == self._default_headers.get(name):
                del request.headers[name]
        request.headers.update(given_headers(request))

    def _is_auth_domain(self, request: Request) -> bool:
        """Whether the project has named this very site as the one that its HTTP login is for."""
        of_spider = getattr(self._crawler.spider, "http_auth_domain", None)
        domain = of_spider or self._crawler.settings["HTTPAUTH_DOMAIN"]
        return bool(domain) and url_is_from_any_domain(request.url, [domain])

    def _add_its_own_cookies(self, request: Request) -> None:
        """Add the jar's cookies, except those that a middleware has just put into the jar."""
        cookies = request.cookies
        added = set(cookies) if isinstance(cookies, dict) else {each["name"] for each in cookies}
        request.cookies = {}  # scrapy-impersonate sends them
        if request.meta.get("dont_merge_cookies") or "Cookie" in request.headers:
            return
        add_cookies_from_jar(self._crawler, request)
        in_jar = (request.headers.get("Cookie") or b"").split(b"; ")
        prefixes = tuple(to_bytes(name) + b"=" for name in added)
        its_own = b"; ".join(pair for pair in in_jar if not pair.startswith(prefixes))
        request.headers.pop("Cookie", None)
        if its_own:
            request.headers["Cookie"] = its_own
