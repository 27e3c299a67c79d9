"""What becomes of a request after the middleware has let it go, by whichever way it is sent."""

from collections.abc import Awaitable
from functools import partial
from typing import Protocol

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from ..base import metakeys
from ..base.clock import Clock
from ..compat import handlers, patches
from ..compat.queries import EngineView
from ..fetching.body import ENCODED_LIMIT
from ..fetching.loader import Loader
from ..origins.targets import note_replacement, page_behind
from .refusals import Refusals
from .ticket import Stage, Ticket, Tickets

_HANDLERS_OWN_TIMEOUT_FIRST = 0.25


class Browser(Protocol):
    def takes(self, request: Request) -> bool: ...

    async def download(
        self, request: Request, ticket: Ticket | None, download: patches.Download
    ) -> Response:
        """A request that is exempt has no ticket."""


class SendingPlugins(Protocol):
    def one_hop(self, request: Request, download: patches.Download) -> patches.Download:
        """A `download` that follows no redirect by itself."""

    def is_placeholder(self, response: Response) -> bool: ...


class Sending:
    def __init__(
        self,
        crawler: Crawler,
        clock: Clock,
        engine: EngineView,
        refusals: Refusals,
        loader: Loader,
        tickets: Tickets,
        plugins: SendingPlugins,
    ) -> None:
        self._plugins = plugins
        self._crawler = crawler
        self._clock = clock
        self._engine = engine
        self._refusals = refusals
        self._loader = loader
        self._tickets = tickets
        self._hears_first_bytes = False
        self.browser: Browser | None = None

    def open(self) -> None:
        patches.watch_transfers(self._crawler, self._transfer, self._left)
        patches.process_responses_first(self._crawler, self._responded)

    async def depart(self, ticket: Ticket) -> None:
        """Nothing stands between this and the network, so the turn is checked once more."""
        if not ticket.take_turn():
            await ticket.wait_for_turn(spacing=self._engine.slot_delay(ticket.request))
        ticket.stage = Stage.SENT
        if ticket.turn and ticket.turn.is_held:
            ticket.origin.pace.depart(ticket.turn)

    def hear(self, ticket: Ticket, response: Response, departed: float) -> None:
        self._loader.note_answer()
        self._refusals.hear(ticket, response, departed)

    def _transfer(self, request: Request, download: patches.Download) -> Awaitable[Response]:
        """Between the slot's queue and the download handler."""
        if metakeys.FETCH_ID in request.meta:
            download = partial(self._bounded, download)
        ticket = self._tickets.get(request)
        ticket = ticket if ticket and ticket.is_admitted else None
        if self.browser and self.browser.takes(request):
            return self._send_by_browser(self.browser, request, ticket, download)
        if not ticket:
            return download(request)
        send = self._send_in_turn if ticket.turn or ticket.origin.is_paced else self._send
        return send(ticket, self._plugins.one_hop(request, download))

    async def _send_by_browser(
        self, browser: Browser, request: Request, ticket: Ticket | None, download: patches.Download
    ) -> Response:
        """It departs in there: it may first have to wait for a free page."""
        if not ticket:
            return await browser.download(request, None, download)
        ticket.stage = Stage.SENT
        try:
            return await browser.download(request, ticket, download)
        finally:
            ticket.count_turn()

    def _bounded(self, download: patches.Download, request: Request) -> Awaitable[Response]:
        """The engine would wait for a fetch that hangs, and not every handler ends one."""
        self._engine.handler(request.url.partition(":")[0])  # they are imported on first use
        handlers.limit_http2_bodies(metakeys.FETCH_ID, ENCODED_LIMIT)
        timeout = request.meta["download_timeout"] + _HANDLERS_OWN_TIMEOUT_FIRST
        return self._clock.unless_closing(lambda: download(request), timeout)

    async def _send(self, ticket: Ticket, download: patches.Download) -> Response:
        ticket.stage, departed = Stage.SENT, self._clock.now()
        response = await download(ticket.request)
        self.hear(ticket, response, departed)
        return response

    async def _send_in_turn(self, ticket: Ticket, download: patches.Download) -> Response:
        await self.depart(ticket)
        request = ticket.request
        if last := ticket.turn.last if ticket.turn else None:
            last.transfers += 1
            patches.stop_jitter(self._engine, request, ticket.origin.delay)
            self._listen_for_first_bytes()
        try:
            response = await self._send(ticket, download)
            # How soon a service answers says nothing about when the site saw it.
            ticket.count_turn(is_timed=bool(last) and not page_behind(request))
            return response
        finally:
            ticket.count_turn()
            if last:
                last.transfers -= 1

    def _listen_for_first_bytes(self) -> None:
        """Not before it is needed: every page pays for a signal's handler."""
        if not self._hears_first_bytes:
            self._hears_first_bytes = True
            self._crawler.signals.connect(self._first_byte, signals.headers_received)

    def _first_byte(self, request: Request) -> None:
        ticket = self._tickets.get(request)
        # After a pause, the next request waits to hear what this one is told.
        if (
            ticket
            and ticket.origin.pace.backoff.rate.paused_since is None
            and not page_behind(request)
        ):
            ticket.count_turn(is_timed=True)

    def _responded(self, request: Request, response: Response) -> Response:
        """A response that no handler gave: a later middleware has answered."""
        ticket = self._tickets.get(request)
        if ticket and ticket.stage is Stage.ADMITTED:
            ticket.stage = Stage.SENT
            if "cached" in response.flags or self._plugins.is_placeholder(response):
                ticket.release_turn()
            else:
                self.hear(ticket, response, self._clock.now())
                ticket.count_turn()
        return response

    def _left(self, result: object, request: Request) -> object:
        ticket = self._tickets.get(request)
        if not ticket or ticket.stage is not Stage.SENT:
            self._left_unsent(result, request, ticket if ticket and ticket.is_admitted else None)
        elif ticket.refund and isinstance(result, Request) and _is_retry(result, request):
            self._refusals.refund(result, ticket.refund)
        if ticket:
            ticket.close()
        if metakeys.FETCH_ID in request.meta:
            self._tickets.extra.end_fetch(request.meta[metakeys.FETCH_ID])
        return result

    def _left_unsent(self, result: object, request: Request, admitted: Ticket | None) -> None:
        if isinstance(result, Request):
            has_failed = _is_retry(result, request)
            if admitted or not request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
                note_replacement(request, result, bool(admitted))
        else:
            has_failed = isinstance(result, Failure) and not isinstance(result.value, IgnoreRequest)
        if admitted and has_failed:  # in a middleware, which may have been fetching it
            admitted.count_turn()


def _is_retry(result: Request, request: Request) -> bool:
    return bool(result.meta.get("retry_times", 0) > request.meta.get("retry_times", 0))
