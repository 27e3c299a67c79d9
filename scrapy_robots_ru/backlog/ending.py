"""How a crawl ends when only unreachable sites are left.

Scrapy closes a spider when it is idle, and a spider with a backlog never is. So `Ending.watch`
looks at the crawl every second, and does what the engine would. The crawl is in one of two states:

    BUSY      something else is going on: a download, a callback, or a request that can be sent.
              Backlogs wait, since that costs nothing.
    STALLED   all that is left waits for unreachable sites. Each site gets the rest of its two
              minutes, and one attempt at robots.txt that starts after the crawl has stalled.

`watch` moves it from one to the other. When every site of a STALLED crawl has had its time, the
spider gets `spider_idle`. Unless it raises DontCloseSpider or schedules more, the crawl ends: the
requests are kept for resume, or go to their errbacks. keeping.py says which, for a JOBDIR.

Some spiders fetch their next batch on `spider_idle`, and must not lose two minutes for each batch.
Others log out there, and must not get the signal early. So the spider has a state too:

    UNKNOWN        it has scheduled nothing after a `spider_idle`. It gets the signal only when
                   the sites have had their time.
    MAY_HAVE_MORE  it has done so, or has since asked to stay open. A STALLED crawl sends it the
                   signal at once, and then every five seconds.
    RAN_DRY        it has done so, but had no answer to the last signal. It is treated as UNKNOWN
                   until it schedules a request or asks to stay open.

The spider moves itself, by what it does on the signal.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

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


class SpiderState(Enum):
    """What the spider is known to do on `spider_idle`."""

    UNKNOWN = auto()
    MAY_HAVE_MORE = auto()
    RAN_DRY = auto()


@dataclass(slots=True)
class Stall:
    """A time in which only unreachable sites are left. A BUSY crawl has none."""

    since: float
    requests: int = 0  # in backlogs, at the last look
    first_end: float = 0  # of the sites' waits, at the last look
    next_signal: float = 0  # when the spider may get `spider_idle` again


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
        self._stall: Stall | None = None
        self._spider = SpiderState.UNKNOWN
        # After an idle that is Scrapy's own, nothing is left, so any request is the spider's doing.
        self._signals.connect(self._on_more_work, signals.spider_idle)

    def watch(self) -> None:
        """End the crawl if only sites that have had their time are left, and the spider agrees."""
        now = self._clock.now()
        requests = sum(each.queue.size for each in self._queues)
        may_have_more = self._spider is SpiderState.MAY_HAVE_MORE
        stall = self._stall
        if stall and now < stall.first_end and requests == stall.requests and not may_have_more:
            return  # a look at thousands of origins would find nothing new
        if not self._has_nothing_else():
            self._stall = None
            return
        stall = stall or Stall(since=now)
        self._stall = stall
        origins = set(self._waiting_origins())
        ends = [end for end in map(_end_of_wait, origins) if end is not None]
        stall.requests = requests
        stall.first_end = min(ends, default=0)
        still_trying = [each for each in origins if not self._has_failed_last_attempt(each, stall)]
        if now < stall.next_signal or (still_trying and not may_have_more):
            return
        stall.next_signal = now + _ASK_SPIDER_EVERY
        stays_open = self._send_spider_idle()
        if not still_trying and not stays_open and self._has_nothing_else():
            self._end(origins)

    def _send_spider_idle(self) -> bool:
        """Send the signal, and return whether the spider has asked to stay open."""
        if self._spider is SpiderState.MAY_HAVE_MORE:
            self._spider = SpiderState.RAN_DRY  # unless it shows otherwise
        self._signals.connect(self._on_more_work, signals.request_scheduled)
        self._signals.disconnect(self._on_more_work, signals.spider_idle)
        stays_open = patches.spider_stays_open(self._engine)
        self._signals.connect(self._on_more_work, signals.spider_idle)
        if stays_open and self._spider is SpiderState.RAN_DRY:
            self._spider = SpiderState.MAY_HAVE_MORE
        return stays_open

    def _on_more_work(self) -> None:
        self._spider = SpiderState.MAY_HAVE_MORE
        if self._stall:
            self._stall.next_signal = 0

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

    def _has_failed_last_attempt(self, origin: Origin, stall: Stall) -> bool:
        """Whether the final attempt at robots.txt has failed. Starts that attempt if it is due.

        An origin that refuses pages has had its time.
        """
        outage = origin.robots.outage
        end = _end_of_wait(origin)
        if not outage or end is None:
            return True
        if self._clock.now() < end:
            return False
        if outage.attempted_at >= max(end, stall.since):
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
