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
from .navigation import Navigation
from .pages import BrowserPages
from .proxies import BrowserProxies
from .visit import Visit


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
        self._only_documents = context.config.browser_scope == "documents"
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

    async def _enter(self, page: Page, visit: Visit) -> None:
        await super()._enter(page, visit)
        if page not in self._navigations:
            self._navigations[page] = Navigation(page)
        navigation = self._navigations[page]
        failure = None
        try:
            if self._is_chromium:
                await self._chromium_of(visit).watch(visit)
        except Exception as error:  # Scrapy would only log it, so it is raised in `goto`
            failure = error
        navigation.begin(visit, partial(self._depart, visit, failure))

    def _forget(self, page: Page) -> None:
        super()._forget(page)
        del self._navigations[page]

    async def _depart(self, visit: Visit, failure: Exception | None) -> None:
        """Wait for the first document's turn, before Playwright's timeout begins."""
        if not visit.ticket or visit.page.is_closed():  # scrapy-playwright retries a closed one
            return
        if failure:
            message = f"Not loaded, since the browser's requests cannot be checked: {failure}"
            raise IgnoreRequest(message) from failure
        await visit.in_crawl(self._sending.depart(visit.ticket))
        if not self._is_chromium:
            hear = partial(self._hear, visit, visit.ticket, self._clock.now())
            visit.page.once("response", lambda first: hear(first.status, Headers(first.headers)))

    async def _check(self, visit: Visit, url: str, kind: Kind) -> OnAnswer | None:
        """Raise if the page may not ask for `url`. A document then waits for its turn."""
        if not visit.ticket or not url.startswith(("http", "ws")):
            return None
        if kind is Kind.PAGE and not visit.has_departed:
            visit.has_departed = True
            return partial(self._hear, visit, visit.ticket, self._clock.now())
        try:
            return await visit.in_crawl(self._admit(visit, url, kind))
        except Exception as error:
            if kind is Kind.PAGE and visit.page in self._navigations:
                self._navigations[visit.page].stopped(error)
            raise

    async def _admit(self, visit: Visit, url: str, kind: Kind) -> OnAnswer | None:
        part = visit.part(url)
        origin = await self._admission.check(part, is_urgent=kind is not Kind.PAGE)
        if not origin or kind is Kind.SUBRESOURCE:
            return None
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
            self._browsers[browser] = Chromium(
                browser, visit, self._check, only_documents=self._only_documents
            )
            browser.on("disconnected", self._forget_browser)
        return self._browsers[browser]

    def _forget_browser(self, browser: Browser) -> None:
        del self._browsers[browser]
