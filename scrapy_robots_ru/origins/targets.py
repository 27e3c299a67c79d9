"""Whose rules a request falls under."""

from typing import Any, NamedTuple

from scrapy import Request
from scrapy.http import Headers

from ..base import metakeys
from ..base.config import Config
from ..compat.queries import header_of, proxy_of
from ..rules.origin import origin_of, with_host_header

_PLUGINS = ("dont_proxy", "impersonate", "playwright", "zyte_api")
_WAY_KEYS = frozenset(
    {
        *("proxy", "_auth_proxy", "_scheme_proxy", "dont_proxy", "bindaddress", "cookiejar"),
        *("dont_merge_cookies", "impersonate", "impersonate_args", "impersonate_curl_options"),
        *("playwright", "playwright_context", "zyte_api", "zyte_api_automap"),
    }
)


class ServedPage(NamedTuple):
    """What it takes to ask for a page again. Its Request would keep the spider's data alive."""

    url: str
    headers: Headers
    meta: dict[str, Any]

    @classmethod
    def of(cls, request: Request) -> "ServedPage":
        way = {key: request.meta[key] for key in _WAY_KEYS & request.meta.keys()}
        return cls(request.url, request.headers, way)


def origin_for(request: Request, config: Config) -> str | None:
    """The name of the origin whose robots.txt covers the request's own URL, if any.

    A bad host raises ValueError.
    """
    if request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
        return None
    origin = origin_of(request.url)
    host = header_of(request, b"Host") or config.host_header
    return with_host_header(origin, host.decode("latin-1")) if origin and host else origin


def source_of(request: Request) -> str | None:
    """The page that the request came from."""
    referer = (header_of(request, b"Referer") or b"").decode("utf-8", "replace")
    return request.meta.get(metakeys.SOURCE_PAGE) or referer or None


def note_source(request: Request, page: str) -> None:
    """Put the page in meta, which spiders export, only if the Referer header does not say it."""
    if header_of(request, b"Referer") == page.encode():
        request.meta.pop(metakeys.SOURCE_PAGE, None)
    else:
        request.meta[metakeys.SOURCE_PAGE] = page


def page_behind(request: Request) -> Request | None:
    """If `request` asks a service for a page, a stand-in for the request of that page."""
    urls = request.meta.get(metakeys.SERVICE_FOR)
    if not urls:
        return None
    page_url, service_url = urls
    if service_url != request.url:  # spiders copy meta to other requests
        return None
    return stand_in(page_url, request, source_of(request))


def stand_in(url: str, request: Request, source_page: str | None) -> Request:
    """A request for `url` to judge, never to send. Its robots.txt goes the way of `request`."""
    meta, headers = proxy_of(request)
    meta |= {key: value for key, value in request.meta.items() if str(key).startswith(_PLUGINS)}
    if agent := request.headers.get("User-Agent"):
        headers["User-Agent"] = agent
    return Request(url, headers=headers, meta=meta | {metakeys.SOURCE_PAGE: source_page})
