"""The last step before the network: a request's final check of its turn, and its answer."""

from collections.abc import Awaitable, Callable, Sequence

from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from ..compat import patches
from ..context import Context
from ..origins.targets import page_behind
from .refusals import Refusals
from .ticket import Stage, Ticket, Tickets

Adapter = Callable[[Request, patches.Download], patches.Download]


class Sending:
    """Takes an admitted request to the download handler in its turn, and ends that turn."""

    def __init__(
        self,
        context: Context,
        refusals: Refusals,
        tickets: Tickets,
        adapters: Sequence[Adapter],
        is_placeholder: Callable[[Response], bool],
    ) -> None:
        self._clock = context.clock
        self._engine = context.engine
        self._signals = context.crawler.signals
        self._adapters = adapters
        self._is_placeholder = is_placeholder
        self.hear = refusals.hear
        self._tickets = tickets
        self._hears_first_bytes = False
        self._hears_slots = False

    async def depart(self, ticket: Ticket) -> None:
        """Check the turn once more, or wait for it: nothing stands between this and the network."""
        if not ticket.take_turn():
            await ticket.wait_for_turn(spacing=self._engine.slot_delay(ticket.request))
        ticket.stage = Stage.SENT
        if ticket.turn and ticket.turn.is_held:
            ticket.origin.pace.depart(ticket.turn)

    def transfer(self, request: Request, download: patches.Download) -> Awaitable[Response]:
        """Take a request from its slot's queue to the download handler."""
        ticket = self._tickets.get(request)
        if not ticket or ticket.stage is not Stage.ADMITTED:
            return download(request)
        send = self._send_in_turn if ticket.turn or ticket.origin.is_paced else self._send
        for adapt in self._adapters:
            download = adapt(request, download)
        return send(ticket, download)

    async def _send(self, ticket: Ticket, download: patches.Download) -> Response:
        ticket.stage = Stage.SENT
        departed = self._clock.now()
        response = await download(ticket.request)
        self.hear(ticket, response, departed)
        return response

    async def _send_in_turn(self, ticket: Ticket, download: patches.Download) -> Response:
        await self.depart(ticket)
        request = ticket.request
        last = ticket.turn.last if ticket.turn else None
        if last:
            last.transfers += 1
            self._listen(request)
        try:
            response = await self._send(ticket, download)
            # How soon a service answers says nothing about when the site saw it.
            ticket.count_turn(is_timed=bool(last) and not page_behind(request))
            return response
        finally:
            ticket.count_turn()
            if last:
                last.transfers -= 1

    def _listen(self, request: Request) -> None:
        """Connect the signals, but only once they are needed: every page pays for a handler."""
        if not self._hears_first_bytes:
            self._hears_first_bytes = True
            self._signals.connect(self._first_byte, signals.headers_received)
        if not self._hears_slots and self._engine.slot_delay(request):  # jitter needs a delay
            self._hears_slots = True
            self._signals.connect(self._in_slot, signals.request_reached_downloader)

    def _in_slot(self, request: Request) -> None:
        ticket = self._tickets.get(request)
        if ticket:
            patches.skip_jitter(self._engine, request, up_to=ticket.origin.delay)

    def _first_byte(self, request: Request) -> None:
        ticket = self._tickets.get(request)
        if not ticket or page_behind(request):
            return
        # After a pause, the next request waits to hear what this one is told.
        if not ticket.origin.pace.backoff.is_probing:
            ticket.count_turn(is_timed=True)

    def process_response(self, request: Request, response: Response) -> Response:
        """Count a response that no handler gave: a later middleware has answered."""
        ticket = self._tickets.get(request)
        if ticket and ticket.stage is Stage.ADMITTED:
            ticket.stage = Stage.SENT
            if "cached" in response.flags or self._is_placeholder(response):
                ticket.release_turn()
            else:
                self.hear(ticket, response, self._clock.now())
                ticket.count_turn()
        return response

    def left(self, result: object, request: Request) -> object:
        """Refund a refused request's retry, or count the turn of one that a middleware failed."""
        ticket = self._tickets.get(request)
        if not ticket:
            return result
        retry = result if isinstance(result, Request) and _is_retry(result, request) else None
        has_failed = isinstance(result, Failure) and not isinstance(result.value, IgnoreRequest)
        if retry and ticket.on_retry:
            ticket.on_retry(retry)
        elif ticket.stage is Stage.ADMITTED and (retry or has_failed):
            ticket.count_turn()  # the middleware may have been fetching it
        return result


def _is_retry(later: Request, request: Request) -> bool:
    return bool(later.meta.get("retry_times", 0) > request.meta.get("retry_times", 0))
