"""Gets robots.txt and tdmrep.json: one attempt at a time for each, and those who wait for it."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Clock, Timer, wake
from ..base.config import Config
from ..base.events import Events, GaveUp, OutageBegan, RulesLoaded, TdmRepFailed, TdmRepLoaded
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.cache import Origins
from ..origins.origin import SLOW_AFTER, CachedRobotsTxt, Origin, SiteFile, Waiter
from ..origins.outage import FEW, LONGEST_BACKOFF, LONGEST_WAIT, USUAL_WAIT, Outage, Phase
from ..origins.outcome import MAX_BACKOFF, Attempt, Failed, Fetched, FileSource
from ..rules import tdmrep
from ..rules.origin import address_of

ATTEMPT_TIMEOUT = 30.0
SHORTEST_TIMEOUT = 1.0
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16
NETWORK_PROBES = 5  # origins that go on trying while nothing answers
_LATE = 1.001  # a timer may ring a little early

File = SiteFile[Any]


class Loader:
    def __init__(
        self, config: Config, clock: Clock, origins: Origins, source: FileSource, events: Events
    ) -> None:
        self._config = config
        self._clock = clock
        self._origins = origins
        self._source = source
        self._events = events
        self._last_answer = -math.inf  # from any origin
        # Those that have failed since then, and whether each goes on trying for all.
        self._unanswered: dict[Origin, bool] = {}
        self.many_wait: Callable[[], bool] = lambda: False  # more than FEW, in the whole crawl

    async def rules(
        self,
        origin: Origin,
        page: Request,
        can_return: bool = False,
        timeout: float = ATTEMPT_TIMEOUT,
    ) -> CachedRobotsTxt | Failed | None:
        """After waiting, if that makes sense. None sends a request that `can_return` back."""
        file = origin.robots
        if not await self.load(origin, file, page, can_return, timeout):
            return None
        if not file.content and file.outage:
            file.outage.lost += 1
        return origin.last_known

    async def load(
        self,
        origin: Origin,
        file: File,
        page: Request,
        can_return: bool = False,
        timeout: float = ATTEMPT_TIMEOUT,
    ) -> bool:
        """False if `page` should wait on in the scheduler."""
        can_return &= not file.content  # rules that expire at once must not send it round for ever
        self.start_if_due(origin, file, page, timeout)
        if file.outage:
            file.outage.note_page(page)
            self._weigh(origin, file)
        if self._keeps_waiting(origin, file, can_return):
            file.waiters.append(waiter := Waiter(page, can_return, Deferred()))
            self._set_timer(origin, file)
            await self._clock.wait(waiter.woken)
        if file.content:
            return True
        if can_return and (file.is_down or not file.outage):
            return False
        self._announce_end(origin, file)
        return True

    def start_if_due(
        self, origin: Origin, file: File, page: Request, timeout: float = ATTEMPT_TIMEOUT
    ) -> None:
        now = self._clock.now()
        if file.loading_since is not None or now < file.due:
            return
        if now > file.due + FORGET_FAILURE_AFTER and origin.robots is file:
            file.outage = None
        file.loading_since, outage = now, file.outage
        if self._config.unreachable_wait and not (outage and outage.is_over):
            left = (outage.since if outage else now) + self._patience(origin, file, False) - now
            timeout = min(max(left, SHORTEST_TIMEOUT), timeout)
        is_robots_txt = file is origin.robots
        url = address_of(origin.name) + ("/robots.txt" if is_robots_txt else tdmrep.PATH)
        attempt = Attempt(origin.name, url, page, timeout, not outage, is_robots_txt)
        attempt.is_counted = not outage and not file.content
        self._clock.spawn(self._attempt(origin, file, attempt))

    async def end_of_attempt(self, origin: Origin, page: Request) -> None:
        """Wait for the running attempt at robots.txt, and for no further one."""
        while origin.robots.loading_since is not None:
            origin.robots.waiters.append(waiter := Waiter(page, True, Deferred()))
            await self._clock.wait(waiter.woken)

    def keep_trying(self, origin: Origin) -> None:
        """A backlog waits for the origin's outage to end."""
        for file in origin.files:
            if file.is_down and not file.timer:
                self._set_timer(origin, file)

    def try_soon(self, origin: Origin) -> None:
        if outage := origin.robots.outage:
            origin.robots.due = min(origin.robots.due, max(outage.not_before, self._clock.now()))
            self._set_timer(origin, origin.robots)

    def note_answer(self, age: float = 0) -> None:
        """Our own network works."""
        self._last_answer = max(self._last_answer, self._clock.now() - age)
        if self._unanswered and age < 1:
            unanswered, self._unanswered = self._unanswered, {}
            for origin, has_gone_on in unanswered.items():
                if not has_gone_on:
                    self.try_soon(origin)

    async def _attempt(self, origin: Origin, file: File, attempt: Attempt) -> None:
        try:
            outcome = await self._source.fetch(attempt)
            if isinstance(outcome, Fetched) and attempt.is_robots_txt:
                await self._keep_rules(origin, outcome, attempt.page)
            elif isinstance(outcome, Fetched):
                self._keep_tdmrep(origin, file, outcome.body if outcome.status < 300 else None)
            elif isinstance(outcome.cause, RobotsForbidden) and not attempt.is_robots_txt:
                self._keep_tdmrep(origin, file, None)
            else:
                self._note_failure(origin, file, outcome, attempt.page)
        except CrawlClosing:
            self._clock.stop()  # the waiters are kept for resume: they have not failed
            raise
        except Exception as error:
            failure = Failed(f"internal error: {type(error).__name__}", False, error)
            self._note_failure(origin, file, failure, attempt.page)
            raise
        finally:
            file.loading_since = None
            self._review(origin, file)

    async def _keep_rules(self, origin: Origin, fetched: Fetched, page: Request) -> None:
        robots, old = self._config.parse(fetched.body), origin.robots.content
        rules, previous = CachedRobotsTxt.of(fetched, robots), old.robots if old else None
        await self._events.publish_and_wait(
            RulesLoaded(origin.name, robots, previous, fetched.body, page, rules.unreadable)
        )
        ttl, age = self._config.cache_ttl, max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        lifetime = ttl - age if age < ttl else min(ttl, MAX_BACKOFF)
        origin.set_rules(rules, self._clock.now() + lifetime)
        origin.robots.outage = None
        self._origins.count_bytes(old, rules)
        self.note_answer(age)

    def _keep_tdmrep(self, origin: Origin, file: File, body: bytes | None) -> None:
        file.content, file.outage, file.due = tdmrep.TdmRep(body), None, math.inf
        self._origins.count_bytes(None, file.content)
        if body is not None:
            self._events.publish(TdmRepLoaded(body))

    def _note_failure(self, origin: Origin, file: File, failure: Failed, page: Request) -> None:
        now, started = self._clock.now(), file.loading_since
        assert started is not None
        outage = file.outage = file.outage or Outage(failure, started, now)
        outage.add(failure, started, now)
        for each in (page, *(waiter.page for waiter in file.waiters)):
            outage.note_page(each)
        if failure.status:
            self.note_answer()
        if file.content:
            outage.phase = Phase.GIVEN_UP
            self._announce_end(origin, file)
        self._weigh(origin, file)
        # The second attempt leaves a spider time to yield the rest of its requests.
        is_dead = outage.phase is Phase.DOUBT and outage.attempts > 1
        if is_dead and (outage.network_works(self._last_answer) or not self.many_wait()):
            outage.phase = Phase.DEAD
        if file is origin.robots:
            is_urgent = bool(failure.status) or outage.is_over or self._tries_for_all(origin)
        else:  # each attempt at tdmrep.json takes a turn from a page
            is_urgent = now < outage.since + LONGEST_BACKOFF
        file.due = outage.next_attempt(now, self._patience(origin, file, False), is_urgent)

    def _tries_for_all(self, origin: Origin) -> bool:
        """While the fault looks like our own network, all but a few origins wait for an answer."""
        if origin not in self._unanswered:
            is_one_of_few = len(self._unanswered) < NETWORK_PROBES
            self._unanswered[origin] = is_one_of_few or not self.many_wait()
        return self._unanswered[origin]

    def _patience(self, origin: Origin, file: File, in_backlog: bool) -> float:
        """How long an outage is waited out."""
        if (wait := self._config.unreachable_wait) is not None:
            return wait if file is origin.robots else min(wait, USUAL_WAIT)
        if in_backlog and file is origin.robots:
            return LONGEST_WAIT
        return file.outage.usual_wait if file.outage else USUAL_WAIT

    def _weigh(self, origin: Origin, file: File) -> None:
        """An outage stays one: a server that restarts refuses connections for a moment."""
        outage = file.outage
        assert outage
        if self._clock.now() >= outage.since + self._patience(origin, file, True):
            outage.phase = Phase.GIVEN_UP
        elif outage.phase in (Phase.DOUBT, Phase.DEAD) and (
            outage.failure.is_transient or outage.lost + origin.waiting > FEW
        ):
            outage.phase = Phase.WAITED_OUT
            if file is origin.robots:
                self._events.publish(OutageBegan(origin.name, outage.failure.reason))

    def _announce_end(self, origin: Origin, file: File) -> None:
        if (outage := file.outage) and not outage.is_announced:
            outage.is_announced, cause = True, outage.failure.reason
            if file is origin.robots:
                self._events.publish(GaveUp(origin.name, cause, bool(file.content)))
            else:
                self._events.publish(TdmRepFailed(origin.name, cause))

    def _keeps_waiting(self, origin: Origin, file: File, can_return: bool) -> bool:
        outage, now, started = file.outage, self._clock.now(), file.loading_since
        is_quick = started is not None and now - started < SLOW_AFTER
        if can_return:
            return is_quick and not file.is_down
        if not outage:
            return started is not None
        end = outage.since + self._patience(origin, file, False)
        # The attempt that falls on the end of the wait still counts.
        is_in_time = now < end if started is None else started < end + SLOW_AFTER
        return is_quick or (file.is_down and is_in_time)

    def _on_timer(self, origin: Origin, file: File) -> None:
        if file.outage and file.is_down and file.loading_since is None:
            if self._clock.now() < file.due:
                self._weigh(origin, file)
            else:
                self.start_if_due(origin, file, file.outage.next_page())
        self._review(origin, file)

    def _review(self, origin: Origin, file: File) -> None:
        """Wake those whose wait is over."""
        if self._clock.stopped:
            return
        if file.outage and file.outage.is_over and file is not origin.robots:
            self._announce_end(origin, file)
        stays = {kind: self._keeps_waiting(origin, file, kind) for kind in (False, True)}
        leaving = [each for each in file.waiters if not stays[each.can_return]]
        file.waiters = [each for each in file.waiters if stays[each.can_return]]
        self._set_timer(origin, file)
        origin.review_backlogs()
        if origin.is_paced:
            leaving.sort(key=lambda each: -each.page.priority)
        self._wake_in_turn(iter(leaving))

    def _set_timer(self, origin: Origin, file: File) -> None:
        """For the next moment at which something changes for those who wait."""
        now, moments = self._clock.now(), []
        if file.loading_since is not None:
            if file.waiters and file.loading_for(now) < SLOW_AFTER:
                moments = [file.loading_since + SLOW_AFTER * _LATE]
        elif file.outage and file.is_down and (file.waiters or origin.backlogs):
            ends = (file.outage.since + self._patience(origin, file, it) for it in (False, True))
            moments = [file.due, *(end for end in ends if end > now)]
        if file.timer:
            file.timer.cancel()
        file.timer = Timer(self._clock, lambda: self._on_timer(origin, file)) if moments else None
        if file.timer:
            file.timer.set(min(moments) - now)

    def _wake_in_turn(self, waiters: Iterator[Waiter]) -> None:
        """Scrapy starts a hundred tasks for each errback: 5,000 at once would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for waiter in batch:
            wake(waiter.woken)
        if len(batch) == WOKEN_AT_A_TIME:
            Timer(self._clock, lambda: self._wake_in_turn(waiters)).set(0)
