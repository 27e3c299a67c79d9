"""The downloader's way in and way out. A wait that the crawl's closing ends loses no request."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from scrapy import Request
from scrapy.http import Response

from ..backlog.returning import restore_filter
from ..base import metakeys
from ..context import Context, Part
from ..exceptions import CrawlClosing
from ..fetching.download import hand_over
from ..origins.targets import stand_in
from .ticket import Ticket, Tickets

Steps = Callable[[Request], Awaitable[Request | None]]
Check = Callable[[Request, Request], Coroutine[Any, Any, object]]  # a request, what came for it


class Gate(Part):
    def __init__(self, context: Context, tickets: Tickets, steps: Steps, check: Check) -> None:
        super().__init__(context)
        self._steps = steps
        self._tickets = tickets
        self._check = check
        self.on_arrival: list[Callable[[Ticket, Response], Awaitable[None]]] = []  # of options

    async def admit(self, request: Request) -> Request | None:
        """None sends the request. A request that is returned goes to the scheduler."""
        restore_filter(request)
        try:
            return await self._steps(request)
        except CrawlClosing:
            return self._tickets.reschedule(request)

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """Keep a request whose wait was behind all middlewares, and so ended as an exception."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self._tickets.reschedule(request)
        return None

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        """Judge the URL that a response really came from, after all middlewares."""
        if metakeys.FETCH_ID in request.meta:
            return hand_over(request, response)
        if response.url == request.url and not self.on_arrival:
            return response
        ticket = self._tickets.get(request)
        return self._arrive(ticket, response) if ticket and ticket.is_admitted else response

    async def _arrive(self, ticket: Ticket, response: Response) -> Request | Response:
        request, page = ticket.request, ticket.page
        final, *asked = (url.partition("#")[0] for url in (response.url, page.url, request.url))
        try:
            if final not in asked:  # a service or a browser was led elsewhere
                ticket.page, ticket.rules = stand_in(response.url, page, page.url), None
                await self._check(request, ticket.page)
            for step in self.on_arrival:
                await step(ticket, response)
        except CrawlClosing:
            return self._tickets.reschedule(request)
        return response
