"""A response's last step out of the downloader: its final URL, tdmrep.json, and the evidence."""

import hashlib
from collections.abc import Awaitable

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.config import Config
from ..base.events import Events, Kept
from ..exceptions import CrawlClosing
from ..fetching.download import hand_over
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt, Origin
from ..origins.targets import page_behind, stand_in
from ..pages.filter import PageFilter
from ..rules.tdmrep import PURPOSES as TDM_PURPOSES
from .admission import Admission
from .ticket import Ticket, Tickets


class Arrival:
    def __init__(
        self,
        config: Config,
        events: Events,
        origins: Origins,
        admission: Admission,
        tickets: Tickets,
        pages: PageFilter,
    ) -> None:
        self._config = config
        self._events = events
        self._origins = origins
        self._admission = admission
        self._tickets = tickets
        self._pages = pages
        self._sees_every_page = bool(TDM_PURPOSES & {*config.purposes} or config.audit)

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        if metakeys.FETCH_ID in request.meta:
            return hand_over(request, response)
        if response.url == request.url and not self._sees_every_page:
            return response
        return self._process(request, response)

    async def _process(self, request: Request, response: Response) -> Request | Response:
        page, origin, rules = page_behind(request) or request, None, None
        if (ticket := self._tickets.get(request)) and ticket.is_admitted:
            try:
                page, origin, rules = await self._judged(ticket, page, response.url)
            except CrawlClosing:
                return self._admission.reschedule(request)
        content = origin.tdmrep.content if origin and origin.tdmrep else None
        unread = origin.cause_of_unread_tdmrep if origin else None
        if content and (reservation := content.reservation(page.url)):
            self._pages.reservations[request] = reservation
        elif unread and self._config.forbids_unreadable:
            self._pages.reservations[request] = f"tdmrep.json is unreadable: {unread}"
        if self._config.audit and self._is_kept(request, response):
            self._events.publish(
                Kept(
                    page.url if rules else response.url,
                    hashlib.sha256(response.body).hexdigest(),
                    rules.robots.explain(page.url) if rules and rules.file else None,
                    rules.file if rules else None,
                    rules.unreadable if rules else None,
                    content.sha256 if content else None,
                    unread,
                    self._exemptions(request, response, page, rules),
                )
            )
        return response

    async def _judged(
        self, ticket: Ticket, page: Request, url: str
    ) -> tuple[Request, Origin | None, CachedRobotsTxt | None]:
        """A service or a browser may have been led to another URL."""
        request, origin, rules = ticket.request, self._origins.of(page), ticket.rules
        final, *asked = (each.partition("#")[0] for each in (url, page.url, request.url))
        if final not in asked and not metakeys.would_be_dropped(request):
            page, rules = stand_in(url, page, page.url), None
            origin = await self._admission.check(request, page)
        if origin and self._admission.lacks_tdmrep(origin, request):
            await self._admission.load_tdmrep(ticket, page, origin)
        return page, origin, rules or (origin.robots.content if origin else None)

    def _is_kept(self, request: Request, response: Response) -> bool:
        if not 200 <= response.status < 300 or metakeys.would_be_dropped(request):
            return False
        asked = self._pages.rules_of(request, response)
        return not (asked.noindex or asked.refuses_use)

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
