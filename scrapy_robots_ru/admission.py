"""The way of a request from the downloader middleware to the network."""

from collections.abc import Awaitable
from contextlib import suppress
from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from . import metakeys
from .clock import Clock, Timer, wake
from .compat.patches import Download
from .compat.queries import HttpCache
from .config import Config
from .events import Events
from .exceptions import CrawlClosing
from .pacing.gate import Delay, Gate
from .pacing.loans import ConcurrencyLoans
from .pacing.rescheduler import Rescheduler, restore_filter
from .robotstxt.cache import CachedRobotsTxt, RobotsCache
from .robotstxt.loader import RobotsLoader
from .robotstxt.outcome import Failed
from .rules.origin import origin_of
from .rules.robotstxt import group_of
from .verdict import Judge, drop_of, enforce

DRY_RUN_PATIENCE = 0.5

_NO_ANSWER = Failed("no answer before the crawl closed", True)


class Admission:
    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        events: Events,
        clock: Clock,
        cache: RobotsCache,
        loader: RobotsLoader,
        loans: ConcurrencyLoans,
        gate: Gate,
    ) -> None:
        self._crawler = crawler
        self._config = config
        self._events = events
        self._clock = clock
        self._cache = cache
        self._loader = loader
        self._loans = loans
        self._gate = gate
        self._judge = Judge(config)
        self._reschedule = Rescheduler()
        self._judged_late = 0
        self.is_shut = False

    async def admit(self, request: Request) -> Request | None:
        """Rules, verdict, turn. None sends the request; another one goes to the scheduler."""
        restore_filter(request)
        if self.is_shut:
            return self._reschedule(request)
        if request.meta.get(metakeys.DONT_OBEY_ROBOTSTXT) or not (origin := origin_of(request.url)):
            return None
        rules = self._cache.current(origin)
        if rules and not self.delay_of(rules):
            return self._decide(request, origin, rules)
        try:
            with self._cache.pinned(origin):
                first = await self._rules(request, origin)
                if rewritten := first and self._decide(request, origin, first):
                    return rewritten
                if self._config.dry_run:
                    return None
                await self._turn(request, origin, delay := self.delay_of(first))
                # The turn may come hours later.
                latest = await self._rules(request, origin)
                if rewritten := latest and self._decide(request, origin, latest):
                    return rewritten
                if self.delay_of(latest) != delay:
                    self._gate.change_pace(request, origin, self.delay_of(latest))
                return None
        except CrawlClosing:
            return self._reschedule(request)
        finally:
            self._loans.reclaim(request)

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        """The last stop before the network."""
        if metakeys.FETCH_ID in request.meta:  # the engine would wait for a fetch that hangs
            return self._clock.unless_closing(lambda: download(request))
        return self._gate.transfer(request, download)

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """A wait at the last stop is behind all middlewares, and so ends as an exception."""
        if isinstance(exception, CrawlClosing) and metakeys.FETCH_ID not in request.meta:
            return self._reschedule(request)
        return None

    def delay_of(self, rules: CachedRobotsTxt | Failed | None) -> Delay | None:
        if not isinstance(rules, CachedRobotsTxt):
            return None
        seconds = min(rules.robots.crawl_delay or 0, self._config.max_crawl_delay)
        return Delay(seconds, group_of(rules.robots) or "") if seconds else None

    async def _rules(self, request: Request, origin: str) -> CachedRobotsTxt | Failed | None:
        """None in a dry run, whose requests are judged when their rules come."""
        if rules := self._cache.current(origin):
            return rules
        if self._config.dry_run:
            await self._judge_without_waiting(request, origin)
            return None
        self._loans.lend(request, origin)
        return await self._loader.load(origin, request)

    def _decide(
        self, request: Request, origin: str, rules: CachedRobotsTxt | Failed
    ) -> Request | None:
        """A dry run has the same verdict and the same record, but does not act on them."""
        if not (objection := self._judge.objection(request, rules)):
            return None
        self._events.publish(drop_of(objection, request, rules))
        if not self._config.dry_run:
            return enforce(objection, request, origin, rules)
        if not objection.verdict.allowed:
            request.meta[metakeys.WOULD_BE_DROPPED] = request.url
        return None

    async def _turn(self, request: Request, origin: str, delay: Delay | None) -> None:
        if delay and self._http_cache and self._http_cache.will_answer(request):
            await self._gate.wait_for_turn(request, origin, None)
            self._gate.keep_pace(request, origin, delay)  # a later middleware may spoil the hit
        else:
            await self._gate.wait_for_turn(request, origin, delay)

    @cached_property
    def _http_cache(self) -> HttpCache | None:
        return HttpCache.of(self._crawler)

    async def _judge_without_waiting(self, request: Request, origin: str) -> None:
        judged: Deferred[None] = Deferred()

        async def judge() -> None:
            self._judged_late += 1
            try:
                self._decide(request, origin, await self._loader.load(origin, request))
            except CrawlClosing:
                self._decide(request, origin, self._cache.last_known(origin) or _NO_ANSWER)
            finally:
                self._judged_late -= 1
                wake(judged)

        patience = Timer(self._clock, lambda: wake(judged))
        if self._judged_late < self._config.max_held:
            patience.set(DRY_RUN_PATIENCE - self._loader.loading_for(origin))
        self._clock.spawn(judge())
        with suppress(CrawlClosing):
            await self._clock.wait(judged)
        patience.cancel()
