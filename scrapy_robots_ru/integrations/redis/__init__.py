"""The same rules, backoff and pace, shared between workers. redis-py is imported only on use."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from scrapy.crawler import Crawler
from scrapy.utils.asyncio import is_asyncio_available

from ...base.clock import Clock
from ...base.config import Config
from ...base.events import Events
from ...origins.outcome import FileSource
from ...origins.pace import Paces


class Sharing(NamedTuple):
    source: FileSource
    close: Callable[[], Awaitable[None]]


def share(
    crawler: Crawler, config: Config, clock: Clock, events: Events, source: FileSource, paces: Paces
) -> Sharing:
    """Fail at start, with the remedy, if sharing cannot work."""
    if not is_asyncio_available():
        raise RuntimeError(
            "ROBOTS_REDIS_URL needs asyncio. Set TWISTED_REACTOR = "
            '"twisted.internet.asyncioreactor.AsyncioSelectorReactor", which is the default.'
        )
    try:
        from .connection import Connection
    except ImportError as error:
        raise ImportError(
            "ROBOTS_REDIS_URL needs redis-py. Install the extra, scrapy_robots_ru[redis], "
            "or run: pip install redis"
        ) from error
    from .pace import RedisPauses, RedisTurns
    from .source import SharedSource

    assert config.redis_url
    connection = Connection(config.redis_url, config.redis_prefix, clock)
    shared_pauses = RedisPauses(connection, clock, events, paces)
    source = SharedSource(source, connection, crawler, config, clock, shared_pauses.follow)
    paces.shared = RedisTurns(connection, clock, config)
    return Sharing(source, connection.close)
