"""A response's last step out of the downloader: the URL that it really came from is judged."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..exceptions import CrawlClosing
from ..fetching.download import hand_over
from ..origins.targets import stand_in
from .ticket import Ticket, Tickets

Check = Callable[[Request, Request], Coroutine[Any, Any, object]]  # a request, what came for it


class Arrival:
    def __init__(self, tickets: Tickets, check: Check) -> None:
        self._tickets = tickets
        self._check = check
        self.steps: list[Callable[[Ticket, Response], Awaitable[None]]] = []  # of options

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        if metakeys.FETCH_ID in request.meta:
            return hand_over(request, response)
        if response.url == request.url and not self.steps:
            return response
        ticket = self._tickets.get(request)
        return self._process(ticket, response) if ticket and ticket.is_admitted else response

    async def _process(self, ticket: Ticket, response: Response) -> Request | Response:
        request, page = ticket.request, ticket.page
        final, *asked = (url.partition("#")[0] for url in (response.url, page.url, request.url))
        try:
            if final not in asked:  # a service or a browser was led elsewhere
                ticket.page, ticket.rules = stand_in(response.url, page, page.url), None
                await self._check(request, ticket.page)
            for step in self.steps:
                await step(ticket, response)
        except CrawlClosing:
            return self._tickets.reschedule(request)
        return response
