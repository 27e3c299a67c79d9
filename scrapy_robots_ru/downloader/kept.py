"""ROBOTS_AUDIT: gathers what let each page through."""

import hashlib

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.events import Kept
from ..context import Context, Part
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt
from ..pages.filter import PageFilter
from .ticket import Tickets


class KeptPages(Part):
    def __init__(
        self, context: Context, origins: Origins, tickets: Tickets, pages: PageFilter
    ) -> None:
        super().__init__(context)
        self._origins = origins
        self._tickets = tickets
        self._pages = pages

    def process_response(self, request: Request, response: Response) -> Response:
        is_page = 200 <= response.status < 300 and metakeys.FETCH_ID not in request.meta
        if not is_page or not self._pages.keeps(request, response):
            return response
        page, origin, rules = request, None, None
        if (ticket := self._tickets.get(request)) and ticket.is_admitted:
            page, origin = ticket.page, self._origins.of(ticket.page)
            rules = ticket.rules or (origin.robots.content if origin else None)
        tdmrep = origin.tdmrep.content if origin and origin.tdmrep else None
        self._events.publish(
            Kept(
                page.url if rules else response.url,
                hashlib.sha256(response.body).hexdigest(),
                rules.robots.explain(page.url) if rules and rules.file else None,
                rules.file if rules else None,
                rules.unreadable if rules else None,
                tdmrep.sha256 if tdmrep else None,
                origin.cause_of_unread_tdmrep if origin else None,
                self._exemptions(request, response, page, rules),
            )
        )
        return response

    def _exemptions(
        self, request: Request, response: Response, page: Request, rules: CachedRobotsTxt | None
    ) -> list[str]:
        exemptions = [self._pages.exemption(request, response)]
        if rules and not rules.file:
            exemptions.append(f"ROBOTS_SITES: {self._config.sites.of_url(page.url)}")
        elif not rules and page.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
            exemptions.append(metakeys.DONT_OBEY_ROBOTSTXT)
        if not self._config.meta_enabled:
            exemptions.append("ROBOTS_META_ENABLED")
        return sorted(set(filter(None, exemptions)))
