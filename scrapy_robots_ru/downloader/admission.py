"""The way of a request through the downloader middleware: rules, verdict, turn, send."""

import math
from contextlib import closing, suppress

from scrapy import Request

from ..backlog.returning import Rescheduler, restore_filter
from ..base import metakeys
from ..base.clock import Clock
from ..base.config import Config
from ..exceptions import CrawlClosing
from ..fetching.loader import Loader
from ..origins.cache import Origins
from ..origins.origin import SLOW_AFTER, CachedRobotsTxt, File, Origin
from ..origins.outcome import Failed
from ..origins.targets import page_behind
from ..origins.verdict import Judge
from .ticket import Stage, Ticket, Tickets

DRY_RUN_PATIENCE = 0.5
BRIEF_ATTEMPT = 3.0

_NO_ANSWER = Failed("no answer before the crawl closed", True)
_NO_QUICK_ANSWER = Failed(f"no answer in {BRIEF_ATTEMPT:g} seconds", True)


class Admission:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        origins: Origins,
        loader: Loader,
        judge: Judge,
        tickets: Tickets,
    ) -> None:
        self._config = config
        self._clock = clock
        self._origins = origins
        self._loader = loader
        self._judge = judge
        self._tickets = tickets
        self.reschedule = Rescheduler()
        self._judged_late = 0

    async def admit(self, request: Request) -> Request | None:
        """None sends the request. A request that is returned goes to the scheduler."""
        restore_filter(request)
        try:
            page = page_behind(request) if metakeys.SERVICE_FOR in request.meta else None
            if page and (instead := await self._admit(request, page)):
                return instead
            return await self._admit(request, request)
        except CrawlClosing:
            return self.reschedule(request)

    async def _admit(self, request: Request, page: Request) -> Request | None:
        """`page` is the request itself, or what it asks a service to fetch."""
        if not (origin := self._origins.of(page)):
            return None
        is_for_service = metakeys.SERVICE_FOR in request.meta
        pacing = (is_for_service and self._origins.to_wait_for(request)) or origin
        ticket = self._tickets.of(request, pacing)
        can_return = bool(ticket.place) and pacing is origin
        has_waited = False
        while True:
            # 1. The rules.
            rules = origin.current_rules or await self._load(ticket, page, origin, can_return)
            if not rules:
                if self._config.dry_run:
                    break
                return self._back_to_scheduler(ticket)
            # 2. The verdict.
            if rewritten := self._judge.decide(request, page, origin, rules, page is request):
                return rewritten
            is_paced = origin.is_paced
            if is_paced and (refusal := origin.refusal(in_backlog=can_return)):
                self._judge.decide(request, page, origin, refusal)
            if origin.tdmrep and not self._config.dry_run and self.lacks_tdmrep(origin, page):
                if not await self.load_tdmrep(ticket, page, origin, can_return):
                    return self._back_to_scheduler(ticket)
                continue
            # 3. The turn. It may come hours later, so the rules are then asked again.
            if not is_paced or pacing is not origin or has_waited or self._has_turn(ticket):
                break
            if can_return:
                return self._back_to_scheduler(ticket)
            await ticket.wait_for_turn()
            has_waited = True
        # 4. Send.
        if not ticket.is_admitted:
            ticket.stage = Stage.ADMITTED
            ticket.rules = rules if isinstance(rules, CachedRobotsTxt) else None
        return None

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """A wait just before sending is behind all middlewares, and so ends as an exception."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self.reschedule(request)
        return None

    async def check(
        self, request: Request, part: Request, is_urgent: bool = False
    ) -> Origin | None:
        """Raise if `part`, which something else fetches for `request`, is forbidden. If it
        `is_urgent`, its robots.txt gets one short attempt."""
        if not (origin := self._origins.of(part)):
            return None
        rules: CachedRobotsTxt | Failed | None = origin.current_rules
        if not rules and self._config.dry_run:
            await self._judge_without_waiting(request, part, origin)
            return origin
        if not rules and is_urgent:
            rules = await self._load_briefly(part, origin)
        if not rules:
            with closing(self._tickets.of(part, origin)) as ticket:
                rules = await self._load(ticket, part, origin, can_return=False)
        assert rules
        self._judge.decide(request, part, origin, rules)
        return origin

    def lacks_tdmrep(self, origin: Origin, page: Request) -> bool:
        """Whether `page` has to wait for it. One that has been given up is only tried again."""
        file, meta = origin.tdmrep, page.meta
        if not file or file.content or not origin.robots.content:
            return False
        if metakeys.FETCH_ID in meta or meta.get(metakeys.DONT_OBEY_META_ROBOTS):
            return False
        if file.outage and file.outage.is_announced:
            self._loader.start_if_due(origin, file, page)
            return False
        return True

    async def load_tdmrep(
        self, ticket: Ticket, page: Request, origin: Origin, can_return: bool = False
    ) -> bool:
        assert origin.tdmrep
        ticket.release_turn()  # the file needs a turn too
        with ticket.waiting(origin, self._counts_for(origin.tdmrep, can_return)):
            return await self._loader.load(origin, origin.tdmrep, page, can_return)

    async def _load(
        self, ticket: Ticket, page: Request, origin: Origin, can_return: bool
    ) -> CachedRobotsTxt | Failed | None:
        """None if the request goes on without them: to the backlog, or in a dry run to the site."""
        if self._config.dry_run:
            await self._judge_without_waiting(ticket.request, page, origin)
            return None
        with ticket.waiting(origin, self._counts_for(origin.robots, can_return)):
            return await self._loader.rules(origin, page, can_return)

    def _has_turn(self, ticket: Ticket) -> bool:
        # If a later middleware spoils the cache hit, `Sending` makes up for this.
        is_cached = not ticket.turn and self._judge.is_cached(ticket.request)
        return is_cached or ticket.take_turn()

    def _back_to_scheduler(self, ticket: Ticket) -> Request:
        assert ticket.place
        copy = self.reschedule(ticket.request, is_final=False)
        ticket.place.keep_for(copy)
        return copy

    def _counts_for(self, file: File, can_return: bool) -> float:
        """One that goes back to the scheduler when the file turns out slow needs no extra room."""
        if can_return and not file.content:
            return math.inf
        return SLOW_AFTER - file.loading_for(self._clock.now())

    def _loading_for(self, origin: Origin) -> float:
        return origin.robots.loading_for(self._clock.now())

    async def _load_briefly(self, page: Request, origin: Origin) -> CachedRobotsTxt | Failed:
        self._loader.start_if_due(origin, origin.robots, page, BRIEF_ATTEMPT)
        if origin.robots.loading_since is not None:
            patience = BRIEF_ATTEMPT - self._loading_for(origin)
            await self._clock.wait_at_most(patience, self._loader.end_of_attempt(origin, page))
        return origin.last_known or _NO_QUICK_ANSWER

    async def _judge_without_waiting(self, request: Request, page: Request, origin: Origin) -> None:
        async def judge() -> None:
            self._judged_late += 1
            rules = None
            with suppress(CrawlClosing):
                rules = await self._loader.rules(origin, page)
            self._judged_late -= 1
            rules = rules or origin.last_known or _NO_ANSWER
            self._judge.decide(request, page, origin, rules, may_rewrite=page is request)

        patience = DRY_RUN_PATIENCE - self._loading_for(origin)
        is_full = self._judged_late >= self._config.max_held
        with suppress(CrawlClosing):
            await self._clock.wait_at_most(math.inf if is_full else patience, judge())
