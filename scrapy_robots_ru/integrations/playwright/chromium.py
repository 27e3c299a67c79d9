"""Stops every request of one Chromium before it leaves.

Playwright's own routes miss redirects, popups and service workers. The DevTools protocol's Fetch
domain, on the browser itself, misses far less, and `scripts.py` deals with that.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page, WebSocket
from scrapy.exceptions import IgnoreRequest

from .scripts import NAME, first_script
from .visit import Visit
from .workers import Workers, unregister_service_workers

logger = logging.getLogger(__name__)

Answered = Callable[[int, list[tuple[str, str]]], Awaitable[None]]  # status, or 0; and headers

_LONGEST_ANSWER = 60.0  # a navigation that is cancelled may give no sign of it


class Checks(Protocol):
    async def part(self, visit: Visit, url: str) -> None: ...

    async def document(self, visit: Visit, url: str, is_main: bool) -> Answered | None:
        """Raise IgnoreRequest, or wait for its turn."""


class Guard:
    def __init__(
        self, browser: Browser, judge: Checks, only_documents: bool, only_watches: bool
    ) -> None:
        """If it `only_watches`, it changes nothing in the browser, and so sees less."""
        self._only_watches = only_watches
        self._browser = browser
        self._judge = judge
        self._only_documents = only_documents
        self._visits: dict[Page, Visit] = {}
        self._frames: dict[str, Page] = {}
        self._main_frames: set[str] = set()
        self._contexts: dict[str, BrowserContext] = {}
        self._clearing: defaultdict[BrowserContext, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._armed: dict[object, asyncio.Future[None]] = {}
        self._unanswered: dict[str, tuple[str, asyncio.Future[dict[str, Any]]]] = {}
        self._latest: Visit
        self._session: CDPSession
        self._workers: Workers

    async def watch(self, page: Page, visit: Visit) -> None:
        """It raises if the page is not safe to load."""
        self._visits[page] = self._latest = visit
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
        self._workers = Workers(self._session, self._may_worker_connect, self._only_documents)
        if not self._only_watches:
            await self._workers.watch()
        self._session.on("Fetch.requestPaused", self._on_paused)
        documents = {"resourceType": "Document"}
        patterns = [
            documents if self._only_documents else {},
            documents | {"requestStage": "Response"},
        ]
        await self._session.send("Fetch.enable", {"patterns": patterns})

    async def _arm_context(self, context: BrowserContext) -> None:
        context.on("close", self._forget_context)
        context.on("requestfailed", lambda request: self._end_waits_for(request.url))
        if self._only_watches:
            return
        if not self._only_documents:
            await context.expose_binding(NAME, self._may_page_connect)
        await context.add_init_script(first_script(self._only_documents))

    async def _arm_page(self, page: Page) -> None:
        page.on("close", self._forget_page)
        if self._only_watches and not self._only_documents:
            page.on("websocket", partial(self._note_socket, page))
        session = await page.context.new_cdp_session(page)
        target = (await session.send("Target.getTargetInfo"))["targetInfo"]
        self._frames[target["targetId"]] = page
        self._main_frames.add(target["targetId"])
        # It takes a page, which may close. Then the next one does it, and the context is not lost.
        async with self._clearing[page.context]:
            if page.context not in self._contexts.values():
                if not self._only_watches:
                    await unregister_service_workers(page)
                self._contexts[target.get("browserContextId", "")] = page.context
        session.on(
            "Page.frameAttached", lambda event: self._frames.update({event["frameId"]: page})
        )
        await session.send("Page.enable")

    def _forget_page(self, page: Page) -> None:
        self._visits.pop(page, None)
        self._armed.pop(page, None)
        self._frames = {frame: its for frame, its in self._frames.items() if its is not page}
        self._main_frames &= self._frames.keys()

    def _forget_context(self, context: BrowserContext) -> None:
        self._armed.pop(context, None)
        self._clearing.pop(context, None)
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
        """In doubt, one that is not exempt."""
        visits = [v for page, v in self._visits.items() if context in (None, page.context)]
        if not visits:
            return Visit(self._latest.request, is_exempt=False)
        return max(visits, key=lambda v: (not v.is_exempt, v.url.startswith(referer)))

    async def _on_paused(self, event: dict[str, Any]) -> None:
        key, url = event["requestId"], event["request"]["url"]
        if "responseStatusCode" in event or "responseErrorReason" in event:
            if key in self._unanswered and not self._unanswered[key][1].done():
                self._unanswered[key][1].set_result(event)
            await self._pass_answer(key, event)
            return
        referer = event["request"]["headers"].get("Referer", "")
        visit, answered = await self._visit_of(event.get("frameId", ""), referer), None
        is_main = event.get("frameId") in self._main_frames and event["resourceType"] == "Document"
        try:
            if event["resourceType"] == "Document":
                await self._workers.settled()
                answered = await self._judge.document(visit, url, is_main)
            else:
                await self._judge.part(visit, url)
        except Exception as error:
            _log_unless_refusal(error)
            if is_main:
                visit.navigation_stopped(error)
            # Any other reason would put an error page in the place of the current one.
            await self._send("Fetch.failRequest", requestId=key, errorReason="Aborted")
            return
        if answered:
            await self._send_and_follow(key, url, answered)
        else:
            await self._send("Fetch.continueRequest", requestId=key)

    async def _pass_answer(self, key: str, event: dict[str, Any]) -> None:
        """Without its speculation rules: no hook sees what they fetch."""
        headers = event.get("responseHeaders", [])
        kept = [each for each in headers if each["name"].lower() != "speculation-rules"]
        if kept == headers or self._only_watches:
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
            headers = [(each["name"], each["value"]) for each in event.get("responseHeaders", ())]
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

    async def _may_page_connect(self, source: dict[str, Any], url: object) -> bool:
        visit = self._visits.get(source["page"]) or self._likeliest(source["context"], "")
        return await self._may_connect(visit, str(url))

    async def _note_socket(self, page: Page, socket: WebSocket) -> None:
        await self._may_page_connect({"page": page, "context": page.context}, socket.url)

    async def _may_worker_connect(self, worker: str, url: str) -> bool:
        return await self._may_connect(await self._visit_of(worker), url)

    async def _may_connect(self, visit: Visit, url: str) -> bool:
        try:
            await self._judge.part(visit, "http" + url.removeprefix("ws"))
        except Exception as error:
            _log_unless_refusal(error)
            return False
        return True


def _log_unless_refusal(error: Exception) -> None:
    if not isinstance(error, IgnoreRequest | ValueError):
        logger.error("A browser's request could not be judged, and was stopped", exc_info=error)
