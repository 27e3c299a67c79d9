"""Follows each of Scrapy's requests into its page of scrapy-playwright's browser."""

from collections.abc import Awaitable
from functools import partial

from playwright.async_api import Page
from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.utils.misc import load_object

from ...compat.handlers import handler_names
from ...compat.patches import Download
from ...context import Context
from ...downloader.ticket import Stage, Tickets
from ...pages.response import RULE_HEADERS
from . import HANDLER
from .documents import Documents, PageCounts
from .proxies import BrowserProxies
from .visit import Visit, VisitPhase

_INIT_CALLBACK = "playwright_page_init_callback"


class BrowserPages:
    """Gives each page a `Visit`, and each response the rule headers of its last document."""

    def __init__(self, context: Context, tickets: Tickets, proxies: BrowserProxies) -> None:
        self._engine = context.engine
        self._tickets = tickets
        self._proxies = proxies
        self._visits: dict[Page, Visit] = {}
        self._documents: Documents | None = None  # if they are counted

    def count_documents(self, counts: PageCounts) -> None:
        """Tell `counts` of each document that a page loads."""
        self._documents = Documents(counts, are_held=False)

    def loads(self, request: Request) -> bool:
        """Whether the request goes to the browser."""
        if not request.meta.get("playwright"):
            return False
        return HANDLER in handler_names(self._engine, request.url.partition(":")[0].lower())

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        """Follow a request that is on its way to the browser."""
        if self.loads(request):
            return self._download(request, download)
        return download(request)

    async def _download(self, request: Request, download: Download) -> Response:
        options = self._proxies.note_context(request)
        ticket = self._tickets.get(request)
        if ticket and not ticket.is_admitted:
            ticket = None
        visit = Visit(request, ticket, options)
        own_callback = request.meta.get(_INIT_CALLBACK)

        async def init(page: Page, request: Request) -> None:
            await self._enter(page, visit)
            try:
                if own_callback:
                    await load_object(own_callback)(page, request)
            finally:  # scrapy-playwright only logs its error, and goes on
                self._start(visit)

        if ticket:  # it departs later: it may first have to wait for a free page
            ticket.stage = Stage.SENT
        request.meta[_INIT_CALLBACK] = init  # only for now: meta is copied, and stored
        try:
            response = await download(request)
        finally:
            del request.meta[_INIT_CALLBACK]
            if own_callback:
                request.meta[_INIT_CALLBACK] = own_callback
            if ticket:
                ticket.count_turn()
        if visit.headers is not None:
            _take_rule_headers(response, visit.headers)
        return response

    async def _enter(self, page: Page, visit: Visit) -> None:
        """Prepare a page that is about to load. A subclass adds its watch."""
        if page in self._visits:  # the spider uses it again
            page.remove_listener("response", self._visits[page].on_response)
        else:
            page.on("close", self._forget)
            if self._documents:
                self._documents.follow(page, partial(self._visits.get, page))
        self._visits[page] = visit
        visit.page = page
        visit.phase = VisitPhase.PREPARING  # again, if its first page has closed
        page.on("response", visit.on_response)

    def _start(self, visit: Visit) -> None:
        """Note that the next `goto` is scrapy-playwright's, for the request itself."""
        visit.start()

    def _forget(self, page: Page) -> None:
        del self._visits[page]


def _take_rule_headers(response: Response, headers: Headers) -> None:
    """Put those of a later document in the place of the first one's, which Scrapy is given."""
    for name in RULE_HEADERS:
        response.headers.pop(name, None)
        if name in headers:
            response.headers.setlist(name, headers.getlist(name))
