"""Whether what stands at the end of a URL's redirects speaks for the URL itself."""

from enum import Enum, auto
from urllib.parse import urldefrag

from scrapy import Request

_PERMANENT = (301, 308)


class Route(Enum):
    """How a URL led to its final URL."""

    DIRECT = auto()
    MOVED = auto()  # by permanent redirects alone
    DETOUR = auto()  # by any other redirect, which may end at a captcha or a maintenance page


def route_of(first_url: str, last: Request, final_url: str) -> Route:
    """How `first_url` led to `final_url`, where `last` is the request after Scrapy's redirects."""
    final_url = urldefrag(final_url).url
    if final_url == urldefrag(first_url).url:  # also after a redirect that only sets a cookie
        return Route.DIRECT
    if final_url != urldefrag(last.url).url:  # a service has followed redirects of unknown kinds
        return Route.DETOUR
    statuses = last.meta.get("redirect_reasons", [])
    if not statuses:  # Clean-param or a middleware has rewritten the URL
        return Route.DIRECT
    return Route.MOVED if all(each in _PERMANENT for each in statuses) else Route.DETOUR
