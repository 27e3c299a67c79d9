"""What the downloader middleware calls. A wait that the crawl's closing ends loses no request."""

from collections.abc import Awaitable, Callable

from scrapy import Request

from ..backlog.returning import restore_filter
from ..base import metakeys
from ..context import Context, Part
from ..exceptions import CrawlClosing
from .ticket import Tickets

Steps = Callable[[Request], Awaitable[Request | None]]


class Gate(Part):
    def __init__(self, context: Context, steps: Steps, tickets: Tickets) -> None:
        super().__init__(context)
        self._steps = steps
        self._tickets = tickets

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
