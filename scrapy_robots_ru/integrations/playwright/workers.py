"""Stops each worker of one Chromium at its first script, so that ours can run before it."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from playwright.async_api import CDPSession, Error, Page

from .scripts import NAME, ROUTE, first_script
from .tunnel import Message, Tunnel

logger = logging.getLogger(__name__)

_LONGEST_REPLY = 60.0
_ALL_SOCKETS = ("ws://*:*/*", "wss://*:*/*")


class Workers:
    def __init__(
        self,
        browser: CDPSession,
        is_allowed: Callable[[str, str], Awaitable[bool]],
        only_documents: bool,
    ) -> None:
        """`is_allowed` takes a worker's target id and a URL."""
        self._tunnel = Tunnel(browser, self._on_event)
        self._send = self._tunnel.send
        self._is_allowed = is_allowed
        self._only_documents = only_documents
        self._script = first_script(only_documents)
        self._arming: set[asyncio.Future[None]] = set()
        self._open_sockets: dict[str, set[str]] = {}  # of service workers, as URL patterns
        self._has_warned = False

    async def watch(self) -> None:
        await self._tunnel.open()
        replies: asyncio.Queue[Message] = asyncio.Queue()
        # Were pages to wait for us, we might release a popup that Playwright has not prepared.
        everywhere = _attach_to("page", "service_worker", wait=False)
        await self._send(None, "Target.setAutoAttach", replies.put, **everywhere)
        if error := (await asyncio.wait_for(replies.get(), _LONGEST_REPLY)).get("error"):
            raise Error(error["message"])

    async def settled(self) -> None:
        """After this, no page that is open starts a worker unseen."""
        if self._arming:
            await asyncio.wait(self._arming)

    def _on_event(self, event: Message) -> Awaitable[None] | None:
        session, parameters = event.get("sessionId", ""), event["params"]
        match event["method"]:
            case "Target.attachedToTarget":
                arming = asyncio.ensure_future(self._arm(parameters, has_parent=bool(session)))
                self._arming.add(arming)
                arming.add_done_callback(self._arming.discard)
            case "Debugger.paused":
                return self._install(session, is_late=False)
            case "Inspector.workerScriptLoaded":
                return self._install(session, is_late=True)
            case "Target.detachedFromTarget":
                self._open_sockets.pop(parameters["sessionId"], None)
            case "Runtime.bindingCalled":
                answer = partial(self._answer, session, parameters["payload"])
                return self._send(session, "Target.getTargetInfo", answer)
        return None

    async def _arm(self, attached: Message, has_parent: bool) -> None:
        session, kind = attached["sessionId"], attached["targetInfo"]["type"]
        send, is_waiting = partial(self._send, session), attached["waitingForDebugger"]
        if kind.endswith("worker") and (is_waiting or not has_parent):
            if kind == "service_worker":  # it may outrun the breakpoint on a busy machine
                if not self._only_documents:
                    self._open_sockets[session] = set()
                    await self._limit_sockets(session)
                await send("Runtime.evaluate", expression=ROUTE, disableBreaks=True)
            # Its scope is only half made yet, and touching more of that can crash the renderer.
            await send("Debugger.enable")
            moment = "beforeScriptExecution"
            await send("Debugger.setInstrumentationBreakpoint", instrumentation=moment)
        # A service worker waits only for those who watch the page that registers it.
        dedicated = [] if self._only_documents else ["worker"]
        children = _attach_to("iframe", "service_worker", *dedicated, wait=True)
        await self._send(session, "Target.setAutoAttach", None, **children)
        if is_waiting:
            await send("Runtime.runIfWaitingForDebugger")

    async def _install(self, session: str, is_late: bool) -> None:
        release = partial(self._release, session, is_late)
        send = partial(self._send, session)
        await send("Runtime.addBinding", name=NAME)
        await send("Runtime.evaluate", release, expression=self._script, disableBreaks=True)

    async def _release(self, session: str, is_late: bool, installed: Message) -> None:
        was_needed = installed.get("result", {}).get("result", {}).get("value")
        if not isinstance(was_needed, bool):  # it failed, so the worker stays as it is held
            return
        await self._send(session, "Debugger.disable")
        if is_late and was_needed and not (self._has_warned or self._only_documents):
            self._has_warned = True
            logger.warning(
                "A service worker started before it could be checked. If it is an update, a "
                "WebSocket that it opened at once may not have been judged. A context with "
                'service_workers="block" has no such workers.'
            )

    async def _limit_sockets(self, session: str) -> None:
        """The browser does this itself, so it holds also for a worker that starts unchecked."""
        limits = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        patterns = [*self._open_sockets[session], *_ALL_SOCKETS]  # the first that matches wins
        rules = [limits | {"urlPattern": it, "offline": it in _ALL_SOCKETS} for it in patterns]
        method = "Network.emulateNetworkConditionsByRule"
        await self._send(session, method, matchedNetworkConditions=rules)

    async def _answer(self, session: str, url: str, reply: Message) -> None:
        if "result" in reply:
            allowed = await self._is_allowed(reply["result"]["targetInfo"]["targetId"], url)
            if allowed and session in self._open_sockets:
                self._open_sockets[session].add(_pattern_of(url))
                await self._limit_sockets(session)
            event = json.dumps([NAME + url, {"detail": allowed}])
            code = f"dispatchEvent(new CustomEvent(...{event}))"
            await self._send(session, "Runtime.evaluate", expression=code)


async def unregister_service_workers(page: Page) -> None:
    """Those that a profile brings along would start unwatched. Sites register them again."""
    session = await page.context.new_cdp_session(page)
    lists: asyncio.Queue[Message] = asyncio.Queue()
    session.on("ServiceWorker.workerRegistrationUpdated", lists.put_nowait)
    await session.send("ServiceWorker.enable")
    stored = (await asyncio.wait_for(lists.get(), _LONGEST_REPLY))["registrations"]
    # An extension's must stay.
    scopes = [each["scopeURL"] for each in stored if each["scopeURL"].startswith("http")]
    for scope in scopes:
        only = {"origin": scope, "storageTypes": "service_workers"}
        await session.send("Storage.clearDataForOrigin", only)
    await session.detach()
    if scopes:
        logger.info(
            "Unregistered %d service worker(s) of the browser's profile, since their requests "
            "cannot be checked. Cookies and stored data stay.",
            len(scopes),
        )


def _pattern_of(url: str) -> str:
    return re.sub(r"[:*+?(){}\\]", r"\\\g<0>", url)


def _attach_to(*kinds: str, wait: bool) -> dict[str, object]:
    only = [{"type": kind} for kind in kinds]
    return {"autoAttach": True, "waitForDebuggerOnStart": wait, "flatten": True, "filter": only}
