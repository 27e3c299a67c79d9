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
from ..origins.plugin_meta import only
from ..origins.targets import note_source, page_behind, source_of
from ..rules.origin import origin_of
from ..rules.text import printable
from .admission import Admission
from .ticket import Stage, Ticket, Tickets

_TRUST = (metakeys.OWN, metakeys.CHOSEN_ORIGIN, metakeys.GIVEN_HEADERS, metakeys.FILE_URL)


async def admit_page_first(
    admission: Admission, origins: Origins, tickets: Tickets, request: Request
) -> Request | None:
    """Admit a request. One to a service must pass its page's rules before its own."""
    page = page_behind(request)
    origin = origins.of(page) if page else None
    if page and origin:
        ticket = tickets.of(request, origins.to_wait_for(request) or origin)
        instead = await admission.admit(ticket, page, origin)
        if instead:
            return instead
    origin = origins.of(request)
    if not origin:
        return None
    return await admission.admit(tickets.of(request, origin), request, origin)


def note_replacement(tickets: Tickets, result: object, request: Request) -> object:
    """If a middleware has put another request in this one's place, tell it what it stands for."""
    if isinstance(result, Request):
        _pass_source_on(request, result)
        _pass_trust_on(request, result)
        _mark_if_for_a_service(request, result, tickets.get(request))
    return result


def _pass_source_on(request: Request, replacement: Request) -> None:
    """Keep the page that linked to `request`: a redirect may lose the Referer header."""
    source = source_of(request)
    if source:
        note_source(replacement, source)
        if CUTS_REFERER_LATE and urlsplit(replacement.url)[:2] != urlsplit(request.url)[:2]:
            replacement.meta[metakeys.SOURCE_PAGE] = source


def _pass_trust_on(request: Request, replacement: Request) -> None:
    """Keep a stranger a stranger, if a middleware has built our request anew without its meta."""
    is_rebuilt = metakeys.OWN in request.meta and metakeys.OWN not in replacement.meta
    if is_rebuilt and carries(replacement, request.url):
        replacement.meta.update(only(request.meta, _TRUST))


def _mark_if_for_a_service(request: Request, replacement: Request, ticket: Ticket | None) -> None:
    """Note which page a replacement stands for, if it seems to be a request to a service.

    That is one to another origin, in the place of a request that was never sent. A middleware
    that stands before ours may just be mending a URL, so there the replacement must also hold the
    page's URL.
    """
    if ticket and ticket.stage is Stage.SENT:
        return
    was_admitted = bool(ticket and ticket.is_admitted)
    if not was_admitted and request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
        return
    page = page_behind(request) or request
    try:
        own = origin_of(page.url)
        other = origin_of(replacement.url)
    except ValueError:
        return
    if own and other and own != other and (was_admitted or carries(replacement, page.url)):
        replacement.meta[metakeys.SERVICE_FOR] = [page.url, replacement.url]


def fail_replaced_fetch(context: Context, result: object, request: Request) -> object:
    """Fail the request for a site's file if a middleware has replaced it with an unrelated one.

    That one, as for a token, would wait for the file, or its answer would be taken for the file.
    """
    if not isinstance(result, Request) or metakeys.FETCH_ID not in request.meta:
        return result
    if metakeys.FETCH_ID in result.meta or carries(result, request.url):
        return result
    if context.is_first(REPLACED):
        context.log.error(
            "A downloader middleware has replaced our request for %s with one for %s, so that "
            "site's rules cannot be read, and its requests are not sent. Make the middleware "
            'leave requests with meta["robots_fetch"] alone.',
            printable(request.url),
            printable(result.url.partition("?")[0]),
        )
    raise IgnoreRequest(REPLACED)


def carries(request: Request, url: str) -> bool:
    """Whether `url` is in the request's URL, body or headers: plain, quoted or as JSON."""
    text = request.url + request.body.decode("latin-1") + str(request.headers.to_unicode_dict())
    return url in text or url in unquote_plus(text) or json.dumps(url).replace("/", "\\/") in text
