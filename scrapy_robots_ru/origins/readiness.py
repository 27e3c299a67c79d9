"""Whether an origin's requests can go now, at some time, or not until something changes."""

import math
from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler

from ..base.clock import Clock
from ..base.config import Config
from ..compat.queries import HttpCache
from ..downloader.concurrency import ConcurrencyLoans
from ..fetching.loader import RobotsLoader
from ..rules.robotstxt import group_of
from .last_turns import Delay
from .origin import RobotsCache
from .pace import Turns
from .rate import Pauses
from .targets import origin_for, page_behind
from .verdict import Judge


def delay_of(config: Config, cache: RobotsCache, origin: str) -> Delay | None:
    rules = cache.last_good(origin)
    if not rules or not (rules.robots.crawl_delay or config.sites.entries) or config.dry_run:
        return None
    if (seconds := config.sites.of(origin).crawl_delay) is None:
        seconds = min(rules.robots.crawl_delay or 0, config.max_crawl_delay)
    return Delay(seconds, (group_of(rules.robots) or "").lower()) if seconds else None


class Readiness:
    """All that the backlog knows of rules and pace."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        judge: Judge,
        clock: Clock,
        cache: RobotsCache,
        loader: RobotsLoader,
        loans: ConcurrencyLoans,
        pauses: Pauses,
        turns: Turns,
    ) -> None:
        self._crawler = crawler
        self._config = config
        self._clock = clock
        self._cache = cache
        self._loader = loader
        self._loans = loans
        self._pauses = pauses
        self._turns = turns
        self._judge = judge

    def origin_to_wait_for(self, request: Request) -> str | None:
        """A request to a service waits for its page's origin, unless the service is paced too."""
        try:
            own = origin_for(request, self._config)
        except ValueError:  # its errback will hear of it
            return None
        if (page := page_behind(request)) and not (own and self._turns.applies_to(own)):
            return origin_for(page, self._config)
        return own

    def is_open(self, origin: str) -> bool:
        """Whether nothing but the downloader holds the origin's requests up."""
        return bool(self._cache.current(origin)) and not self._turns.applies_to(origin)

    def is_new(self, origin: str) -> bool:
        return not self._cache.last_known(origin) and not self._loader.is_loading(origin)

    def takes_no_turn(self, request: Request, origin: str) -> bool:
        """Whether it is going to be forbidden, rewritten, or answered by HTTPCACHE."""
        if not self._turns.applies_to(origin) or not (rules := self._cache.current(origin)):
            return False
        page = page_behind(request)
        objection = self._judge.objection(page or request, rules, may_rewrite=not page)
        return bool(objection) or self.is_cached(request)

    def is_cached(self, request: Request) -> bool:
        return bool(self._http_cache and self._http_cache.will_answer(request))

    def wait_time(self, origin: str, has_request_out: bool) -> float:
        """Infinite means until `OriginChanged`. Without rules, one request goes to fetch them."""
        state = self._cache.get(origin)
        if state and state.rules and not self._turns.applies_to(origin):  # as for most pages
            return math.inf if self._loader.is_loading(origin) and not self._config.dry_run else 0
        if self._config.dry_run or self._pauses.failure(origin, in_backlog=True):
            return 0
        if state and state.trouble and not state.rules and not self._loader.outage(origin):
            return 0  # to their errbacks
        if self._loader.is_loading(origin):
            return math.inf
        if self._cache.last_good(origin):
            # The request that has fetched the rules is about to wake, and has the first turn.
            is_behind = origin in self._loans.by_origin and self._turns.applies_to(origin)
            return math.inf if is_behind else self._turns.wait_time(origin)
        if has_request_out:
            return math.inf
        return max(state.due - self._clock.now(), 0) if state else 0

    def reserve_turn(self, request: Request, origin: str) -> None:
        if self._cache.last_good(origin):
            self._turns.take(request, origin)

    @cached_property
    def _http_cache(self) -> HttpCache | None:
        return HttpCache.of(self._crawler)
