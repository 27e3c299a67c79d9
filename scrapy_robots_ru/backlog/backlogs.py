"""All the backlogs of a crawl, and how it ends when only unreachable origins are left."""

from collections import Counter
from collections.abc import Callable
from typing import Protocol

from ..base import metakeys
from ..base.clock import Timer
from ..base.events import OnlyUnreachableLeft
from ..compat import patches
from ..downloader.concurrency import ConcurrencyLoans
from ..fetching.loader import RobotsLoader
from ..origins.outage import USUAL_WAIT
from ..origins.rate import Pauses
from .backlog import Backlog, Parts

CLOSE_REASON = "robots_unreachable"
TICK = 1.0
_ASK_SPIDER_EVERY = 5.0  # as the engine does


class SchedulerQueue(Protocol):
    backlog: Backlog

    def __len__(self) -> int:
        """With the requests that are in no line."""


class Backlogs:
    def __init__(
        self,
        parts: Parts,
        loans: ConcurrencyLoans,
        loader: RobotsLoader,
        pauses: Pauses,
        stop: Callable[[str], None],
    ) -> None:
        self.parts = parts
        self._loans = loans
        self._loader = loader
        self._pauses = pauses
        self._stop = stop
        self.queues: list[SchedulerQueue] = []
        self.on_tick: list[Callable[[], None]] = [parts.dispatch.free_the_stuck, self._watch]
        self._timer = Timer(parts.clock, self._tick)
        self._alone_since: float | None = None
        self._next_question = 0.0

    def open(self) -> None:
        self._timer.set(TICK)

    def waiting_for(self, origin: str) -> int:
        queued = sum(queue.backlog.waiting_for(origin) for queue in self.queues)
        return queued + self._loans.by_origin.get(origin, 0)

    def waiting_in_all(self) -> int:
        return sum(map(len, self.queues)) + len(self._loans)

    def by_origin(self) -> Counter[str]:
        origins = {origin for queue in self.queues for origin in queue.backlog.origins}
        return Counter({o: self.waiting_for(o) for o in origins | self._loans.by_origin.keys()})

    def cause_of_outage(self, origin: str) -> str | None:
        trouble = self._loader.outage(origin)
        failure = trouble.failure if trouble else self._pauses.failure(origin)
        return failure.reason if failure else None

    def _tick(self) -> None:
        self._timer.set(TICK)
        if not self.parts.clock.stopped:
            for callback in self.on_tick:
                callback()

    def _watch(self) -> None:
        if self.parts.config.unreachable_wait is not None or not self._has_nothing_else():
            self._alone_since = None
            return
        now, waiting = self.parts.clock.now(), self.by_origin()
        if self._alone_since is None:
            self._alone_since = now
        if not all([self._has_failed_last_probe(origin) for origin in waiting]):  # noqa: C419
            return
        if now < self._next_question:
            return
        self._next_question = now + _ASK_SPIDER_EVERY
        if patches.spider_stays_open(self.parts.engine) or not self._has_nothing_else():
            return
        self._end(waiting)

    def _has_nothing_else(self) -> bool:
        engine, flights = self.parts.engine, self.parts.dispatch.flights
        if not engine.spider_has_finished:
            return False
        for request in engine.requests:
            is_probe = request in flights and self._loader.outage(flights[request].origin)
            if not is_probe and metakeys.FETCH_ID not in request.meta:
                return False
        return (
            bool(flights or any(queue.backlog.size for queue in self.queues))
            and all(self.cause_of_outage(o) for q in self.queues for o in q.backlog.origins)
            and all(len(queue) <= queue.backlog.size for queue in self.queues)
        )

    def _has_failed_last_probe(self, origin: str) -> bool:
        """If not, see that it gets one. An origin that refuses pages has had half an hour."""
        assert self._alone_since is not None
        if not (trouble := self._loader.outage(origin)):
            return True
        now, end = self.parts.clock.now(), trouble.since + USUAL_WAIT
        if now < end:
            return False
        is_put_off = trouble.not_before > now + USUAL_WAIT
        if is_put_off or trouble.attempted_at >= max(end, self._alone_since):
            return True
        self._loader.probe_soon(origin)
        return False

    def _end(self, waiting: Counter[str]) -> None:
        backlogs = [queue.backlog for queue in self.queues]
        in_memory = [each for each in backlogs if not each.storage.is_durable]
        are_kept = len(in_memory) < len(backlogs)
        # Beside a JOBDIR, those that cannot be stored go to their errbacks first.
        if not are_kept or not any(each.size for each in in_memory):
            causes = {origin: self.cause_of_outage(origin) or "" for origin in waiting}
            self.parts.events.publish(OnlyUnreachableLeft(waiting, causes, are_kept))
            if are_kept:
                self._stop(CLOSE_REASON)
        for each in in_memory:
            each.abandon()
