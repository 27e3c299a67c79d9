"""How a crawl ends when only unreachable origins are left."""

from collections.abc import Iterator

from scrapy import signals

from ..base import metakeys
from ..compat import patches
from ..context import Context
from ..fetching.loader import Loader
from ..origins.origin import Origin
from ..rules.text import first_few, printable
from .keeping import JobOutages
from .queue import SchedulerQueue

CLOSE_REASON = "robots_unreachable"
_ASK_SPIDER_EVERY = 5.0  # as the engine does
_KEPT = (
    "The crawl closes and keeps them. To resume, run it again; to give them up, add "
    "-s ROBOTS_UNREACHABLE_WAIT=0"
)
_GETS_PAST = ". A site that refuses pages is then left to Scrapy's own retries"
_NOT_KEPT = "They go to their errbacks. ROBOTS_UNREACHABLE_WAIT sets how long they wait"
_NOT_WORTH_IT = (
    "They go to their errbacks, since the JOBDIR keeps only a large backlog, and only for the "
    "first twelve hours of an outage"
)


class Ending:
    """Closes the crawl, or gives up the backlogs, once nothing else is left to wait for."""

    def __init__(
        self, context: Context, loader: Loader, queues: list[SchedulerQueue], job: JobOutages | None
    ) -> None:
        self._clock = context.clock
        self._engine = context.engine
        self._log = context.log
        self._signals = context.crawler.signals
        self._stop = context.stop
        self._loader = loader
        self._queues = queues
        self._job = job
        self._alone_since: float | None = None
        self._next_question = 0.0
        self._first_end = 0.0  # of the outages' waits, at the last look
        self._waiting = 0  # requests in backlogs, at the last look
        self._is_asking = False
        self._feeds_itself = False  # the spider has scheduled a request after `spider_idle`
        self._may_have_more = False
        self._signals.connect(self._on_idle, signals.spider_idle)

    def watch(self) -> None:
        """End the crawl if only sites that have had their time are left, and the spider agrees."""
        now = self._clock.now()
        waiting = sum(each.queue.size for each in self._queues)
        if now < self._first_end and waiting == self._waiting and not self._may_have_more:
            return  # a look at thousands of origins would find nothing new
        self._waiting = waiting
        self._first_end = 0
        if not self._has_nothing_else():
            self._alone_since = None
            return
        if self._alone_since is None:
            self._alone_since = now
        origins = set(self._waiting_origins())
        ends = [end for end in map(_end_of_wait, origins) if end is not None]
        self._first_end = min(ends, default=0)
        still_trying = [each for each in origins if not self._has_failed_last_attempt(each)]
        has_waited = not still_trying
        # The first `spider_idle` comes late: its handler may log out, or begin a second phase.
        if now < self._next_question or not (has_waited or self._may_have_more):
            return
        self._next_question = now + _ASK_SPIDER_EVERY
        self._may_have_more = False
        self._signals.connect(self._on_scheduled, signals.request_scheduled)
        self._is_asking = True
        stays_open = patches.spider_stays_open(self._engine)
        self._is_asking = False
        if stays_open and self._feeds_itself:
            self._may_have_more = True
        if has_waited and not stays_open and self._has_nothing_else():
            self._end(origins)

    def _on_idle(self) -> None:
        if not self._is_asking:  # nothing is left, so any later request is the spider's doing
            self._on_scheduled()

    def _on_scheduled(self) -> None:
        self._feeds_itself = True
        self._may_have_more = True
        self._next_question = 0

    def _waiting_origins(self) -> Iterator[Origin]:
        for each in self._queues:
            for backlog in each.queue.backlogs.values():
                yield backlog.origin

    def _has_nothing_else(self) -> bool:
        """Whether all that is left of the crawl waits in the backlogs of unreachable sites."""
        return (
            any(each.queue.size for each in self._queues)
            and self._engine.spider_has_finished
            and all(metakeys.FETCH_ID in request.meta for request in self._engine.requests)
            and all(origin.cause_of_outage for origin in self._waiting_origins())
            and all(len(each) <= each.queue.size for each in self._queues)
        )

    def _has_failed_last_attempt(self, origin: Origin) -> bool:
        """Whether the final attempt at robots.txt has failed. Starts that attempt if it is due.

        An origin that refuses pages has had its time.
        """
        assert self._alone_since is not None
        outage = origin.robots.outage
        end = _end_of_wait(origin)
        if not outage or end is None:
            return True
        if self._clock.now() < end:
            return False
        if outage.attempted_at >= max(end, self._alone_since):
            return True
        self._loader.try_soon(origin)
        return False

    def _end(self, origins: set[Origin]) -> None:
        """Give up the sites that no queue is going to keep, or else close the crawl."""
        queues = [each.queue for each in self._queues]
        in_memory = [queue for queue in queues if not queue.storage.is_durable]
        if len(in_memory) == len(queues):
            self._give_up(origins, _NOT_KEPT)
        elif self._job and (unkept := self._job.not_worth_keeping(origins)):
            self._give_up(unkept, _NOT_WORTH_IT)
        elif any(queue.size for queue in in_memory):  # these could not be stored, so they go first
            for queue in in_memory:
                queue.abandon(origins)
        else:
            refuses = any(origin.only_refuses for origin in origins)
            self._warn(origins, _KEPT + _GETS_PAST if refuses else _KEPT)
            self._stop(CLOSE_REASON)

    def _give_up(self, origins: set[Origin], result: str) -> None:
        refusing = [origin for origin in origins if origin.only_refuses]
        # That a site will refuse these too is a guess, so they are sent and not failed.
        for origin in refusing:
            origin.pace.backoff.leave_to_scrapy()
        if not refusing:  # or the others can wait on, while the crawl has that work
            self._warn(origins, result)
            for each in self._queues:
                each.queue.abandon(origins)

    def _warn(self, origins: set[Origin], result: str) -> None:
        sites = []
        for origin in sorted(origins, key=lambda each: -each.waiting):
            sites.append(f"{printable(origin.name)} ({origin.waiting}, {origin.cause_of_outage})")
            if origin.robots.outage:
                origin.robots.outage.is_announced = True
        total = sum(origin.waiting for origin in origins)
        message = "Only unreachable sites are left, with %d requests: %s. %s."
        self._log.warning(message, total, first_few(sites), result)


def _end_of_wait(origin: Origin) -> float | None:
    """When the outage of its robots.txt will have had its time. None if nothing waits for that."""
    outage = origin.robots.outage
    if not outage or outage.is_over:
        return None
    return outage.since + outage.usual_wait
