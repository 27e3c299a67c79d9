"""The way of a request through the downloader middleware: rules, verdict, turn, send."""

import math
from contextlib import suppress

from scrapy import Request

from ..backlog.backlog import Parts
from ..backlog.returning import Rescheduler, restore_filter
from ..base import metakeys
from ..base.events import Reason
from ..exceptions import CrawlClosing
from ..fetching.loader import RobotsLoader
from ..fetching.tdmrep import TdmRepLoader
from ..origins.origin import CachedRobotsTxt
from ..origins.outcome import Failed
from ..origins.pace import Turns
from ..origins.rate import Pauses
from ..origins.targets import origin_for, page_behind
from ..origins.verdict import Judge, drop_of, enforce
from .concurrency import ConcurrencyLoans
from .sending import Transfers

DRY_RUN_PATIENCE = 0.5
BRIEF_ATTEMPT = 3.0

_NO_ANSWER = Failed("no answer before the crawl closed", True)
_NO_QUICK_ANSWER = Failed(f"no answer in {BRIEF_ATTEMPT:g} seconds", True)


class Admission:
    def __init__(
        self,
        parts: Parts,
        judge: Judge,
        loader: RobotsLoader,
        loans: ConcurrencyLoans,
        pauses: Pauses,
        turns: Turns,
        transfers: Transfers,
        tdmrep: TdmRepLoader,
    ) -> None:
        self._config = parts.config
        self._events = parts.events
        self._clock = parts.clock
        self._cache = parts.cache
        self._readiness = parts.readiness
        self._dispatch = parts.dispatch
        self._loader = loader
        self._loans = loans
        self._pauses = pauses
        self._turns = turns
        self._transfers = transfers
        self._tdmrep = tdmrep
        self._judge = judge
        self.reschedule = Rescheduler()
        self._judged_late = 0
        self.is_shut = False

    async def admit(self, request: Request) -> Request | None:
        """None sends the request. A request that is returned goes to the scheduler."""
        restore_filter(request)
        try:
            if self.is_shut:
                raise CrawlClosing
            if (page := page_behind(request)) and (instead := await self._road(request, page)):
                return instead
            return await self._road(request, request)
        except CrawlClosing:
            return self.reschedule(request)

    async def _road(self, request: Request, page: Request) -> Request | None:
        """`page` is the request itself, or what it asks a service to fetch."""
        if not (origin := origin_for(page, self._config)):
            return None
        can_return = self._dispatch.can_return(request, origin)
        has_waited = False
        while True:
            # 1. The rules.
            rules = self._cache.current(origin) or await self._load(request, page, origin)
            if not rules:
                if self._config.dry_run:
                    break
                return self._back_to_backlog(request)
            # 2. The verdict.
            if rewritten := self._decide(request, page, origin, rules, page is request):
                return rewritten
            if refusal := self._pauses.failure(origin, in_backlog=can_return):
                self._decide(request, page, origin, refusal)
            if self._tdmrep.is_missing(origin, page) and not self._config.dry_run:
                await self.load_tdmrep(request, page, origin)
                continue
            # 3. The turn. It may come hours later, so the rules are then asked again.
            if has_waited or self._has_turn(request, origin):
                break
            if can_return:
                return self._back_to_backlog(request)
            await self._wait_for_turn(request, origin)
            has_waited = True
        # 4. Send.
        self._transfers.expect(request, origin, rules)
        return None

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """A wait at the last stop is behind all middlewares, and so ends as an exception."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self.reschedule(request)
        return None

    async def check(self, request: Request, part: Request, is_urgent: bool = False) -> str | None:
        """Raise if `part`, which something else fetches for `request`, is forbidden. Return its
        origin. If it `is_urgent`, its robots.txt gets one short attempt."""
        if not (origin := origin_for(part, self._config)):
            return None
        rules: CachedRobotsTxt | Failed | None = self._cache.current(origin)
        if not rules and self._config.dry_run:
            await self._judge_without_waiting(request, part, origin)
            return origin
        if not rules and is_urgent:
            rules = await self._load_briefly(part, origin)
        rules = rules or await self._load(part, part, origin)
        assert rules
        self._decide(request, part, origin, rules)
        return origin

    async def load_tdmrep(self, request: Request, page: Request, origin: str) -> None:
        self._turns.release(request)  # the file needs a turn too
        with self._loans.lent(request, origin):
            await self._tdmrep.load(origin, page)

    def _decide(
        self,
        request: Request,
        page: Request,
        origin: str,
        rules: CachedRobotsTxt | Failed,
        may_rewrite: bool = False,
    ) -> Request | None:
        """Raise, or give another request to send. A dry run only makes the same record."""
        is_our_own = metakeys.FETCH_ID in page.meta  # tdmrep.json, whose content nobody uses
        if not (objection := self._judge.objection(page, rules, may_rewrite and not is_our_own)):
            return None
        if is_our_own:
            is_banned = objection.reason is not Reason.USAGE
            return enforce(objection, page, origin, rules) if is_banned else None
        drop = drop_of(objection, page, rules)
        recorded = page.meta.get(metakeys.RECORDED, set())
        if (key := (drop.reason, drop.url, drop.page)) not in recorded:
            recorded.add(key)
            self._events.publish(drop)
        if not self._config.dry_run:
            return enforce(objection, page, origin, rules)
        if not objection.verdict.allowed:
            request.meta[metakeys.WOULD_BE_DROPPED] = request.url
        return None

    async def _load(
        self, request: Request, page: Request, origin: str
    ) -> CachedRobotsTxt | Failed | None:
        """None if the request goes on without them: to the backlog, or in a dry run to the site."""
        if self._config.dry_run:
            await self._judge_without_waiting(request, page, origin)
            return None
        can_return = self._dispatch.can_return(request, origin)
        with self._loans.lent(request, origin):
            rules = await self._loader.load(origin, page, can_return)
        # Rules that expire at once must not send it round for ever.
        may_yield = can_return and self._cache.current(origin)
        return None if may_yield and self._dispatch.has_lost_its_place(request) else rules

    def _has_turn(self, request: Request, origin: str) -> bool:
        if not self._turns.applies_to(origin):
            return True
        # If a later middleware spoils the cache hit, the last stop makes up for this.
        if self._readiness.origin_to_wait_for(request) != origin or self._readiness.is_cached(
            request
        ):
            return True
        return self._turns.take(request, origin)

    async def _wait_for_turn(self, request: Request, origin: str) -> None:
        with self._cache.pinned(origin):
            await self._turns.wait(request, origin)

    def _back_to_backlog(self, request: Request) -> Request:
        copy = self.reschedule(request, is_final=False)
        self._dispatch.flights[request].sender.expect_back(copy)
        return copy

    async def _load_briefly(self, page: Request, origin: str) -> CachedRobotsTxt | Failed:
        async def load() -> None:
            await self._loader.load(origin, page, can_return=True, timeout=BRIEF_ATTEMPT)

        await self._clock.wait_at_most(BRIEF_ATTEMPT - self._loader.loading_for(origin), load())
        return self._cache.last_known(origin) or _NO_QUICK_ANSWER

    async def _judge_without_waiting(self, request: Request, page: Request, origin: str) -> None:
        async def judge() -> None:
            self._judged_late += 1
            rules = None
            with suppress(CrawlClosing):
                rules = await self._loader.load(origin, page)
            self._judged_late -= 1
            rules = rules or self._cache.last_known(origin) or _NO_ANSWER
            self._decide(request, page, origin, rules, may_rewrite=page is request)

        patience = DRY_RUN_PATIENCE - self._loader.loading_for(origin)
        is_full = self._judged_late >= self._config.max_held
        with suppress(CrawlClosing):
            await self._clock.wait_at_most(math.inf if is_full else patience, judge())
