"""Gets an origin's tdmrep.json, once, and keeps it beside its robots.txt."""

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base import metakeys
from ..base.clock import Clock, wake
from ..base.config import Config
from ..base.events import Events, TdmRepFailed
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.origin import RobotsCache
from ..origins.outcome import Attempt, Fetched, Source
from ..rules.origin import address_of
from ..rules.tdmrep import PATH, PURPOSES, TdmRep
from .loader import ATTEMPT_TIMEOUT


class TdmRepLoader:
    def __init__(
        self, config: Config, clock: Clock, cache: RobotsCache, source: Source, events: Events
    ) -> None:
        self._sites = config.sites
        self._clock = clock
        self._cache = cache
        self._source = source
        self._events = events
        self._waiters: dict[str, list[Deferred[None]]] = {}
        self.is_needed = bool(PURPOSES.intersection(config.purposes))

    def is_missing(self, origin: str, page: Request) -> bool:
        """Whether `page` needs it, and it is not here yet."""
        if not self.is_needed or metakeys.FETCH_ID in page.meta:
            return False
        state = self._cache.get(origin)
        is_exempt = page.meta.get(metakeys.DONT_OBEY_META_ROBOTS)
        is_exempt = is_exempt or not self._sites.of(origin).page_rules
        return bool(state and state.rules and not state.tdmrep and not is_exempt)

    def reservation(self, origin: str, url: str) -> str | None:
        state = self._cache.get(origin)
        return state.tdmrep.reservation(url) if state and state.tdmrep else None

    async def load(self, origin: str, page: Request) -> None:
        waiter: Deferred[None] = Deferred()
        waiters = self._waiters.setdefault(origin, [])
        waiters.append(waiter)
        with self._cache.pinned(origin):
            if len(waiters) == 1:
                self._clock.spawn(self._fetch(origin, page))
            await self._clock.wait(waiter)

    async def _fetch(self, origin: str, page: Request) -> None:
        url, body = address_of(origin) + PATH, b""
        with self._cache.pinned(origin) as state:
            try:
                attempt = Attempt(origin, url, page, ATTEMPT_TIMEOUT, is_robots_txt=False)
                outcome = await self._source.fetch(attempt)
                if isinstance(outcome, Fetched):
                    body = outcome.body
                elif not isinstance(outcome.cause, RobotsForbidden):
                    self._events.publish(TdmRepFailed(origin, outcome.reason))
            except CrawlClosing:
                self._clock.stop()  # the waiters are kept for resume
            finally:
                if not self._clock.stopped:
                    self._cache.keep_tdmrep(state, TdmRep(body))
                    for waiter in self._waiters.pop(origin):
                        wake(waiter)
