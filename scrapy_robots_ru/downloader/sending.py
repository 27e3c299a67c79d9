"""What becomes of a request after the middleware has let it go, by whichever way it is sent."""

from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from ..backlog.backlog import Parts
from ..base import metakeys
from ..compat import handlers, patches
from ..fetching.body import ENCODED_LIMIT
from ..fetching.loader import RobotsLoader
from ..origins.origin import CachedRobotsTxt
from ..origins.outcome import Failed
from ..origins.pace import Turns
from ..origins.rate import Pauses
from ..origins.targets import note_replacement, page_behind

_HANDLERS_OWN_TIMEOUT_FIRST = 0.25


class Browser(Protocol):
    def takes(self, request: Request) -> bool: ...

    async def download(
        self, request: Request, origin: str | None, download: patches.Download
    ) -> Response:
        """`origin` is None for a request that is exempt."""


@dataclass(slots=True)
class _Transfer:
    origin: str  # the one whose turn it takes
    rules: CachedRobotsTxt | None  # those that let its page go
    is_sent: bool = False


class Transfers:
    def __init__(
        self, crawler: Crawler, parts: Parts, loader: RobotsLoader, pauses: Pauses, turns: Turns
    ) -> None:
        self._crawler = crawler
        self._parts = parts
        self._clock = parts.clock
        self._loader = loader
        self._pauses = pauses
        self._turns = turns
        self._transfers: dict[Request, _Transfer] = {}
        self._hears_first_bytes = False
        self.browser: Browser | None = None

    def open(self) -> None:
        if self._parts.engine.sees_transfers:
            patches.watch_transfers(self._crawler, self._transfer, self._left)
            patches.process_responses_first(self._crawler, self._responded)

    def expect(self, request: Request, origin: str, rules: CachedRobotsTxt | Failed | None) -> None:
        if not self._parts.engine.sees_transfers:
            return
        if request not in self._transfers:
            if metakeys.SERVICE_FOR in request.meta:
                origin = self._parts.readiness.origin_to_wait_for(request) or origin
            self._transfers[request] = _Transfer(
                origin, rules if isinstance(rules, CachedRobotsTxt) else None
            )
            self._parts.cache.pin(origin)

    def rules_for(self, request: Request) -> CachedRobotsTxt | None:
        return self._transfers[request].rules

    def is_admitted(self, request: Request) -> bool:
        return request in self._transfers

    def _transfer(self, request: Request, download: patches.Download) -> Awaitable[Response]:
        """Between the slot's queue and the download handler."""
        if metakeys.FETCH_ID in request.meta:
            download = partial(self._bounded, download)
        transfer = self._transfers.get(request)
        if self.browser and self.browser.takes(request):
            return self._send_by_browser(self.browser, request, transfer, download)
        return self._send(request, transfer, download) if transfer else download(request)

    async def _send_by_browser(
        self,
        browser: Browser,
        request: Request,
        transfer: _Transfer | None,
        download: patches.Download,
    ) -> Response:
        """The last stop is in there: it may first have to wait for a free page."""
        if transfer:
            transfer.is_sent = True
        try:
            return await browser.download(request, transfer.origin if transfer else None, download)
        finally:
            self._turns.answered(request, is_timed=False)

    def _bounded(self, download: patches.Download, request: Request) -> Awaitable[Response]:
        """The engine would wait for a fetch that hangs, and not every handler ends one."""
        self._parts.engine.handler(request.url.partition(":")[0])  # they are imported on first use
        handlers.limit_http2_bodies(metakeys.FETCH_ID, ENCODED_LIMIT)
        timeout = request.meta["download_timeout"] + _HANDLERS_OWN_TIMEOUT_FIRST
        return self._clock.unless_closing(lambda: download(request), timeout)

    async def _send(
        self, request: Request, transfer: _Transfer, download: patches.Download
    ) -> Response:
        pace = await self._turns.depart(request, transfer.origin)
        transfer.is_sent, departed = True, self._clock.now()
        # How soon a service answers says nothing about when the site saw it.
        is_direct = bool(pace) and not page_behind(request)
        if pace:
            pace.transfers += 1
            patches.stop_jitter(self._parts.engine, request, pace.delay)
            self._listen_for_first_bytes()
        try:
            response = await download(request)
            self.hear(transfer.origin, response, departed)
            self._turns.answered(request, is_timed=is_direct)
            return response
        finally:
            self._turns.answered(request, is_timed=False)
            if pace:
                pace.transfers -= 1

    def _listen_for_first_bytes(self) -> None:
        """Not before it is needed: every page pays for a signal's handler."""
        if not self._hears_first_bytes:
            self._hears_first_bytes = True
            self._crawler.signals.connect(self._first_byte, signals.headers_received)

    def _first_byte(self, request: Request) -> None:
        if not page_behind(request):
            self._turns.first_byte(request)

    def hear(self, origin: str, response: Response, departed: float) -> None:
        self._loader.last_answer = self._clock.now()
        self._pauses.hear(origin, response, departed)

    def _responded(self, request: Request, response: Response) -> Response:
        """A response that no handler gave: a later middleware has fetched the page itself."""
        transfer = self._transfers.get(request)
        if transfer and not transfer.is_sent:
            transfer.is_sent = True
            # scrapy-poet answers with a DummyResponse where nothing needs the page.
            if "cached" not in response.flags and type(response).__name__ != "DummyResponse":
                self.hear(transfer.origin, response, self._clock.now())
                self._turns.answered(request, is_timed=False)
        return response

    def _left(self, result: object, request: Request) -> object:
        transfer = self._transfers.pop(request, None)
        if not (transfer and transfer.is_sent):
            self._left_unsent(result, request, was_admitted=bool(transfer))
        self._turns.release(request)
        self._parts.dispatch.left(request)
        if transfer:
            self._parts.cache.unpin(transfer.origin)
        return result

    def _left_unsent(self, result: object, request: Request, was_admitted: bool) -> None:
        if isinstance(result, Request):
            has_failed = result.meta.get("retry_times", 0) > request.meta.get("retry_times", 0)
            if was_admitted or not request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
                note_replacement(request, result, was_admitted)
        else:
            has_failed = isinstance(result, Failure) and not isinstance(result.value, IgnoreRequest)
        if was_admitted and has_failed:  # in a middleware, which may have been fetching it
            self._turns.answered(request, is_timed=False)
