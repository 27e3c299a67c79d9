"""Where requests enter our part of the downloader, and where their responses are checked.

If the crawl closes while a request waits here, the request goes back to the scheduler.
"""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from scrapy import Request
from scrapy.http import Response

from ..backlog.returning import restore_filter
from ..base import metakeys
from ..exceptions import CrawlClosing
from ..fetching.download import hand_over
from ..origins.targets import stand_in
from .ticket import Ticket, Tickets

Steps = Callable[[Request], Awaitable[Request | None]]
Check = Callable[[Request, Request], Coroutine[Any, Any, object]]  # (request, a part of its page)
ArrivalStep = Callable[[Ticket, Response], Awaitable[None]]


class Gate:
    """Takes a request through `steps`, and a response through `check` and `on_arrival`."""

    def __init__(
        self,
        tickets: Tickets,
        steps: Steps,
        check: Check,
        on_arrival: Sequence[ArrivalStep],
    ) -> None:
        self._tickets = tickets
        self._steps = steps
        self._check = check
        self._on_arrival = on_arrival

    async def admit(self, request: Request) -> Request | None:
        """Let the request go, or drop it, or return a request for the scheduler."""
        restore_filter(request)
        try:
            return await self._steps(request)
        except CrawlClosing:
            return self._tickets.reschedule(request)

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """Reschedule a request that was waiting just before its handler when the crawl closed."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self._tickets.reschedule(request)
        return None

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        """Judge the URL that a response really came from, after all middlewares."""
        if metakeys.FETCH_ID in request.meta:
            return hand_over(request, response)
        if response.url == request.url and not self._on_arrival:
            return response
        ticket = self._tickets.get(request)
        return self._arrive(ticket, response) if ticket and ticket.is_admitted else response

    async def _arrive(self, ticket: Ticket, response: Response) -> Request | Response:
        request = ticket.request
        page = ticket.page
        asked = {url.partition("#")[0] for url in (page.url, request.url)}
        try:
            if response.url.partition("#")[0] not in asked:  # a service or a browser was led away
                ticket.page = stand_in(response.url, page, page.url)
                ticket.rules = None
                await self._check(request, ticket.page)
            for step in self._on_arrival:
                await step(ticket, response)
        except CrawlClosing:
            if request.meta.get("dont_retry"):  # a resume would send it a second time
                raise
            return self._tickets.reschedule(request)
        return response
