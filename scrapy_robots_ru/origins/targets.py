"""Whose rules a request falls under."""

from scrapy import Request

from ..base import metakeys
from ..base.config import Config
from ..compat.queries import header_of
from ..rules.origin import origin_of, with_host_header
from .own_requests import own_request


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
    page = stand_in(page_url, request, source_of(request))
    # If the page is forbidden, whoever gets the drop must know how the request came there.
    for key in (metakeys.ON_DROP, "redirect_reasons"):
        if key in request.meta:
            page.meta[key] = request.meta[key]
    return page


def stand_in(url: str, request: Request, source_page: str | None) -> Request:
    """A request for a URL that a browser or a service fetches for `request`.

    It is judged and never sent. The robots.txt for it is fetched by the way that `request` takes.
    """
    page = own_request(url, request, renders=True)
    page.meta[metakeys.SOURCE_PAGE] = source_page
    return page
