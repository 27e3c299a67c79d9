"""How a crawl ends when only unreachable origins are left."""

from scrapy import signals

from ..base import metakeys
from ..compat import patches
from ..context import Context, Part
from ..fetching.loader import Loader
from ..origins.origin import Origin
from ..rules.text import first_few, printable
from .queue import SchedulerQueue

CLOSE_REASON = "robots_unreachable"
_ASK_SPIDER_EVERY = 5.0  # as the engine does
_KEPT = (
    "The crawl closes and keeps them. To resume, run it again; to give them up, add "
    "-s ROBOTS_UNREACHABLE_WAIT=0"
)
_NOT_KEPT = (
    "They go to their errbacks. With JOBDIR they would be kept for resume, and "
    "ROBOTS_UNREACHABLE_WAIT sets how long they wait"
)


class Ending(Part):
    def __init__(self, context: Context, loader: Loader, queues: list[SchedulerQueue]) -> None:
        super().__init__(context)
        self._loader = loader
        self._queues = queues
        self._alone_since: float | None = None
        self._next_question = 0.0
        self._is_asking = False
        self._feeds_itself = False  # the spider has scheduled a request after `spider_idle`
        self._may_have_more = False
        self._crawler.signals.connect(self._on_idle, signals.spider_idle)

    def watch(self) -> None:
        if not self._has_nothing_else():
            self._alone_since = None
            return
        now = self._clock.now()
        if self._alone_since is None:
            self._alone_since = now
        origins = {each.origin for it in self._queues for each in it.queue.backlogs.values()}
        has_waited = all([self._has_failed_last_attempt(each) for each in origins])  # noqa: C419
        # The first `spider_idle` comes late: its handler may log out, or begin a second phase.
        if now < self._next_question or not (has_waited or self._may_have_more):
            return
        self._next_question, self._may_have_more = now + _ASK_SPIDER_EVERY, False
        self._crawler.signals.connect(self._on_scheduled, signals.request_scheduled)
        self._is_asking = True
        stays_open = patches.spider_stays_open(self._engine)
        self._is_asking = False
        self._may_have_more |= stays_open and self._feeds_itself
        if has_waited and not stays_open and self._has_nothing_else():
            self._end(origins)

    def _on_idle(self) -> None:
        if not self._is_asking:  # nothing is left, so any later request is the spider's doing
            self._on_scheduled()

    def _on_scheduled(self) -> None:
        self._feeds_itself = self._may_have_more = True
        self._next_question = 0

    def _has_nothing_else(self) -> bool:
        queues = [each.queue for each in self._queues]
        return (
            any(queue.size for queue in queues)
            and self._engine.spider_has_finished
            and all(metakeys.FETCH_ID in request.meta for request in self._engine.requests)
            and all(each.origin.cause_of_outage for it in queues for each in it.backlogs.values())
            and all(len(each) <= each.queue.size for each in self._queues)
        )

    def _has_failed_last_attempt(self, origin: Origin) -> bool:
        """If not, see that it gets one. An origin that refuses pages has had its time."""
        assert self._alone_since is not None
        if not (outage := origin.robots.outage) or outage.is_over:
            return True
        now, end = self._clock.now(), outage.since + outage.usual_wait
        if now < end:
            return False
        if outage.attempted_at >= max(end, self._alone_since):
            return True
        self._loader.try_soon(origin)
        return False

    def _end(self, origins: set[Origin]) -> None:
        in_memory = [each.queue for each in self._queues if not each.queue.storage.is_durable]
        are_kept = len(in_memory) < len(self._queues)
        # Beside a JOBDIR, those that cannot be stored go to their errbacks first.
        if not are_kept or not any(queue.size for queue in in_memory):
            sites, total = [], sum(origin.waiting for origin in origins)
            for origin in sorted(origins, key=lambda each: -each.waiting):
                sites += [f"{printable(origin.name)} ({origin.waiting}, {origin.cause_of_outage})"]
                if origin.robots.outage:
                    origin.robots.outage.is_announced = True
            message = "Only unreachable sites are left, with %d requests: %s. %s."
            self._log.warning(message, total, first_few(sites), _KEPT if are_kept else _NOT_KEPT)
            if are_kept:
                self._context.stop(CLOSE_REASON)
        for queue in in_memory:
            queue.abandon()
