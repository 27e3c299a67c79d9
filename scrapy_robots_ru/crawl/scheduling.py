"""Puts backlogs into whichever scheduler the crawl has, and tells what waits in them."""

from functools import partial

from ..backlog.ending import Ending
from ..backlog.foreign import ForeignScheduler
from ..backlog.keeping import JobOutages
from ..backlog.local import LocalQueue
from ..backlog.queue import BacklogQueue, BuildQueue, SchedulerQueue
from ..compat import internals, queues, rescheduling
from ..context import UPKEEP_INTERVAL, Context
from ..integrations import scrapy_redis
from ..origins.outage import FEW
from ..reporting.waiting import log_waiting
from .downloading import Downloading


class Scheduling:
    """Builds the queue that fits the scheduler: Scrapy's own, scrapy-redis's, or any other."""

    def __init__(self, context: Context, downloading: Downloading) -> None:
        scrapy_redis.check_settings(context.crawler.settings)
        self._context = context
        self._engine = context.engine
        self._config = context.config
        self._downloading = downloading
        self._queues: list[SchedulerQueue] = []
        self._build: BuildQueue = partial(
            BacklogQueue,
            context,
            downloading.origins,
            downloading.judge,
            downloading.loader,
            downloading.tickets.let_go,
        )
        downloading.loader.retry_policy.many_wait = self._many_wait
        restore_setting = queues.replace_priority_queue(context.crawler, self._build_local_queue)
        context.on_open(restore_setting)
        context.on_open(self._open)
        context.patch(rescheduling.schedule_once, downloading.tickets.is_coming_back)
        if self._config.logstats_interval:
            context.every(self._config.logstats_interval, self._log_waiting)

    def is_durable(self) -> bool:
        """Whether the scheduler's requests outlive the process. Known once the crawl is open."""
        return any(each.queue.storage.is_durable for each in self._queues)

    def _build_local_queue(
        self, factory: queues.QueueFactory, folder: str, state: object
    ) -> object:
        if not self._engine.is_in_reach:
            return factory.own(folder, state)
        queue = LocalQueue(self._build, factory, folder, state)
        self._queues.append(queue)
        return queue

    def _open(self) -> None:
        context = self._context
        lacking = internals.missing(context.crawler, internals.NICETIES)
        if lacking:
            context.log.warning("%s The rules still hold.", lacking)
        if not self._engine.is_in_reach:
            return
        scheduler = self._engine.scheduler
        if scrapy_redis.is_its(scheduler):
            queue = scrapy_redis.RedisQueue(self._build, scheduler)
            self._queues.append(queue)
            context.clock.every(UPKEEP_INTERVAL, queue.poll)
        elif not self._queues:
            self._queues.append(ForeignScheduler(self._build, context))
            context.log.info(
                "The queue of %s is out of our reach, so requests that wait are held in memory "
                "until the crawl closes. A killed process loses them, and past ROBOTS_MAX_HELD "
                "(%d) they slow other sites.",
                type(scheduler).__name__,
                self._config.max_held,
            )
        scrapy_redis.read_start_urls(context, self._queues)
        if self._config.unreachable_wait is None:
            ending = Ending(context, self._downloading.loader, self._queues, self._job_outages())
            context.clock.every(UPKEEP_INTERVAL, ending.watch)

    def _job_outages(self) -> JobOutages | None:
        """What a JOBDIR knows of outages. A queue in Redis belongs to no single run."""
        storages = [each.queue.storage for each in self._queues]
        if not any(storage.is_durable and not storage.is_shared for storage in storages):
            return None
        job = JobOutages(self._context, self._context.crawler.settings["JOBDIR"])
        self._context.on_close(partial(job.save, self._downloading.origins))
        return job

    def _many_wait(self) -> bool:
        """Whether more than FEW requests wait. The user's queue is slow to count, so it is last."""
        in_downloader = len(self._downloading.tickets.by_request)
        known = in_downloader + sum(each.queue.size for each in self._queues)
        return known > FEW or in_downloader + sum(map(len, self._queues)) > FEW

    def _log_waiting(self) -> None:
        is_full = self._downloading.tickets.extra.held >= self._config.max_held
        is_full |= not all(each.queue.takes_from_own for each in self._queues)
        log_waiting(self._context, self._downloading.origins, is_at_max_held=is_full)
