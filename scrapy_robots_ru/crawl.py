"""Puts the parts of `origins` together for one crawl."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available

from . import metakeys
from .clock import Clock, Loop
from .compat import queries
from .compat.queries import Download, Engine, HttpCache
from .config import Config
from .pacing.gate import Delay, Fleet, Gate
from .pacing.loans import LendingSource, Places
from .robotstxt.cache import Listener, Rules, Store
from .robotstxt.download import robots_request
from .robotstxt.fetch import Fetcher
from .robotstxt.outcome import Source
from .rules.robotstxt import group_of


class Observer(Listener, Protocol):
    def delayed(self, origin: str, seconds: float) -> None: ...


def check_redis(url: str) -> None:
    """Fail at start, with the remedy, if sharing cannot work."""
    if not is_asyncio_available():
        raise RuntimeError(
            "ROBOTS_REDIS_URL needs asyncio. Set TWISTED_REACTOR = "
            '"twisted.internet.asyncioreactor.AsyncioSelectorReactor", which is the default.'
        )
    try:
        from .integrations import redis
    except ImportError as error:
        raise ImportError(
            "ROBOTS_REDIS_URL needs redis-py. Install the extra, scrapy_robots_ru[redis], "
            "or run: pip install redis"
        ) from error
    redis.check_connection(url)


class Sites:
    def __init__(self, crawler: Crawler, config: Config, observer: Observer) -> None:
        self._crawler = crawler
        self._config = config
        self._cache = HttpCache.of(crawler)
        self._close_redis: Callable[[], Awaitable[None]] | None = None
        engine = Engine(crawler)
        self.clock = clock = Clock(Loop(), lambda: engine.closing)
        self.places = Places(engine, config.max_held, lambda: self.store.is_overfull)
        self.fetcher = Fetcher(crawler, config, self._cache)
        source: Source = LendingSource(self.fetcher, self.places, clock)
        fleet: Fleet | None = None
        if config.redis_url:
            from .integrations import redis

            connection = redis.Connection(config.redis_url, config.redis_prefix, clock)
            self._close_redis = connection.close
            source = redis.SharedSource(source, connection, config, clock, self._has_credentials)
            fleet = redis.SharedPace(connection)
        self.store: Store = Store(config, clock, source, observer)
        self.gate = Gate(clock, engine, self.places, fleet, observer.delayed)
        engine.watch_transfers(self._transfer, self.gate.left)

    def delay_of(self, rules: Rules) -> Delay | None:
        asked = rules.robots.crawl_delay
        if not asked or not self._config.max_crawl_delay:
            return None
        return Delay(min(asked, self._config.max_crawl_delay), group_of(rules.robots) or "")

    async def wait_for_turn(self, request: Request, origin: str, delay: Delay | None) -> None:
        if delay and self._cache and self._cache.will_answer(request):
            await self.gate.wait_for_turn(request, origin, None)
            self.gate.keep_pace(request, origin, delay)  # a later middleware may spoil the hit
        else:
            await self.gate.wait_for_turn(request, origin, delay)

    async def close(self) -> None:
        await self.clock.close()
        if self._close_redis:
            await self._close_redis()

    def _transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        if metakeys.FETCH_ID in request.meta:  # the engine would wait for a fetch that hangs
            return self.clock.unless_closing(lambda: download(request))
        return self.gate.transfer(request, download)

    def _has_credentials(self, origin: str, page: Request) -> bool:
        defaults = self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        if any(str(name).lower() == "authorization" for name in defaults):
            return True
        request = robots_request(f"{origin}/robots.txt", page, 0)
        return queries.gets_http_auth(self._crawler, request)
