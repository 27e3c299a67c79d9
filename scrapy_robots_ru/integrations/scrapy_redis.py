"""Backlogs in scrapy-redis's queue, where every worker sees them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from ..backlog.backlog import Backlog, Parts
from ..backlog.backlogs import Backlogs
from ..backlog.storage import Key, Order
from ..compat import patches
from ..compat.queries import Engine

FORMAT = 1

# One line, and its entry in the index, at once: no worker can see a request in both or neither.
_MERGE = """
local kind, moved = redis.call('TYPE', KEYS[2]).ok, 0
if kind == 'zset' then
  moved = redis.call('ZCARD', KEYS[2])
  redis.call('ZUNIONSTORE', KEYS[1], 2, KEYS[1], KEYS[2], 'AGGREGATE', 'MIN')
  redis.call('DEL', KEYS[2])
elseif kind == 'list' then
  while redis.call('RPOPLPUSH', KEYS[2], KEYS[1]) do moved = moved + 1 end
elseif kind ~= 'none' then
  return redis.error_reply('a queue of the type ' .. kind .. ' cannot be merged')
end
redis.call('HDEL', KEYS[3], ARGV[1])
return moved
"""


def _comes_from_it(instance: object, name: str) -> bool:
    return any(
        kind.__module__.startswith("scrapy_redis.") and kind.__name__ == name
        for kind in type(instance).__mro__
    )


def is_its(scheduler: object) -> bool:
    queue = getattr(scheduler, "queue", None)
    return _comes_from_it(scheduler, "Scheduler") and _comes_from_it(queue, "Base")


def index_of(queue_key: str) -> str:
    """A hash of counts by origin. Each origin's requests are under this, a colon and the origin."""
    return f"{queue_key}:waiting:{FORMAT}"


def merge_backlog(server: Any, queue_key: str) -> int:
    """Move every waiting request back to the main queue, and count them."""
    index = index_of(queue_key)
    return sum(
        server.eval(_MERGE, 3, queue_key, f"{index}:{origin.decode()}", index, origin)
        for origin in server.hkeys(index)
    )


class _Lines:
    """One of the user's queues for each origin."""

    def __init__(self, scheduler: Any) -> None:
        self._main = scheduler.queue
        self._server = scheduler.queue.server
        self._index = index_of(scheduler.queue.key)
        self.is_durable = bool(scheduler.persist)
        self.sizes: dict[Key, int] = {}

    def read_index(self) -> None:
        counts = self._server.hgetall(self._index)
        # A worker that was killed may have left a count wrong. Only `pop` says that none is left.
        self.sizes = {Key(origin.decode()): max(int(count), 1) for origin, count in counts.items()}

    def push(self, key: Key, request: Request) -> None:
        with self._server.pipeline() as transaction:
            self._queue(key, transaction).push(request)
            transaction.hincrby(self._index, key.origin, 1).execute()
        self.sizes[key] = self.sizes.get(key, 0) + 1

    def pop(self, key: Key) -> Request | None:
        queue = self._queue(key, self._server)
        request: Request | None = queue.pop(0)
        left = self._server.hincrby(self._index, key.origin, -1) if request else 0
        if left <= 0:
            self._server.hdel(self._index, key.origin)
            if left := len(queue):  # another worker has just added one
                self._server.hset(self._index, key.origin, left)
        self.sizes[key] = left
        if not left:
            del self.sizes[key]
        return request

    def priority(self, key: Key) -> int | None:
        if not _comes_from_it(self._main, "PriorityQueue"):
            return None
        head = self._server.zrange(f"{self._index}:{key.origin}", 0, 0, withscores=True)
        return -int(head[0][1]) if head else None

    def clear(self) -> None:
        self.read_index()
        while self.sizes:
            self._queue(self.sizes.popitem()[0], self._server).clear()
        self._server.delete(self._index)

    def _queue(self, key: Key, server: Any) -> Any:
        main, name = self._main, f"{self._index}:{key.origin}".replace("%", "%%")
        return type(main)(server=server, spider=main.spider, key=name, serializer=main.serializer)


class _Main:
    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self.timeout = 0

    def push(self, request: Request) -> None:
        self._queue.push(request)

    def pop(self) -> Request | None:
        request: Request | None = self._queue.pop(self.timeout)
        return request

    def priority(self) -> None:
        return None


class RedisQueue:
    """Takes the place of the open scheduler's queue."""

    def __init__(self, parts: Parts, scheduler: Any) -> None:
        self._own = scheduler.queue
        self._engine = parts.engine
        self._main = _Main(self._own)
        self._lines = _Lines(scheduler)
        if scheduler.flush_on_start:
            self._lines.clear()
        self._lines.read_index()
        self.backlog = Backlog(parts, self._main, self._lines, Order.SHARED)
        self.push = self.backlog.push
        scheduler.queue = self

    def __len__(self) -> int:
        if not (size := len(self._own) + self.backlog.size):  # the crawl would close on this
            self._sync()
        return size or self.backlog.size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def pop(self, timeout: int = 0) -> Request | None:
        self._main.timeout = 0 if self.backlog.size else timeout  # it blocks the whole process
        return self.backlog.pop()

    def clear(self) -> None:
        self._own.clear()
        self._lines.clear()
        self.backlog.sync()

    def poll(self) -> None:
        with suppress(Exception):  # the scheduler's own calls report a Redis that is away
            self._sync()
            patches.wake(self._engine)

    def _sync(self) -> None:
        self._lines.read_index()
        self.backlog.sync()


def start_url_reader(
    crawler: Crawler, engine: Engine, backlogs: Backlogs
) -> Callable[[], None] | None:
    """A RedisSpider reads start URLs when it is idle, which it never is while a backlog waits."""
    spider: Any = crawler.spider
    if not _comes_from_it(spider, "RedisMixin"):
        return None

    def read() -> None:
        queues = backlogs.queues
        has_room = engine.spider_has_finished and not any(q.backlog.has_ready for q in queues)
        if has_room and 0 < sum(map(len, queues)) <= sum(q.backlog.size for q in queues):
            spider.schedule_next_requests()

    return read
