"""A response's last step out of the downloader: its final URL, tdmrep.json, and the evidence."""

from collections.abc import Awaitable

from scrapy import Request
from scrapy.http import Response

from ..backlog.backlog import Parts
from ..base import metakeys
from ..base.events import Kept
from ..exceptions import CrawlClosing
from ..fetching.tdmrep import TdmRepLoader
from ..origins.origin import CachedRobotsTxt
from ..origins.targets import origin_for, page_behind, stand_in
from ..pages.filter import PageFilter
from .admission import Admission
from .sending import Transfers


class Arrival:
    def __init__(
        self,
        parts: Parts,
        admission: Admission,
        transfers: Transfers,
        tdmrep: TdmRepLoader,
        pages: PageFilter,
    ) -> None:
        self._config = parts.config
        self._cache = parts.cache
        self._events = parts.events
        self._admission = admission
        self._transfers = transfers
        self._tdmrep = tdmrep
        self._pages = pages
        self._sees_every_page = bool(tdmrep.is_needed or parts.config.audit)

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        is_plain = response.url == request.url and not self._sees_every_page
        if is_plain or metakeys.FETCH_ID in request.meta:
            return response
        return self._process(request, response)

    async def _process(self, request: Request, response: Response) -> Request | Response:
        page, origin, rules = page_behind(request) or request, None, None
        if self._transfers.is_admitted(request):
            try:
                page, origin, rules = await self._judged(request, page, response.url)
            except CrawlClosing:
                return self._admission.reschedule(request)
        if origin and (reservation := self._tdmrep.reservation(origin, page.url)):
            self._pages.reservations[request] = reservation
        if self._config.audit and 200 <= response.status < 300:
            self._publish_if_kept(request, response, page, rules)
        return response

    async def _judged(
        self, request: Request, page: Request, url: str
    ) -> tuple[Request, str | None, CachedRobotsTxt | None]:
        """A service or a browser may have been led to another URL."""
        origin, rules = origin_for(page, self._config), self._transfers.rules_for(request)
        final, *asked = (each.partition("#")[0] for each in (url, page.url, request.url))
        if final not in asked and not metakeys.would_be_dropped(request):
            page, rules = stand_in(url, page, page.url), None
            origin = await self._admission.check(request, page)
        if origin and self._tdmrep.is_missing(origin, request):
            await self._admission.load_tdmrep(request, page, origin)
        return page, origin, rules or (self._cache.last_good(origin) if origin else None)

    def _publish_if_kept(
        self, request: Request, response: Response, page: Request, rules: CachedRobotsTxt | None
    ) -> None:
        asked = self._pages.rules_of(request, response)
        if asked.noindex or asked.refuses_use or metakeys.would_be_dropped(request):
            return
        exemptions = [self._pages.exemption(request, response)]
        if rules and not rules.file:
            exemptions.append(f"ROBOTS_SITES: {self._config.sites.of_url(page.url)}")
        elif not rules and page.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
            exemptions.append(metakeys.DONT_OBEY_ROBOTSTXT)
        if not self._config.meta_enabled:
            exemptions.append("ROBOTS_META_ENABLED")
        self._events.publish(
            Kept(
                page.url if rules else response.url,
                rules.robots.explain(page.url) if rules and rules.file else None,
                rules.file if rules else None,
                rules.unreadable if rules else None,
                sorted(set(filter(None, exemptions))),
            )
        )
