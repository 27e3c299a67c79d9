"""Stops each worker of one Chromium at its first script, so that ours can run before it."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from playwright.async_api import CDPSession, Error

from .scripts import NAME, SCRIPT
from .tunnel import Message, Tunnel

logger = logging.getLogger(__name__)

_LONGEST_REPLY = 60.0


class Workers:
    def __init__(
        self, browser: CDPSession, is_allowed: Callable[[str, str], Awaitable[bool]]
    ) -> None:
        """`is_allowed` takes a worker's target id and a URL."""
        self._tunnel = Tunnel(browser, self._on_event)
        self._send = self._tunnel.send
        self._is_allowed = is_allowed
        self._arming: set[asyncio.Future[None]] = set()
        self._offline: set[str] = set()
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
            case "Runtime.bindingCalled":
                answer = partial(self._answer, session, parameters["payload"])
                return self._send(session, "Target.getTargetInfo", answer)
        return None

    async def _arm(self, attached: Message, has_parent: bool) -> None:
        session, kind = attached["sessionId"], attached["targetInfo"]["type"]
        send, is_waiting = partial(self._send, session), attached["waitingForDebugger"]
        if kind.endswith("worker") and (is_waiting or not has_parent):
            if kind == "service_worker":  # it may outrun the breakpoint on a busy machine
                self._offline.add(session)
                await self._take_offline(session, "ws://*:*/*", "wss://*:*/*")
            # Its scope is only half made yet, and touching that can crash the renderer.
            await send("Debugger.enable")
            moment = "beforeScriptExecution"
            await send("Debugger.setInstrumentationBreakpoint", instrumentation=moment)
        # A service worker waits only for those who watch the page that registers it.
        children = _attach_to("iframe", "worker", "service_worker", wait=True)
        await self._send(session, "Target.setAutoAttach", None, **children)
        if is_waiting:
            await send("Runtime.runIfWaitingForDebugger")

    async def _install(self, session: str, is_late: bool) -> None:
        release = partial(self._release, session, is_late)
        send = partial(self._send, session)
        await send("Runtime.addBinding", name=NAME)
        await send("Runtime.evaluate", release, expression=SCRIPT, disableBreaks=True)

    async def _release(self, session: str, is_late: bool, installed: Message) -> None:
        was_needed = installed.get("result", {}).get("result", {}).get("value")
        if not isinstance(was_needed, bool):  # it failed, so the worker stays as it is held
            return
        if session in self._offline:
            self._offline.remove(session)
            await self._take_offline(session)
        await self._send(session, "Debugger.disable")
        if is_late and was_needed and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "A service worker started before it could be checked. If it was installed earlier "
                "or is an update, a WebSocket that it opened at once was not judged. A new context "
                'with service_workers="block" has no such workers.'
            )

    async def _take_offline(self, session: str, *patterns: str) -> None:
        """The browser does this itself, so it holds whatever the worker is doing."""
        limits = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1, "offline": True}
        rules = [limits | {"urlPattern": pattern} for pattern in patterns]
        method = "Network.emulateNetworkConditionsByRule"
        await self._send(session, method, matchedNetworkConditions=rules)

    async def _answer(self, session: str, url: str, reply: Message) -> None:
        if "result" in reply:
            allowed = await self._is_allowed(reply["result"]["targetInfo"]["targetId"], url)
            event = json.dumps([NAME + url, {"detail": allowed}])
            code = f"dispatchEvent(new CustomEvent(...{event}))"
            await self._send(session, "Runtime.evaluate", expression=code)


def _attach_to(*kinds: str, wait: bool) -> dict[str, object]:
    only = [{"type": kind} for kind in kinds]
    return {"autoAttach": True, "waitForDebuggerOnStart": wait, "flatten": True, "filter": only}
