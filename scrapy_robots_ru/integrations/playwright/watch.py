"""A dry run's view of the browser: Playwright's events, which change nothing."""

from playwright.async_api import Page, Request, WebSocket

from ...base.config import Config
from ...downloader.arrival import Check
from .visit import Visit


class WatchedBrowser:
    def __init__(self, config: Config, check: Check) -> None:
        self._only_documents = config.browser_scope == "documents"
        self._check = check
        self._visits: dict[Page, Visit] = {}

    async def enter(self, visit: Visit) -> None:
        page = visit.page

        async def judge(request: Request | WebSocket) -> None:
            visit = self._visits.get(page)
            is_document = isinstance(request, Request) and request.is_navigation_request()
            if not visit or not visit.ticket or (self._only_documents and not is_document):
                return
            if is_document and not visit.has_departed:
                visit.has_departed = True
            elif request.url.startswith(("http", "ws")):
                part = visit.part(request.url)
                is_redirect = is_document and not visit.has_document
                await visit.in_crawl(self._check(visit.request if is_redirect else part, part))

        if page not in self._visits:
            page.on("request", judge)
            page.on("websocket", judge)
            page.on("close", lambda _: self._visits.__delitem__(page))
        self._visits[page] = visit
