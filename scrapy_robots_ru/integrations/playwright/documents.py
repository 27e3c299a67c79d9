"""Reports the documents that a browser loads, pages and frames alike, so that they are counted."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from playwright.async_api import Page
from playwright.async_api import Request as BrowserRequest
from playwright.async_api import Response as BrowserResponse
from scrapy import Request
from scrapy.http import Response

from ...base import metakeys
from .visit import Visit

VisitOf = Callable[[], Visit | None]  # a page's present visit: a spider may use the page again


class PageCounts(Protocol):
    """What counts the pages of each site."""

    def count_sent(self, page: Request, request: Request) -> None: ...

    def count_answer(self, page: Request, response: Response) -> None: ...


class Documents:
    """Hears of documents from Playwright's events.

    If they `are_held` for their verdict and turn, Playwright's event comes too early, and for
    forbidden ones too. Whatever holds them then calls `sent` as it lets one go.
    """

    def __init__(self, counts: PageCounts, *, are_held: bool) -> None:
        self._counts = counts
        self._are_held = are_held

    def follow(self, page: Page, visit_of: VisitOf) -> None:
        """Listen to a new page."""
        page.on("response", partial(self._on_response, visit_of))
        if not self._are_held:
            page.on("request", partial(self._on_request, visit_of))

    async def sent(self, visit: Visit, url: str) -> None:
        """Count a document that leaves now. This must run in the crawl's thread."""
        if url.startswith("http"):
            page = visit.part(url)
            page.meta[metakeys.DONT_OBEY_ROBOTSTXT] = not visit.ticket
            self._counts.count_sent(page, visit.request)

    async def _on_request(self, visit_of: VisitOf, request: BrowserRequest) -> None:
        visit = visit_of()
        if visit and request.is_navigation_request():
            await visit.in_crawl(self.sent(visit, request.url))

    async def _on_response(self, visit_of: VisitOf, response: BrowserResponse) -> None:
        visit = visit_of()
        if visit and response.request.is_navigation_request() and response.url.startswith("http"):
            answer = Response(response.url, status=response.status, headers=response.headers)
            await visit.in_crawl(self._answered(visit, answer))

    async def _answered(self, visit: Visit, answer: Response) -> None:
        self._counts.count_answer(visit.part(answer.url), answer)
