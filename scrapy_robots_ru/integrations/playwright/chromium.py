"""Stops every request of one Chromium before it leaves.

Playwright's own routes miss redirects, popups and service workers. The DevTools protocol's Fetch
domain, on the browser itself, misses far less, and page.js turns most of that off.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page, WebSocketRoute
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers

from ...base.config import Config
from .devtools import RequestPaused, headers_of
from .frames import Frames
from .socket_routes import route_other_sockets
from .visit import Visit

logger = logging.getLogger(__name__)

NO_ANSWER = 0  # in the place of a status

_LONGEST_ANSWER = 60.0  # a navigation that is cancelled may give no sign of it
_ABNORMAL_CLOSURE = 1006  # what a socket reports if its server turns it away
_SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")


class Kind(Enum):
    """What the browser asks for."""

    PAGE = auto()  # the document of a page that Scrapy has opened
    FRAME = auto()  # the document of a frame or a popup
    SUBRESOURCE = auto()


OnAnswer = Callable[[int, Headers], Awaitable[None]]  # is told a status and its headers
# A check raises to stop a request. If it wants to hear the answer, it returns a listener.
Check = Callable[[Visit, str, Kind], Awaitable[OnAnswer | None]]


class _Unanswered(NamedTuple):
    url: str
    answer: asyncio.Future[RequestPaused | None]


class Chromium:
    """Holds each request of one browser until `check` has let it go."""

    _session: CDPSession

    def __init__(self, browser: Browser, first_visit: Visit, check: Check, config: Config) -> None:
        self._browser = browser
        self._frames = Frames(first_visit)
        self._check = check
        self._only_documents = config.browser_scope == "documents"
        self._sites = config.sites
        self._armed: dict[Browser | BrowserContext | Page, asyncio.Future[None]] = {}
        self._allowing: set[BrowserContext] = set()  # those that allow service workers
        self._page_sessions: dict[Page, CDPSession] = {}
        self._unanswered: dict[str, _Unanswered] = {}  # by the id of the request

    async def watch(self, visit: Visit) -> None:
        """Guard the visit's page, or raise if it is not safe to load."""
        page = visit.page
        self._frames.begin(visit)
        await self._arm_once(self._browser, self._arm_browser)
        await self._arm_once(page.context, partial(self._arm_context, visit))
        await self._arm_once(page, partial(self._arm_page, page))
        # A profile's service workers stay, but Chromium would preload documents for them unseen.
        is_exempt = not self._sites.of_url(visit.request.url).robotstxt
        uses_workers = is_exempt or page.context in self._allowing
        session = self._page_sessions[page]
        await session.send("Network.setBypassServiceWorker", {"bypass": not uses_workers})

    async def _arm_once(
        self, owner: Browser | BrowserContext | Page, arm: Callable[[], Awaitable[None]]
    ) -> None:
        """Wait until `owner` is armed. The first caller starts that."""
        if owner not in self._armed:
            self._armed[owner] = asyncio.ensure_future(arm())
        await asyncio.shield(self._armed[owner])

    async def _arm_browser(self) -> None:
        self._session = await self._browser.new_browser_cdp_session()
        self._session.on("Fetch.requestPaused", self._on_paused)
        documents = {"resourceType": "Document"}
        requests = documents if self._only_documents else {}
        answers = documents | {"requestStage": "Response"}
        await self._session.send("Fetch.enable", {"patterns": [requests, answers]})

    async def _arm_context(self, first_visit: Visit) -> None:
        """Guard the popups of the visit's context, which load before we can arm them as pages."""
        context = first_visit.page.context
        if first_visit.allows_service_workers:
            self._allowing.add(context)
        context.on("close", self._forget_context)
        context.on("requestfailed", lambda request: self._end_waits_for(request.url))
        await context.add_init_script(self._script_for(context))
        if not self._only_documents:
            await route_other_sockets(context, None, partial(self._on_socket, context, None))

    async def _arm_page(self, page: Page) -> None:
        page.on("close", self._forget_page)
        # A page that was opening as its context was armed has missed the context's script.
        await page.add_init_script(self._script_for(page.context))
        if not self._only_documents:
            await route_other_sockets(
                page.context, page, partial(self._on_socket, page.context, page)
            )
        session = await page.context.new_cdp_session(page)
        await self._frames.follow(page, session)
        await session.send("Network.enable", {"maxTotalBufferSize": 0})  # the bypass needs it
        self._page_sessions[page] = session

    def _script_for(self, context: BrowserContext) -> str:
        options = {
            "onlyDocuments": self._only_documents,
            "allowsServiceWorkers": context in self._allowing,
            "sites": {
                key: {"robotstxt": site.robotstxt} for key, site in self._sites.entries.items()
            },
        }
        return f"({_SCRIPT})({json.dumps(options)})"

    def _forget_page(self, page: Page) -> None:
        self._armed.pop(page, None)
        self._page_sessions.pop(page, None)
        self._frames.forget_page(page)

    def _forget_context(self, context: BrowserContext) -> None:
        self._armed.pop(context, None)
        self._allowing.discard(context)
        self._frames.forget_context(context)

    async def _on_paused(self, event: RequestPaused) -> None:
        if "responseStatusCode" in event or "responseErrorReason" in event:
            await self._on_answer(event)
        else:
            await self._on_request(event)

    async def _on_request(self, event: RequestPaused) -> None:
        request_id = event["requestId"]
        url = event["request"]["url"]
        referer = event["request"]["headers"].get("Referer", "")
        visit = await self._frames.visit_of_frame(event.get("frameId", ""), referer, self._session)
        try:
            on_answer = await self._check(visit, url, self._kind_of(event))
        except Exception as error:
            _log_unless_drop(error)
            # Any other reason would put an error page in the place of the current one.
            await self._send("Fetch.failRequest", requestId=request_id, errorReason="Aborted")
            return
        if on_answer:
            await self._send_and_follow(request_id, url, on_answer)
        else:
            await self._send("Fetch.continueRequest", requestId=request_id)

    def _kind_of(self, event: RequestPaused) -> Kind:
        if event["resourceType"] != "Document":
            return Kind.SUBRESOURCE
        return Kind.PAGE if self._frames.is_main(event.get("frameId", "")) else Kind.FRAME

    async def _on_answer(self, event: RequestPaused) -> None:
        """Let a response through without its speculation rules: no hook sees what they fetch."""
        request_id = event["requestId"]
        waiting = self._unanswered.get(request_id)
        if waiting and not waiting.answer.done():
            waiting.answer.set_result(event)
        headers = event.get("responseHeaders", [])
        kept = [each for each in headers if each["name"].lower() != "speculation-rules"]
        if kept == headers:
            await self._send("Fetch.continueRequest", requestId=request_id)
            return
        await self._send(
            "Fetch.continueResponse",
            requestId=request_id,
            responseCode=event["responseStatusCode"],
            responsePhrase=event.get("responseStatusText") or "-",  # HTTP/2 has none
            responseHeaders=kept,
        )

    async def _send_and_follow(self, request_id: str, url: str, on_answer: OnAnswer) -> None:
        """Let a request go, and call `on_answer` once, however it ends."""
        answer: asyncio.Future[RequestPaused | None] = asyncio.Future()
        self._unanswered[request_id] = _Unanswered(url, answer)
        try:
            if await self._send("Fetch.continueRequest", requestId=request_id):
                await asyncio.wait([answer], timeout=_LONGEST_ANSWER)
        finally:
            del self._unanswered[request_id]
            event = answer.result() if answer.done() else None
            if event:
                headers = headers_of(event.get("responseHeaders", ()))
                await on_answer(event.get("responseStatusCode", NO_ANSWER), headers)
            else:
                await on_answer(NO_ANSWER, Headers())

    def _end_waits_for(self, url: str) -> None:
        for waiting in self._unanswered.values():
            if waiting.url == url and not waiting.answer.done():
                waiting.answer.set_result(None)

    async def _send(self, method: str, **parameters: object) -> bool:
        """Send a command about a request. False if its page has closed."""
        try:
            await self._session.send(method, parameters)
        except Error:
            return False
        return True

    async def _on_socket(
        self, context: BrowserContext, page: Page | None, socket: WebSocketRoute
    ) -> None:
        visit = self._frames.visit_of_page(page, context)
        try:
            await self._check(visit, socket.url, Kind.SUBRESOURCE)
        except Exception as error:
            _log_unless_drop(error)
            await socket.close(code=_ABNORMAL_CLOSURE)
        else:
            socket.connect_to_server()


def _log_unless_drop(error: Exception) -> None:
    if not isinstance(error, IgnoreRequest | ValueError):  # the latter is for a malformed URL
        logger.error("A browser's request could not be judged, and was stopped", exc_info=error)
