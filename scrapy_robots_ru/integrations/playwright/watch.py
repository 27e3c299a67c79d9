"""A dry run's view of the browser: Playwright's events, which change nothing."""

from functools import partial

from playwright.async_api import Page, Request, WebSocket

from ...context import Context
from ...downloader.gate import Check
from ...downloader.ticket import Tickets
from .pages import BrowserPages
from .proxies import BrowserProxies
from .visit import Visit, VisitPhase


class WatchedBrowser(BrowserPages):
    """Has each request of a page judged after it has been sent."""

    def __init__(
        self, context: Context, tickets: Tickets, proxies: BrowserProxies, check: Check
    ) -> None:
        super().__init__(context, tickets, proxies)
        self._check = check
        self._only_documents = context.config.browser_scope == "documents"

    async def _enter(self, page: Page, visit: Visit) -> None:
        if page not in self._visits:
            page.on("request", partial(self._judge, page))
            page.on("websocket", partial(self._judge, page))
        await super()._enter(page, visit)

    async def _judge(self, page: Page, request: Request | WebSocket) -> None:
        visit = self._visits.get(page)
        if not visit or not visit.ticket:
            return
        is_document = isinstance(request, Request) and request.is_navigation_request()
        is_in_scope = is_document or not self._only_documents
        if is_document and visit.phase is VisitPhase.STARTING:
            visit.phase = VisitPhase.BROWSING
            if visit.was_judged(request.url):
                return
        if is_in_scope and request.url.startswith(("http", "ws")):
            part = visit.part(request.url)
            is_redirect = (
                is_document and visit.phase is VisitPhase.BROWSING and not visit.has_document
            )
            lost_if_forbidden = visit.request if is_redirect else part
            await visit.in_crawl(self._check(lost_if_forbidden, part))
