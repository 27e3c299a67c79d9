"""Backlogs in scrapy-redis's queue, where every worker sees them."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object
from scrapy.utils.python import to_unicode

from ..backlog.queue import BuildQueue, SchedulerQueue
from ..backlog.storage import Key
from ..context import UPKEEP_INTERVAL, Context
from ..exceptions import SettingError

FORMAT = 1

# One backlog, and its entry in the index, at once: no worker can see a request in both or neither.
_MERGE = """
local kind, moved = redis.call('TYPE', KEYS[2]).ok, 0
if kind == 'zset' then
  local entries = redis.call('ZRANGE', KEYS[2], 0, -1, 'WITHSCORES')
  for at = 1, #entries, 2 do redis.call('ZADD', KEYS[1], entries[at + 1], entries[at]) end
  moved = #entries / 2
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


def check_settings(settings: BaseSettings) -> None:
    """Its own queue would lose each request as it failed to decode it."""
    kind, name = load_object(settings["SCHEDULER"]), "REDIS_DECODE_RESPONSES"
    is_its_own = kind.__module__.startswith("scrapy_redis.")
    if is_its_own and settings[name] and not settings["SCHEDULER_SERIALIZER"]:
        valid = "it to be unset, or a SCHEDULER_SERIALIZER that writes text, as pickle does not"
        raise SettingError(name, settings[name], valid)


def index_of(queue_key: str) -> str:
    """A hash of counts by origin. Each origin's requests are under this, a colon and the origin."""
    return f"{queue_key}:waiting:{FORMAT}"


def merge_backlog(server: Any, queue_key: str) -> int:
    """Move every waiting request back to the main queue, and count them."""
    index = index_of(queue_key)
    return sum(
        server.eval(_MERGE, 3, queue_key, f"{index}:{to_unicode(origin)}", index, origin)
        for origin in server.hkeys(index)
    )


class _Queues:
    """One of the user's queues for each origin."""

    is_shared = True
    keeps_places = False  # a killed worker must not take them along

    def __init__(self, scheduler: Any) -> None:
        self._main = scheduler.queue
        self._server = scheduler.queue.server
        self._index = index_of(scheduler.queue.key)
        self.is_durable = bool(scheduler.persist)
        self.sizes: dict[Key, int] = {}

    def read_index(self) -> None:
        counts = self._server.hgetall(self._index)
        # A worker that was killed may have left a count wrong. Only `pop` says that none is left.
        self.sizes = {Key(to_unicode(name)): max(int(count), 1) for name, count in counts.items()}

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


class RedisQueue:
    """Takes the place of the open scheduler's queue."""

    def __init__(self, build: BuildQueue, scheduler: Any) -> None:
        self._own = scheduler.queue
        self._timeout = 0
        main = SimpleNamespace(push=self._own.push, pop=lambda: self._own.pop(self._timeout))
        self._queues = _Queues(scheduler)
        if scheduler.flush_on_start:
            self._queues.clear()
        self._queues.read_index()
        self.queue = build(main, self._queues, by_priority=False)
        self.push = self.queue.push
        scheduler.queue = self

    def __len__(self) -> int:
        if not (size := len(self._own) + self.queue.size):  # the crawl would close on this
            self._sync()
        return size or self.queue.size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def pop(self, timeout: int = 0) -> Request | None:
        self._timeout = 0 if self.queue.size else timeout  # it blocks the whole process
        return self.queue.pop()

    def clear(self) -> None:
        self._own.clear()
        self._queues.clear()
        self.queue.sync()

    def poll(self) -> None:
        with suppress(Exception):  # the scheduler's own calls report a Redis that is away
            self._sync()
            self.queue.wake()

    def _sync(self) -> None:
        self._queues.read_index()
        self.queue.sync()


def read_start_urls(context: Context, queues: list[SchedulerQueue]) -> None:
    """A RedisSpider reads start URLs when it is idle, which it never is while a backlog waits."""
    spider: Any = context.crawler.spider
    if not _comes_from_it(spider, "RedisMixin"):
        return

    def read() -> None:
        if not context.engine.spider_has_finished or any(q.queue.ready for q in queues):
            return
        if 0 < sum(map(len, queues)) <= sum(q.queue.size for q in queues):
            spider.schedule_next_requests()

    context.clock.every(UPKEEP_INTERVAL, read)
