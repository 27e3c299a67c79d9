"""Scraping services: a middleware replaces a page's request with one to the service's own host."""

import json
from urllib.parse import unquote_plus, urlsplit

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from ..base import metakeys
from ..base.events import REPLACED
from ..compat.queries import CUTS_REFERER_LATE
from ..context import Context
from ..origins.cache import Origins
from ..origins.targets import note_source, page_behind, source_of
from ..rules.origin import origin_of
from ..rules.text import printable
from .admission import Admission
from .ticket import Stage, Ticket, Tickets


async def admit_page_first(
    admission: Admission, origins: Origins, tickets: Tickets, request: Request
) -> Request | None:
    """Admit a request. One to a service must pass its page's rules before its own."""
    if (page := page_behind(request)) and (origin := origins.of(page)):
        ticket = tickets.of(request, origins.to_wait_for(request) or origin)
        if instead := await admission.admit(ticket, page, origin):
            return instead
    if not (origin := origins.of(request)):
        return None
    return await admission.admit(tickets.of(request, origin), request, origin)


def note_replacement(result: object, request: Request, ticket: Ticket | None) -> None:
    """Mark a request that a middleware has put in the place of one that was never sent.

    If that middleware stands before ours, it may also be mending a URL that nobody will fetch.
    So there the replacement has to carry the URL.
    """
    if not isinstance(result, Request):
        return
    if source := source_of(request):  # a redirect may lose the Referer header
        note_source(result, source)
        if CUTS_REFERER_LATE and urlsplit(result.url)[:2] != urlsplit(request.url)[:2]:
            result.meta[metakeys.SOURCE_PAGE] = source
    if ticket and ticket.stage is Stage.SENT:
        return
    was_admitted = bool(ticket and ticket.is_admitted)
    if not was_admitted and request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
        return
    page = page_behind(request) or request
    try:
        own, other = origin_of(page.url), origin_of(result.url)
    except ValueError:
        return
    if own and other and own != other and (was_admitted or _carries(result, page.url)):
        result.meta[metakeys.SERVICE_FOR] = [page.url, result.url]


def refuse_other_errand(context: Context, result: object, request: Request) -> object:
    """Fail our own fetch if a middleware has put an unrelated request, as for a token, in its
    place. That request would wait for the file, or its answer would be taken for it."""
    if not isinstance(result, Request) or metakeys.FETCH_ID not in request.meta:
        return result
    if metakeys.FETCH_ID in result.meta or _carries(result, request.url):
        return result
    if context.is_first(REPLACED):
        context.log.error(
            "A downloader middleware has replaced our request for %s with one for %s, so that "
            "site's rules cannot be read, and its requests are not sent. Make the middleware "
            'leave requests with meta["robots_fetch"] alone.',
            *map(printable, (request.url, result.url.partition("?")[0])),
        )
    raise IgnoreRequest(REPLACED)


def _carries(request: Request, url: str) -> bool:
    text = request.url + request.body.decode("latin-1") + str(request.headers.to_unicode_dict())
    return url in text or url in unquote_plus(text) or json.dumps(url).replace("/", "\\/") in text
