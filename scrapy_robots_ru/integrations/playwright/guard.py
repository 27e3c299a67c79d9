"""The rules inside the browser: verdicts and turns for the requests of a page."""

from functools import partial

from playwright.async_api import Browser, Page
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response

from ...context import Context
from ...downloader.admission import Admission
from ...downloader.sending import Sending
from ...downloader.ticket import Ticket, Tickets
from .chromium import Answered, Chromium
from .navigation import Navigation
from .pages import BrowserPages
from .proxies import BrowserProxies
from .visit import Visit


class GuardedBrowser(BrowserPages):
    def __init__(
        self,
        context: Context,
        tickets: Tickets,
        proxies: BrowserProxies,
        admission: Admission,
        sending: Sending,
    ) -> None:
        super().__init__(context, tickets, proxies)
        self._admission = admission
        self._sending = sending
        self._browsers: dict[Browser, Chromium] = {}
        self._navigations: dict[Page, Navigation] = {}
        kind = self._crawler.settings.get("PLAYWRIGHT_BROWSER_TYPE") or "chromium"
        self._is_chromium = kind == "chromium"
        if not self._is_chromium:
            self._log.warning(
                "In %s, robots.txt is checked only for the first and the final URL of a page. "
                "Redirects, navigations, frames and subresources may reach forbidden URLs, and "
                "take no turn under Crawl-delay. In Chromium they are all checked.",
                kind,
            )

    async def _enter(self, page: Page, visit: Visit) -> None:
        await super()._enter(page, visit)
        if not (navigation := self._navigations.get(page)):
            navigation = self._navigations[page] = Navigation(page)
            page.on("close", lambda _: self._navigations.__delitem__(page))
        failure = None
        try:
            if self._is_chromium:
                await self._chromium_of(page).watch(visit)
        except Exception as error:  # Scrapy would only log it, so it is raised in `goto`
            failure = error
        navigation.begin(visit, partial(self._depart, visit, failure))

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

    async def check(
        self, visit: Visit, url: str, is_document: bool, is_main: bool
    ) -> Answered | None:
        """Raise if the page may not ask for `url`. A document then waits for its turn."""
        if not visit.ticket or not url.startswith(("http", "ws")):
            return None
        if is_main and not visit.has_departed:
            visit.has_departed = True
            return partial(self._hear, visit, visit.ticket, self._clock.now())
        try:
            return await visit.in_crawl(self._check(visit, url, is_document, is_main))
        except Exception as error:
            if is_main and (navigation := self._navigations.get(visit.page)):
                navigation.stopped(error)
            raise

    async def _check(
        self, visit: Visit, url: str, is_document: bool, is_main: bool
    ) -> Answered | None:
        origin = await self._admission.check(part := visit.part(url), is_urgent=not is_main)
        if not origin or not is_document:
            return None
        await self._sending.depart(ticket := self._tickets.of(part, origin))
        return partial(self._hear, visit, ticket, self._clock.now())

    async def _hear(
        self, visit: Visit, ticket: Ticket, departed: float, status: int, headers: Headers
    ) -> None:
        async def hear() -> None:
            if status:
                answer = Response(ticket.request.url, status=status, headers=headers)
                self._sending.hear(ticket, answer, departed)
            ticket.count_turn(is_timed=bool(status))
            if ticket is not visit.ticket:
                ticket.close()

        await visit.in_crawl(hear())

    def _chromium_of(self, page: Page) -> Chromium:
        browser = page.context.browser
        assert browser, "the page's browser is out of reach"
        if browser not in self._browsers:
            only_documents = self._config.browser_scope == "documents"
            self._browsers[browser] = Chromium(browser, self.check, only_documents)
            browser.on("disconnected", lambda _: self._browsers.__delitem__(browser))
        return self._browsers[browser]
