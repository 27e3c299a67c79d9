"""tdmrep.json: a site's pages wait for it, and each gets the reservation that it makes."""

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..context import Context
from ..exceptions import CrawlClosing
from ..fetching.loader import Loader
from ..origins.cache import Origins
from ..origins.origin import Origin
from ..pages.filter import PageFilter
from .gate import Steps
from .ticket import Stage, Ticket, Tickets


class Reservations:
    """Gets tdmrep.json before a site's first page, and tells the page rules what it reserves."""

    def __init__(
        self, context: Context, origins: Origins, loader: Loader, pages: PageFilter
    ) -> None:
        self._forbids_unreadable = context.config.forbids_unreadable
        self._origins = origins
        self._loader = loader
        self._pages = pages

    async def admit_after_the_file(
        self, steps: Steps, tickets: Tickets, request: Request
    ) -> Request | None:
        """Take the request through `steps`, and again if it then had to wait for the file."""
        while True:
            instead = await steps(request)
            if instead:
                return instead
            ticket = tickets.get(request)
            origin = self._origins.of(ticket.page) if ticket else None
            if not ticket or not origin:
                return None
            if origin.missing_file != "tdmrep.json" or not self._must_wait(ticket, origin):
                return None
            ticket.stage = Stage.JUDGED
            if not await self._load(ticket, origin, can_return=ticket.can_return_for(origin)):
                return tickets.reschedule(request, is_final=False)

    async def note(self, ticket: Ticket, response: Response) -> None:
        """Tell the page rules of the reservation for the URL that the response came from."""
        origin = self._origins.of(ticket.page)
        if not origin or not origin.tdmrep:
            return
        if self._must_wait(ticket, origin):  # also for a copy that has expired
            try:
                await self._load(ticket, origin, can_return=False)
            except CrawlClosing:
                # The last good copy will do. Without one, a resume has to ask for the page again.
                if not origin.tdmrep.content:
                    raise
        content = origin.tdmrep.content
        reservation = content.reservation(ticket.page.url) if content else None
        unread = origin.cause_of_unread_tdmrep
        if reservation:
            self._pages.reservations[ticket.request] = reservation
        elif unread and self._forbids_unreadable:
            self._pages.reservations[ticket.request] = f"tdmrep.json is unreadable: {unread}"

    def _must_wait(self, ticket: Ticket, origin: Origin) -> bool:
        """Whether the page waits for the file. If that was given up, it is retried with no wait."""
        file = origin.tdmrep
        meta = ticket.request.meta
        if not file or not origin.robots.content:
            return False
        if metakeys.FETCH_ID in meta or meta.get(metakeys.DONT_OBEY_META_ROBOTS):
            return False
        if file.outage and file.outage.is_announced:
            self._loader.start_if_due(origin, file, ticket.page)
            return False
        return True

    async def _load(self, ticket: Ticket, origin: Origin, *, can_return: bool) -> bool:
        """Wait for the file. False if the request is to wait on in the backlog."""
        assert origin.tdmrep
        ticket.release_turn()  # the file needs a turn too
        with ticket.waiting_for(origin, origin.tdmrep):
            return await self._loader.load(
                origin, origin.tdmrep, ticket.page, can_return=can_return
            )
