"""Sends Scrapy's requests through scrapy-playwright with the guard on, and judges for it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from playwright.async_api import Browser, Page, Playwright, async_playwright
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response
from scrapy.utils.misc import load_object

from ...base import metakeys
from ...base.clock import Clock
from ...base.config import Config
from ...compat.handlers import handler_names
from ...compat.patches import Download
from ...compat.queries import EngineView
from ...downloader.admission import Admission
from ...downloader.sending import Sending
from ...downloader.ticket import Ticket, Tickets
from ...origins.origin import Origin
from ...origins.targets import stand_in
from ...pages.response import RULE_HEADERS
from ..services import Services
from .chromium import Answered, Guard
from .visit import Visit

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

_INIT_CALLBACK = "playwright_page_init_callback"


class GuardedBrowser:
    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        clock: Clock,
        engine: EngineView,
        admission: Admission,
        sending: Sending,
        tickets: Tickets,
        services: Services,
    ) -> None:
        self._config = config
        self._clock = clock
        self._engine = engine
        self._admission = admission
        self._sending = sending
        self._tickets = tickets
        self._services = services
        self._loop = asyncio.get_event_loop()
        self._guards: dict[Browser, Guard] = {}
        self._visits: dict[Page, Visit] = {}
        self._for_socks: asyncio.Future[Playwright] | None = None
        kind = crawler.settings.get("PLAYWRIGHT_BROWSER_TYPE") or "chromium"
        self._is_chromium = kind == "chromium"
        if not self._is_chromium:
            logger.warning(
                "In %s, robots.txt is checked only for the first and the final URL of a page. "
                "Redirects, navigations, frames and subresources may reach forbidden URLs, and "
                "take no turn under Crawl-delay. In Chromium they are all checked.",
                kind,
                extra={"spider": crawler.spider},
            )

    def takes(self, request: Request) -> bool:
        if metakeys.FETCH_ID in request.meta:
            return str(request.meta.get("proxy")).startswith("socks")
        return bool(request.meta.get("playwright")) and (
            "ScrapyPlaywrightDownloadHandler"
            in handler_names(self._engine, request.url.partition(":")[0].lower())
        )

    async def download(
        self, request: Request, ticket: Ticket | None, download: Download
    ) -> Response:
        if metakeys.FETCH_ID in request.meta:
            timeout = request.meta["download_timeout"]
            return await self._clock.unless_closing(lambda: self._by_socks(request), timeout)
        self._services.note_context(request)
        visit, own_callback = Visit(request, not ticket), request.meta.get(_INIT_CALLBACK)

        async def init(page: Page, request: Request) -> None:
            self._enter(page, visit)
            if own_callback:
                await load_object(own_callback)(page, request)

        # Only for now: meta is copied to other requests, and stored.
        request.meta[_INIT_CALLBACK] = init
        try:
            response = await download(request)
        finally:
            del request.meta[_INIT_CALLBACK]
            if own_callback:
                request.meta[_INIT_CALLBACK] = own_callback
        if ticket and not self._is_chromium:
            self._sending.hear(ticket, response, self._clock.now())
        if visit.headers is not None:
            last = _headers(visit.headers)
            for name in RULE_HEADERS:
                response.headers.pop(name, None)
                if name in last:
                    response.headers.setlist(name, last.getlist(name))
        return response

    async def close(self) -> None:
        if self._for_socks:
            await (await self._for_socks).stop()

    async def part(self, visit: Visit, url: str) -> None:
        await self._in_crawl(self._check(visit, url, is_main=False))

    async def document(self, visit: Visit, url: str, is_main: bool) -> Answered | None:
        with visit.held_up():
            return await self._in_crawl(self._document(visit, url, is_main))

    def _enter(self, page: Page, visit: Visit) -> None:
        if before := self._visits.get(page):
            before.leave()
        else:
            page.on("close", lambda _: self._visits.__delitem__(page))
        self._visits[page] = visit

        async def before_first() -> None:
            if self._is_chromium:
                await self._arm(page, visit)
            elif not visit.is_exempt and (ticket := self._tickets.get(visit.request)):
                await self._in_crawl(self._sending.depart(ticket))

        visit.enter(page, before_first, may_be_held=not self._config.dry_run)

    async def _arm(self, page: Page, visit: Visit) -> None:
        try:
            browser = page.context.browser
            assert browser, "the page's browser is out of reach"
            if browser not in self._guards:
                only_documents = self._config.browser_scope == "documents"
                self._guards[browser] = Guard(browser, self, only_documents, self._config.dry_run)
                browser.on("disconnected", lambda _: self._guards.__delitem__(browser))
            await self._guards[browser].watch(page, visit)
        except Exception as error:
            if page.is_closed():  # loading it raises the error that scrapy-playwright retries
                return
            if not visit.is_exempt and not self._config.dry_run:
                message = f"Not loaded, since the browser's requests cannot be checked: {error}"
                raise IgnoreRequest(message) from error

    async def _in_crawl(self, work: Coroutine[Any, Any, _T]) -> _T:
        """On Windows, Playwright has a thread of its own."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _check(self, visit: Visit, url: str, is_main: bool) -> tuple[Request, Origin | None]:
        if visit.is_exempt or not url.startswith("http"):
            return visit.request, None
        part = stand_in(url, visit.request, visit.url)
        part.meta[metakeys.RECORDED] = visit.recorded
        # A dry run leaves out the page rules of a page that would never have been seen.
        marked = visit.request if is_main and not visit.has_document else part
        return part, await self._admission.check(marked, part, is_urgent=not is_main)

    async def _document(self, visit: Visit, url: str, is_main: bool) -> Answered | None:
        is_first = is_main and not visit.has_departed  # the middleware has judged that one
        if is_first:
            visit.has_departed = True
            ticket = None if visit.is_exempt else self._tickets.get(visit.request)
        else:
            part, origin = await self._check(visit, url, is_main)
            ticket = self._tickets.of(part, origin) if origin else None
        if not ticket:
            return None
        await self._sending.depart(ticket)
        departed = self._clock.now()

        async def note(status: int, headers: list[tuple[str, str]]) -> None:
            if status:
                answer = Response(url, status=status, headers=_headers(headers))
                self._sending.hear(ticket, answer, departed)
            ticket.count_turn(is_timed=bool(status))
            if not is_first:
                ticket.close()

        return lambda status, headers: self._in_crawl(note(status, headers))

    async def _by_socks(self, request: Request) -> Response:
        """Scrapy's own handler cannot use the SOCKS proxy of a browser context."""
        self._for_socks = self._for_socks or asyncio.ensure_future(async_playwright().start())
        client = await (await asyncio.shield(self._for_socks)).request.new_context(
            proxy={"server": request.meta["proxy"]}, ignore_https_errors=True
        )
        try:
            asked = dict(request.headers.to_unicode_dict())
            answer = await client.get(request.url, headers=asked, max_redirects=0, timeout=0)  # type: ignore[arg-type]
            headers = _headers([(each["name"], each["value"]) for each in answer.headers_array])
            headers.pop("Content-Encoding", None)
            body = await answer.body()
        finally:
            await client.dispose()
        return Response(request.url, status=answer.status, headers=headers, body=body)


def _headers(pairs: list[tuple[str, str]]) -> Headers:
    headers = Headers()
    for name, value in pairs:
        headers.appendlist(name, value)
    return headers
