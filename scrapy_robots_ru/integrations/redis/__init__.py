"""The same rules, backoff and pace, shared between workers. redis-py is imported only on use."""

from scrapy.utils.asyncio import is_asyncio_available

from ...context import Context
from ...origins.outcome import FileSource
from ...pacing.pace import Paces


def share(context: Context, source: FileSource, paces: Paces) -> FileSource:
    """A source that all workers share. Fail at start, with the remedy, if that cannot work."""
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
    from .pauses import RedisPauses
    from .source import SharedSource
    from .turns import RedisTurns

    connection = Connection(context)
    context.after_tasks(connection.close)
    paces.shared = RedisTurns(context, connection)
    return SharedSource(context, source, connection, RedisPauses(context, connection, paces))
