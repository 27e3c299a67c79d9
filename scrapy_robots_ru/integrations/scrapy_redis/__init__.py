"""Backlogs in scrapy-redis's queue, where every worker sees them."""

from contextlib import suppress
from typing import TypeGuard, cast

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object
from scrapy.utils.python import to_unicode

from ...backlog.queue import BuildQueue, SchedulerQueue
from ...backlog.storage import Key
from ...context import UPKEEP_INTERVAL, Context
from ...exceptions import SettingError
from .interfaces import Queue, Scheduler, Server, Spider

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
    """`isinstance` for a class of scrapy-redis, without importing that."""
    return any(
        kind.__module__.startswith("scrapy_redis.") and kind.__name__ == name
        for kind in type(instance).__mro__
    )


def is_its(scheduler: object) -> TypeGuard[Scheduler]:
    """Whether both the scheduler and its queue are scrapy-redis's, or subclasses."""
    queue = getattr(scheduler, "queue", None)
    return _comes_from_it(scheduler, "Scheduler") and _comes_from_it(queue, "Base")


def check_settings(settings: BaseSettings) -> None:
    """Fail at start where scrapy-redis's queue would lose each request as it decodes it."""
    name = "REDIS_DECODE_RESPONSES"
    is_its_scheduler = load_object(settings["SCHEDULER"]).__module__.startswith("scrapy_redis.")
    if is_its_scheduler and settings[name] and not settings["SCHEDULER_SERIALIZER"]:
        valid = "it to be unset, or a SCHEDULER_SERIALIZER that writes text, as pickle does not"
        raise SettingError(name, settings[name], valid)


def index_of(queue_key: str) -> str:
    """The key of a hash that counts waiting requests by origin."""
    return f"{queue_key}:waiting:{FORMAT}"


def _backlog_key(index: str, origin: str) -> str:
    return f"{index}:{origin}"


def merge_backlog(server: Server, queue_key: str) -> int:
    """Move every waiting request back to the main queue, and count them."""
    index = index_of(queue_key)
    return sum(
        server.eval(_MERGE, 3, queue_key, _backlog_key(index, to_unicode(origin)), index, origin)
        for origin in server.hkeys(index)
    )


class _Queues:
    """Stores backlogs in Redis: for each origin, one queue of the user's class."""

    is_shared = True
    keeps_returned = False  # a killed worker must not take them along

    def __init__(self, scheduler: Scheduler) -> None:
        self._main = scheduler.queue
        self._server = scheduler.queue.server
        self._index = index_of(scheduler.queue.key)
        self.is_durable = bool(scheduler.persist)
        self.sizes: dict[Key, int] = {}

    def read_index(self) -> None:
        """Learn what other workers have added and taken."""
        counts = self._server.hgetall(self._index)
        # A worker that was killed may have left a count wrong. Only `pop` says that none is left.
        self.sizes = {Key(to_unicode(name)): max(int(count), 1) for name, count in counts.items()}

    def push(self, key: Key, request: Request) -> None:
        with self._server.pipeline() as transaction:
            self._queue(key, transaction).push(request)
            transaction.hincrby(self._index, key.origin, 1)
            transaction.execute()
        self.sizes[key] = self.sizes.get(key, 0) + 1

    def pop(self, key: Key) -> Request | None:
        queue = self._queue(key, self._server)
        request = queue.pop(0)
        left = self._server.hincrby(self._index, key.origin, -1) if request else 0
        if left <= 0:
            self._server.hdel(self._index, key.origin)
            left = len(queue)
            if left:  # another worker has just added one
                self._server.hset(self._index, key.origin, left)
        if left:
            self.sizes[key] = left
        else:
            self.sizes.pop(key, None)
        return request

    def priority(self, key: Key) -> int | None:
        if not _comes_from_it(self._main, "PriorityQueue"):
            return None
        head = self._server.zrange(_backlog_key(self._index, key.origin), 0, 0, withscores=True)
        if not head:
            return None
        _, score = head[0]
        return -int(score)

    def clear(self) -> None:
        self.read_index()
        for key in self.sizes:
            self._queue(key, self._server).clear()
        self.sizes.clear()
        self._server.delete(self._index)

    def _queue(self, key: Key, server: Server) -> Queue:
        main = self._main
        template = _backlog_key(self._index, key.origin).replace("%", "%%")
        return type(main)(
            server=server, spider=main.spider, key=template, serializer=main.serializer
        )


class _MainQueue:
    """The user's queue, whose `pop` blocks for as long as `timeout` says."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.timeout = 0

    def push(self, request: Request) -> None:
        self._queue.push(request)

    def pop(self) -> Request | None:
        return self._queue.pop(self.timeout)


class RedisQueue:
    """Takes the place of the open scheduler's queue."""

    def __init__(self, build: BuildQueue, scheduler: Scheduler) -> None:
        self._own = scheduler.queue
        self._main = _MainQueue(self._own)
        self._queues = _Queues(scheduler)
        if scheduler.flush_on_start:
            self._queues.clear()
        self._queues.read_index()
        self.queue = build(self._main, self._queues, by_priority=False)
        self.push = self.queue.push
        scheduler.queue = cast(Queue, self)  # `__getattr__` gives the rest

    def __len__(self) -> int:
        size = len(self._own) + self.queue.size
        if size:
            return size
        self._sync()  # the crawl would close on 0, while other workers have left backlogs
        return self.queue.size

    def __getattr__(self, name: str) -> object:
        return getattr(self._own, name)

    def pop(self, timeout: int = 0) -> Request | None:
        self._main.timeout = 0 if self.queue.size else timeout  # it blocks the whole process
        return self.queue.pop()

    def clear(self) -> None:
        self._own.clear()
        self._queues.clear()
        self.queue.sync()

    def poll(self) -> None:
        """Take up the backlogs that other workers have begun."""
        with suppress(Exception):  # the scheduler's own calls report a Redis that is away
            self._sync()
            self.queue.wake()

    def _sync(self) -> None:
        self._queues.read_index()
        self.queue.sync()


def read_start_urls(context: Context, queues: list[SchedulerQueue]) -> None:
    """Have a RedisSpider read start URLs while only backlogs wait: it is never idle then."""
    if not _comes_from_it(context.crawler.spider, "RedisMixin"):
        return
    spider = cast(Spider, context.crawler.spider)

    def read() -> None:
        if not context.engine.spider_has_finished or any(each.queue.ready for each in queues):
            return
        scheduled = sum(len(each) for each in queues)
        in_backlogs = sum(each.queue.size for each in queues)
        if 0 < scheduled <= in_backlogs:
            spider.schedule_next_requests()

    context.clock.every(UPKEEP_INTERVAL, read)
