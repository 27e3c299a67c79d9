"""Stops every request of one Chromium before it leaves.

Playwright's own routes miss redirects, popups and service workers. The DevTools protocol's Fetch
domain, on the browser itself, misses far less, and page.js turns most of that off.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any

from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page, WebSocketRoute
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers

from .visit import Visit, headers_of

logger = logging.getLogger(__name__)

Answered = Callable[[int, Headers], Awaitable[None]]  # status 0: no answer came
Check = Callable[[Visit, str, bool, bool], Awaitable[Answered | None]]

_LONGEST_ANSWER = 60.0  # a navigation that is cancelled may give no sign of it
_SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")


class Chromium:
    _latest: Visit
    _session: CDPSession

    def __init__(self, browser: Browser, check: Check, only_documents: bool) -> None:
        self._browser = browser
        self._check = check
        self._only_documents = only_documents
        self._visits: dict[Page, Visit] = {}
        self._frames: dict[str, Page] = {}
        self._main_frames: set[str] = set()
        self._contexts: dict[str, BrowserContext] = {}
        self._armed: dict[object, asyncio.Future[None]] = {}
        self._unanswered: dict[str, tuple[str, asyncio.Future[dict[str, Any]]]] = {}

    async def watch(self, visit: Visit) -> None:
        """Guard the visit's page, or raise if it is not safe to load."""
        page = visit.page
        self._visits[page] = visit
        if visit.ticket or not self._armed:
            self._latest = visit
        steps: dict[object, Callable[[], Awaitable[None]]] = {
            self._browser: self._arm_browser,
            page.context: partial(self._arm_context, page.context),
            page: partial(self._arm_page, page),
        }
        for owner, step in steps.items():
            if owner not in self._armed:
                self._armed[owner] = asyncio.ensure_future(step())
            await asyncio.shield(self._armed[owner])

    async def _arm_browser(self) -> None:
        self._session = await self._browser.new_browser_cdp_session()
        self._session.on("Fetch.requestPaused", self._on_paused)
        documents = {"resourceType": "Document"}
        requests = documents if self._only_documents else {}
        answers = documents | {"requestStage": "Response"}
        await self._session.send("Fetch.enable", {"patterns": [requests, answers]})

    async def _arm_context(self, context: BrowserContext) -> None:
        context.on("close", self._forget_context)
        context.on("requestfailed", lambda request: self._end_waits_for(request.url))
        await context.add_init_script(f"({_SCRIPT})({self._only_documents:d})")
        if not self._only_documents:  # for popups
            await context.route_web_socket("**", partial(self._on_socket, context, None))

    async def _arm_page(self, page: Page) -> None:
        page.on("close", self._forget_page)
        if not self._only_documents:
            await page.route_web_socket("**", partial(self._on_socket, page.context, page))
        session = await page.context.new_cdp_session(page)
        target = (await session.send("Target.getTargetInfo"))["targetInfo"]
        self._frames[target["targetId"]] = page
        self._main_frames.add(target["targetId"])
        self._contexts[target.get("browserContextId", "")] = page.context
        session.on(
            "Page.frameAttached", lambda event: self._frames.update({event["frameId"]: page})
        )
        await session.send("Page.enable")
        # A profile's service workers stay, but Chromium would preload documents for them unseen.
        await session.send("Network.enable", {"maxTotalBufferSize": 0})
        await session.send("Network.setBypassServiceWorker", {"bypass": True})

    def _forget_page(self, page: Page) -> None:
        self._visits.pop(page, None)
        self._armed.pop(page, None)
        self._frames = {frame: its for frame, its in self._frames.items() if its is not page}
        self._main_frames &= self._frames.keys()

    def _forget_context(self, context: BrowserContext) -> None:
        self._armed.pop(context, None)
        self._contexts = {key: its for key, its in self._contexts.items() if its is not context}

    async def _visit_of(self, frame: str, referer: str = "") -> Visit:
        context = None
        if frame not in self._frames:  # a popup, a worker, or a frame in a process of its own
            with suppress(Error):
                found = await self._session.send("Target.getTargetInfo", {"targetId": frame})
                target = found["targetInfo"]
                context = self._contexts.get(target.get("browserContextId", ""))
                if page := self._frames.get(target.get("openerId") or target.get("parentFrameId")):
                    self._frames[frame] = page
        if (page := self._frames.get(frame)) and page in self._visits:
            return self._visits[page]
        return self._likeliest(context, referer)

    def _likeliest(self, context: BrowserContext | None, referer: str) -> Visit:
        """The visit that a request without a page is put down to: in doubt, one not exempt."""
        visits = [v for page, v in self._visits.items() if context in (None, page.context)]
        visits = visits or [self._latest]
        return max(visits, key=lambda visit: (bool(visit.ticket), visit.url.startswith(referer)))

    async def _on_paused(self, event: dict[str, Any]) -> None:
        key, url = event["requestId"], event["request"]["url"]
        if "responseStatusCode" in event or "responseErrorReason" in event:
            if key in self._unanswered and not self._unanswered[key][1].done():
                self._unanswered[key][1].set_result(event)
            await self._pass_answer(key, event)
            return
        referer = event["request"]["headers"].get("Referer", "")
        visit = await self._visit_of(frame := event.get("frameId", ""), referer)
        is_document = event["resourceType"] == "Document"
        is_main = is_document and frame in self._main_frames
        try:
            answered = await self._check(visit, url, is_document, is_main)
        except Exception as error:
            _log_unless_refusal(error)
            # Any other reason would put an error page in the place of the current one.
            await self._send("Fetch.failRequest", requestId=key, errorReason="Aborted")
            return
        if answered:
            await self._send_and_follow(key, url, answered)
        else:
            await self._send("Fetch.continueRequest", requestId=key)

    async def _pass_answer(self, key: str, event: dict[str, Any]) -> None:
        """Let a response through without its speculation rules: no hook sees what they fetch."""
        headers = event.get("responseHeaders", [])
        kept = [each for each in headers if each["name"].lower() != "speculation-rules"]
        if kept == headers:
            await self._send("Fetch.continueRequest", requestId=key)
            return
        await self._send(
            "Fetch.continueResponse",
            requestId=key,
            responseCode=event["responseStatusCode"],
            responsePhrase=event.get("responseStatusText") or "-",  # HTTP/2 has none
            responseHeaders=kept,
        )

    async def _send_and_follow(self, key: str, url: str, answered: Answered) -> None:
        answer: asyncio.Future[dict[str, Any]] = asyncio.Future()
        self._unanswered[key] = url, answer
        try:
            if await self._send("Fetch.continueRequest", requestId=key):
                await asyncio.wait([answer], timeout=_LONGEST_ANSWER)
        finally:
            del self._unanswered[key]
            event = answer.result() if answer.done() else {}
            headers = headers_of(event.get("responseHeaders", ()))
            await answered(event.get("responseStatusCode", 0), headers)

    def _end_waits_for(self, url: str) -> None:
        for asked, answer in self._unanswered.values():
            if asked == url and not answer.done():
                answer.set_result({})

    async def _send(self, method: str, **parameters: object) -> bool:
        try:
            await self._session.send(method, parameters)
        except Error:  # its page has closed
            return False
        return True

    async def _on_socket(
        self, context: BrowserContext, page: Page | None, socket: WebSocketRoute
    ) -> None:
        visit = (page and self._visits.get(page)) or self._likeliest(context, "")
        try:
            await self._check(visit, socket.url, False, False)
        except Exception as error:
            _log_unless_refusal(error)
            await socket.close(code=1006)  # as if the server had refused it
        else:
            socket.connect_to_server()


def _log_unless_refusal(error: Exception) -> None:
    if not isinstance(error, IgnoreRequest | ValueError):
        logger.error("A browser's request could not be judged, and was stopped", exc_info=error)
