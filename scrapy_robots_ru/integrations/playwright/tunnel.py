"""A DevTools connection of our own, inside a session of Playwright's.

A worker stays paused only for a "flat" session, and Playwright cannot address those.
"""

import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from playwright.async_api import CDPSession, Error

Message = dict[str, Any]
OnReply = Callable[[Message], Awaitable[None]]


class Tunnel:
    def __init__(
        self, browser: CDPSession, on_event: Callable[[Message], Awaitable[None] | None]
    ) -> None:
        self._browser = browser
        self._on_event = on_event
        self._id = ""
        self._numbers = count(1)
        self._on_reply: dict[int, OnReply] = {}

    async def open(self) -> None:
        target = (await self._browser.send("Target.getTargetInfo"))["targetInfo"]["targetId"]
        attached = await self._browser.send("Target.attachToTarget", {"targetId": target})
        self._id = attached["sessionId"]
        self._browser.on("Target.receivedMessageFromTarget", self._receive)

    async def send(
        self, session: str | None, method: str, then: OnReply | None = None, **parameters: object
    ) -> None:
        """`then` gets the reply. Nobody waits for one: a target may die without giving it."""
        number = next(self._numbers)
        if then:
            self._on_reply[number] = then
        message = {"id": number, "method": method, "params": parameters}
        text = json.dumps(message | ({"sessionId": session} if session else {}))
        try:
            await self._browser.send(
                "Target.sendMessageToTarget", {"sessionId": self._id, "message": text}
            )
        except Error as error:  # the browser has closed, or no longer knows this method
            if self._on_reply.pop(number, None) and then:
                await then({"error": {"message": error.message}})

    def _receive(self, event: Message) -> Awaitable[None] | None:
        message = json.loads(event["message"])
        if "method" in message:
            return self._on_event(message)
        then = self._on_reply.pop(message["id"], None)
        return then(message) if then else None
