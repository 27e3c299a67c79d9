"""Puts backlogs into whichever scheduler the crawl has, and tells what waits in them."""

from functools import partial
from typing import Any

from ..backlog.ending import Ending
from ..backlog.foreign import ForeignScheduler
from ..backlog.local import LocalQueue
from ..backlog.queue import BacklogQueue, BuildQueue, SchedulerQueue
from ..compat import internals, patches, queues
from ..context import UPKEEP_INTERVAL, Context, Part
from ..integrations import scrapy_redis
from ..origins.outage import FEW
from ..reporting.waiting import log_waiting, sum_up_waiting
from .downloading import Downloading


class Scheduling(Part):
    def __init__(self, context: Context, downloading: Downloading) -> None:
        super().__init__(context)
        scrapy_redis.check_settings(context.crawler.settings)
        self._downloading = downloading
        self._queues: list[SchedulerQueue] = []
        origins, judge, loader = downloading.origins, downloading.judge, downloading.loader
        let_go = downloading.tickets.let_go
        self._build: BuildQueue = partial(BacklogQueue, context, origins, judge, loader, let_go)
        loader.retry_policy.many_wait = self._many_wait
        restore = queues.replace_priority_queue(context.crawler, self._build_local_queue)
        context.on_open(restore)
        context.on_open(self._open)
        context.patch(patches.before_spider_closed, partial(sum_up_waiting, context, origins))
        if context.config.logstats_interval:
            context.every(context.config.logstats_interval, self._log_waiting)

    def _build_local_queue(self, factory: queues.QueueFactory, folder: str, state: Any) -> object:
        if not self._engine.is_in_reach:
            return factory.own(folder, state)
        self._queues.append(LocalQueue(self._build, factory, folder, state))
        return self._queues[-1]

    def _open(self) -> None:
        crawler, config, clock, engine = self._crawler, self._config, self._clock, self._engine
        if lacking := internals.missing(crawler, internals.NICETIES):
            self._log.warning("%s The rules still hold.", lacking)
        if not engine.is_in_reach:
            return
        if scrapy_redis.is_its(engine.scheduler):
            self._queues.append(queue := scrapy_redis.RedisQueue(self._build, engine.scheduler))
            clock.every(UPKEEP_INTERVAL, queue.poll)
        elif not self._queues:
            self._queues.append(ForeignScheduler(self._build, self._context))
            self._log.info(
                "The queue of %s is out of our reach, so requests that wait are held in memory "
                "until the crawl closes. A killed process loses them, and past ROBOTS_MAX_HELD "
                "(%d) they slow other sites.",
                type(engine.scheduler).__name__,
                config.max_held,
            )
        scrapy_redis.read_start_urls(self._context, self._queues)
        if config.unreachable_wait is None:
            clock.every(
                UPKEEP_INTERVAL, Ending(self._context, self._downloading.loader, self._queues).watch
            )

    def _many_wait(self) -> bool:
        """Whether more than a few requests wait. The user's queue is asked last: it is slow."""
        in_downloader = len(self._downloading.tickets.by_request)
        known = in_downloader + sum(each.queue.size for each in self._queues)
        return known > FEW or in_downloader + sum(map(len, self._queues)) > FEW

    def _log_waiting(self) -> None:
        is_full = self._downloading.tickets.extra.held >= self._config.max_held
        is_full |= not all(each.queue.takes_from_own for each in self._queues)
        log_waiting(self._context, self._downloading.origins, is_full)
