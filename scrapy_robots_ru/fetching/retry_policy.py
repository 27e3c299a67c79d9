"""What follows a failed attempt: whether and how long requests wait, and when the next is due."""

import logging
import math
from collections.abc import Callable

from scrapy import Request

from ..context import Context
from ..origins.origin import File, Origin
from ..origins.outage import FEW, LONGEST_WAIT, RAREST_ATTEMPTS, USUAL_WAIT, Outage, OutagePhase
from ..origins.outcome import Failed
from ..rules.text import printable

NETWORK_PROBES = 5  # origins that go on trying while nothing answers

_BEGAN = "robots.txt of %s is not available (%s); its requests wait while it is tried again"
_KEPT = "The last good copy stays in force"


class RetryPolicy:
    """Decides whether requests wait for a file that fails, and when it is tried again.

    If no site at all answers, the fault may be our own network's. Then only a few origins keep
    trying, and the others are tried again once any site answers.
    """

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._config = context.config
        self._log = context.log
        self._stats = context.stats
        self._announce = context.announce
        self._last_answer = -math.inf  # from any origin
        # The origins that have failed since then, and whether each is one that keeps trying.
        self._unanswered: dict[Origin, bool] = {}
        self.many_wait: Callable[[], bool] = lambda: False  # more than FEW, in the whole crawl

    def note_answer(self, age: float) -> list[Origin]:
        """Note that our own network works, and return the origins that waited to hear that."""
        self._last_answer = max(self._last_answer, self._clock.now() - age)
        if not self._unanswered or age >= 1:
            return []
        unanswered = self._unanswered
        self._unanswered = {}
        return [origin for origin, has_gone_on in unanswered.items() if not has_gone_on]

    def note_failure(self, origin: Origin, file: File, failure: Failed, page: Request) -> None:
        """Add a failed attempt to the file's outage, and set when the next one is due."""
        now = self._clock.now()
        started = file.loading_since
        assert started is not None
        if not file.outage:
            file.outage = Outage(failure, started, now)
        outage = file.outage
        outage.add(failure, started, now)
        for each in (page, *(waiter.page for waiter in file.waiters)):
            outage.note_page(each)
        if file.content:
            outage.phase = OutagePhase.GIVEN_UP
            self.announce_end(origin, file)
        self.weigh(origin, file)
        # The second attempt leaves a spider time to yield the rest of its requests.
        is_dead = outage.phase is OutagePhase.DOUBT and outage.attempts > 1
        if is_dead and (outage.network_works(self._last_answer) or not self.many_wait()):
            outage.phase = OutagePhase.DEAD
        if file is origin.robots:
            is_urgent = bool(failure.status) or outage.is_over or self._tries_for_all(origin)
        else:  # each attempt at tdmrep.json takes a turn from a page
            is_urgent = now < outage.since + RAREST_ATTEMPTS
        file.due = outage.next_attempt(now, self.end_of_wait(origin, file), is_urgent=is_urgent)

    def _tries_for_all(self, origin: Origin) -> bool:
        """Whether the origin is among the few that keep trying while our own network seems down."""
        if origin not in self._unanswered:
            is_one_of_few = len(self._unanswered) < NETWORK_PROBES
            self._unanswered[origin] = is_one_of_few or not self.many_wait()
        return self._unanswered[origin]

    def end_of_wait(self, origin: Origin, file: File, *, in_backlog: bool = False) -> float:
        """Until when the file's outage, or one that began now, is waited out."""
        since = file.outage.since if file.outage else self._clock.now()
        wait = self._config.unreachable_wait
        if wait is not None:
            return since + (wait if file is origin.robots else min(wait, USUAL_WAIT))
        if in_backlog and file is origin.robots:
            return since + LONGEST_WAIT
        return since + (file.outage.usual_wait if file.outage else USUAL_WAIT)

    def weigh(self, origin: Origin, file: File) -> None:
        """Decide whether the outage is waited out or given up. Once waited out it stays so: a
        server that restarts refuses connections for a moment."""
        outage = file.outage
        assert outage
        is_worth_it = outage.failure.is_transient or outage.lost + origin.waiting > FEW
        if self._clock.now() >= self.end_of_wait(origin, file, in_backlog=True):
            outage.phase = OutagePhase.GIVEN_UP
        elif outage.phase in (OutagePhase.DOUBT, OutagePhase.DEAD) and is_worth_it:
            outage.phase = OutagePhase.WAITED_OUT
            if file is origin.robots:
                self._announce(_BEGAN, origin.name, outage.failure.reason)

    def announce_stored_copy(self, url: str, cause: str) -> None:
        """Log, once, that an expired copy from HTTPCACHE or Redis stands in for the file."""
        self._announce(f"%s could not be renewed (%s). {_KEPT}", url, cause, level=logging.WARNING)

    def announce_end(self, origin: Origin, file: File) -> None:
        """Log, once, that requests no longer wait for the file."""
        outage = file.outage
        if not outage or outage.is_announced:
            return
        outage.is_announced = True
        cause = outage.failure.reason
        if file is origin.robots:
            result = _KEPT if file.content else "No request there is allowed until it answers"
            message = "robots.txt of %s is unreachable (%s). %s."
            self._log.warning(message, printable(origin.name), cause, result)
        elif not file.content:
            self._stats.inc_value("robotstxt/tdmrep_failed")
            forbids = self._config.forbids_unreadable
            result = "ROBOTS_UNREADABLE drops its items" if forbids else "reserves nothing"
            message = "tdmrep.json of %s could not be fetched (%s), and so %s until it can be"
            self._announce(message, origin.name, cause, result)
