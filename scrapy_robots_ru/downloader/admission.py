"""The way of a request through the downloader middleware: rules, verdict, turn, send."""

from contextlib import closing

from scrapy import Request

from ..fetching.loader import Loader
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt, Origin, Rules
from ..origins.outcome import Failed
from ..origins.verdict import Judge
from .ticket import Stage, Ticket, Tickets

BRIEF_ATTEMPT = 3.0

_NO_QUICK_ANSWER = Failed(f"no answer in {BRIEF_ATTEMPT:g} seconds", is_transient=True)


class Admission:
    """Decides whether a request is sent now, waits, is rewritten or is dropped."""

    def __init__(self, origins: Origins, loader: Loader, judge: Judge, tickets: Tickets) -> None:
        self._origins = origins
        self._loader = loader
        self._judge = judge
        self._tickets = tickets

    async def admit(self, ticket: Ticket, page: Request, origin: Origin) -> Request | None:
        """Judge `page`, which is the ticket's request or what a service fetches for it.

        Returns None to send the request, or a request for the scheduler. Raises to drop it.
        """
        takes_turns = origin is ticket.origin
        can_return = ticket.can_return_for(origin)
        has_waited = False
        while True:
            # 1. The rules.
            rules = origin.current_rules or await self._load(ticket, page, origin)
            if not rules:
                return self._tickets.reschedule(ticket.request, is_final=False)
            # 2. The verdict.
            rewritten = self._judge.decide(page, origin, rules, may_rewrite=page is ticket.request)
            if rewritten:
                return rewritten
            # 3. The turn. It may come hours later, so the rules are then asked again.
            if not (origin.is_paced and takes_turns) or has_waited or self._has_turn(ticket):
                break
            if can_return:
                return self._tickets.reschedule(ticket.request, is_final=False)
            await ticket.wait_for_turn()
            has_waited = True
        # 4. Send.
        if not ticket.is_admitted and isinstance(rules, CachedRobotsTxt):
            ticket.stage = Stage.ADMITTED
            ticket.page = page
            ticket.rules = rules
        return None

    async def check(self, part: Request, *, is_urgent: bool = False) -> Origin | None:
        """Raise if `part`, which a browser or a service fetches, is forbidden. If it `is_urgent`,
        its robots.txt gets one short attempt."""
        origin = self._origins.of(part)
        if not origin:
            return None
        rules: Rules | None = origin.current_rules
        if not rules and is_urgent:
            self._loader.start_if_due(origin, origin.robots, part, BRIEF_ATTEMPT)
            await self._loader.end_of_attempt(origin, part, BRIEF_ATTEMPT)
            rules = origin.last_known or _NO_QUICK_ANSWER
        elif not rules:
            with closing(self._tickets.of(part, origin)) as ticket:
                rules = await self._load(ticket, part, origin)
        assert rules
        self._judge.decide(part, origin, rules)
        return origin

    async def _load(self, ticket: Ticket, page: Request, origin: Origin) -> Rules | None:
        """Wait for the rules. None if the request is to wait on in the backlog."""
        with ticket.waiting_for(origin, origin.robots):
            return await self._loader.rules(origin, page, can_return=ticket.can_return_for(origin))

    def _has_turn(self, ticket: Ticket) -> bool:
        """Take the turn if it is free. A request that HTTPCACHE will answer needs none."""
        # If it reaches the download handler after all, `Sending` makes it wait for a turn there.
        is_cached = not ticket.turn and self._judge.is_cached(ticket.request)
        return is_cached or ticket.take_turn()
