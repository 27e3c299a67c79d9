"""The rules inside the browser: verdicts and turns for the requests of a page."""

from functools import partial

from playwright.async_api import Browser, Page
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response

from ...context import Context
from ...downloader.admission import Admission
from ...downloader.sending import Sending
from ...downloader.ticket import Ticket, Tickets
from .chromium import NO_ANSWER, Chromium, Kind, OnAnswer
from .documents import Documents, PageCounts
from .navigation import Navigation
from .pages import BrowserPages
from .proxies import BrowserProxies
from .visit import Visit, VisitPhase

_WORKERS_ALLOWED = (
    'A browser context has service_workers="allow". What a service worker preloads there is not '
    "checked against robots.txt, and the documents that it fetches take no turn under Crawl-delay."
)


class GuardedBrowser(BrowserPages):
    """Lets a page send only what the rules allow, and its documents only in their turn."""

    def __init__(
        self,
        context: Context,
        tickets: Tickets,
        proxies: BrowserProxies,
        admission: Admission,
        sending: Sending,
    ) -> None:
        super().__init__(context, tickets, proxies)
        self._clock = context.clock
        self._context = context
        self._admission = admission
        self._sending = sending
        self._browsers: dict[Browser, Chromium] = {}
        self._navigations: dict[Page, Navigation] = {}
        browser_type = context.crawler.settings.get("PLAYWRIGHT_BROWSER_TYPE") or "chromium"
        self._is_chromium = browser_type == "chromium"
        if not self._is_chromium:
            context.log.warning(
                "In %s, robots.txt is checked only for the first and the final URL of a page. "
                "Redirects, navigations, frames and subresources may reach forbidden URLs, and "
                "take no turn under Crawl-delay. In Chromium they are all checked.",
                browser_type,
            )

    def count_documents(self, counts: PageCounts) -> None:
        self._documents = Documents(counts, are_held=self._is_chromium)

    async def _enter(self, page: Page, visit: Visit) -> None:
        await super()._enter(page, visit)
        if page not in self._navigations:
            self._navigations[page] = Navigation(page)
        navigation = self._navigations[page]
        navigation.begin(visit, _go_ahead)
        if visit.allows_service_workers and self._context.is_first(_WORKERS_ALLOWED):
            self._context.log.warning(_WORKERS_ALLOWED)
        try:
            if self._is_chromium:
                await self._chromium_of(visit).watch(visit)
        except Exception as error:
            if visit.ticket and not page.is_closed():  # scrapy-playwright retries a closed one
                # Raising here only keeps the user's callback from running, so `goto` raises too.
                navigation.begin(visit, partial(_fail_unguarded, error))
                raise

    def _start(self, visit: Visit) -> None:
        if visit.page in self._navigations:
            self._navigations[visit.page].begin(visit, partial(self._depart, visit))

    def _forget(self, page: Page) -> None:
        super()._forget(page)
        del self._navigations[page]

    async def _depart(self, visit: Visit) -> None:
        """Wait for the turn of the request's own document, before Playwright's timeout begins."""
        if visit.ticket and not visit.page.is_closed():
            await visit.in_crawl(self._sending.depart(visit.ticket))
            visit.on_unheld_answer = partial(self._hear, visit, visit.ticket, self._clock.now())
        visit.start()

    async def _let_go(self, visit: Visit, url: str, kind: Kind) -> OnAnswer | None:
        """Check a request that Chromium holds. It is sent as soon as this returns."""
        on_answer = await self._check(visit, url, kind)
        if self._documents and kind is not Kind.SUBRESOURCE:
            await visit.in_crawl(self._documents.sent(visit, url))
        return on_answer

    async def _check(self, visit: Visit, url: str, kind: Kind) -> OnAnswer | None:
        """Raise if the page may not ask for `url`. A document then waits for its turn."""
        if not visit.ticket or not url.startswith(("http", "ws")):
            return None
        try:
            if kind is Kind.PAGE and visit.phase is VisitPhase.STARTING:
                visit.phase = VisitPhase.BROWSING
                return await visit.in_crawl(self._admit_first(visit, visit.ticket, url))
            return await visit.in_crawl(self._admit(visit, url, kind))
        except Exception as error:
            if kind is Kind.PAGE and visit.page in self._navigations:
                self._navigations[visit.page].stopped(error)
            raise

    async def _admit_first(self, visit: Visit, ticket: Ticket, url: str) -> OnAnswer | None:
        """Pass the request's turn on to its document, whose URL a route may have changed."""
        if visit.was_judged(url) or await self._admission.check(visit.part(url)) is ticket.origin:
            return partial(self._hear, visit, ticket, self._clock.now())
        ticket.release_turn()
        return await self._admit(visit, url, Kind.PAGE)

    async def _admit(self, visit: Visit, url: str, kind: Kind) -> OnAnswer | None:
        part = visit.part(url)
        origin = await self._admission.check(part, is_urgent=kind is not Kind.PAGE)
        if not origin or kind is Kind.SUBRESOURCE:
            return None
        if visit.phase is VisitPhase.PREPARING and visit.ticket and not visit.ticket.is_waiting:
            visit.ticket.release_turn()  # or this would wait for it; `_depart` takes another
        ticket = self._tickets.of(part, origin)
        await self._sending.depart(ticket)
        return partial(self._hear, visit, ticket, self._clock.now())

    async def _hear(
        self, visit: Visit, ticket: Ticket, departed: float, status: int, headers: Headers
    ) -> None:
        """Tell the site's pace of the answer to a document, and end that document's turn."""
        is_answered = status != NO_ANSWER

        async def hear() -> None:
            if is_answered:
                answer = Response(ticket.request.url, status=status, headers=headers)
                self._sending.hear(ticket, answer, departed)
            ticket.count_turn(is_timed=is_answered)
            if ticket is not visit.ticket:
                ticket.close()

        await visit.in_crawl(hear())

    def _chromium_of(self, visit: Visit) -> Chromium:
        browser = visit.page.context.browser
        assert browser, "the page's browser is out of reach"
        if browser not in self._browsers:
            self._browsers[browser] = Chromium(browser, visit, self._let_go, self._context.config)
            browser.on("disconnected", self._forget_browser)
        return self._browsers[browser]

    def _forget_browser(self, browser: Browser) -> None:
        del self._browsers[browser]


async def _go_ahead() -> None:
    """A `goto` in the init callback waits for nothing: its document is judged as any other."""


async def _fail_unguarded(cause: Exception) -> None:
    message = f"Not loaded, since the browser's requests cannot be checked: {cause}"
    raise IgnoreRequest(message) from cause
