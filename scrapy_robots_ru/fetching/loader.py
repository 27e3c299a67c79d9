"""Gets robots.txt and tdmrep.json: one attempt at a time for each, and those who wait for it."""

import math
import time
from collections.abc import Iterator
from itertools import islice

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Timer, wake
from ..context import Context
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.cache import Origins
from ..origins.origin import SLOW_AFTER, CachedRobotsTxt, File, Origin, Rules, Waiter
from ..origins.outcome import Attempt, Failed, Fetched, FileSource, Outcome
from ..rules import tdmrep
from ..rules.origin import address_of
from .retry_policy import RetryPolicy

FIRST_TIMEOUT = 30.0  # a later attempt may take as long as a page
SHORTEST_TIMEOUT = 1.0
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16
_LATE = 1.001  # a timer may ring a little early


class Loader:
    """Starts the attempts at each file when they are due, and wakes the requests that wait."""

    def __init__(self, context: Context, origins: Origins, source: FileSource) -> None:
        self._clock = context.clock
        self._config = context.config
        self._source = source
        self._origins = origins
        self.retry_policy = RetryPolicy(context)

    async def rules(
        self, origin: Origin, page: Request, *, can_return: bool = False
    ) -> Rules | None:
        """The rules or why there are none, after any wait. None sends `page` to the scheduler."""
        file = origin.robots
        if not await self.load(origin, file, page, can_return=can_return):
            return None
        if not file.content and file.outage:
            file.outage.lost += 1
        return origin.last_known

    async def load(self, origin: Origin, file: File, page: Request, *, can_return: bool) -> bool:
        """Wait for the file. False if `page`, which `can_return`, is to wait in the scheduler."""
        if file.content:  # wait for a renewal here: new rules may expire before the page is back
            can_return = False
        self.start_if_due(origin, file, page)
        if file.outage:
            file.outage.note_page(page)
            self.retry_policy.weigh(origin, file)
        if self._keeps_waiting(origin, file, can_return=can_return):
            waiter = Waiter(page, can_return=can_return, woken=Deferred())
            file.waiters.append(waiter)
            self._set_timer(origin, file)
            await self._clock.wait(waiter.woken)
        if file.content:
            return True
        if can_return and (file.is_down or not file.outage):
            return False
        if not file.outage and self._clock.stopped:
            raise CrawlClosing  # without asyncio, a stop has ended the attempt at once
        self.retry_policy.announce_end(origin, file)
        return True

    def start_if_due(
        self, origin: Origin, file: File, page: Request, timeout: float = math.inf
    ) -> None:
        """Start an attempt with the proxy and the like of `page`, unless one runs or is not due."""
        now = self._clock.now()
        if file.loading_since is not None or now < file.due:
            return
        if now > file.due + FORGET_FAILURE_AFTER and origin.robots is file:
            file.outage = None
        file.loading_since = now
        is_robots_txt = file is origin.robots
        path = "/robots.txt" if is_robots_txt else tdmrep.PATH
        attempt = Attempt(
            origin=origin.name,
            url=address_of(origin.name) + path,
            page=page,
            timeout=self._timeout(origin, file, page, timeout),
            is_first=not file.outage,
            is_robots_txt=is_robots_txt,
            is_counted=not file.outage and not file.content,
        )
        self._clock.spawn(self._attempt(origin, file, attempt))

    def _timeout(self, origin: Origin, file: File, page: Request, longest: float) -> float:
        """How long an attempt that starts now may take."""
        timeout: float = page.meta.get("download_timeout") or self._config.download_timeout
        timeout = min(timeout, longest)
        outage = file.outage
        is_first_of_several = not outage and self._config.unreachable_wait != 0
        # If the last attempt hung for the whole timeout, a short one notices a recovery sooner.
        follows_a_hang = outage and outage.lasted >= timeout
        if is_first_of_several or follows_a_hang:
            timeout = min(timeout, FIRST_TIMEOUT)
        if self._config.unreachable_wait and not (outage and outage.is_over):
            left = self.retry_policy.end_of_wait(origin, file) - self._clock.now()
            timeout = min(max(left, SHORTEST_TIMEOUT), timeout)
        return timeout

    async def end_of_attempt(self, origin: Origin, page: Request, seconds: float) -> None:
        """Wait for the running attempt at robots.txt, until it has lasted `seconds`."""
        file = origin.robots
        while file.loading_since is not None:
            lasted = file.loading_for(self._clock.now())
            if lasted >= seconds:
                return
            waiter = Waiter(page, can_return=True, woken=Deferred())
            file.waiters.append(waiter)
            await self._clock.sleep(seconds * _LATE - lasted, or_until=waiter.woken)

    def keep_trying(self, origin: Origin) -> None:
        """Go on with the attempts at a file that is down, for a backlog that waits for it."""
        for file in origin.files:
            if file.is_down and not file.timer:
                self._set_timer(origin, file)

    def try_soon(self, origin: Origin) -> None:
        """Bring the next attempt at robots.txt forward, as far as Retry-After allows."""
        outage = origin.robots.outage
        if outage:
            origin.robots.due = min(origin.robots.due, max(outage.not_before, self._clock.now()))
            self._set_timer(origin, origin.robots)

    def note_answer(self, age: float = 0) -> None:
        """Note that a site has answered, `age` seconds ago: our own network works."""
        for origin in self.retry_policy.note_answer(age):
            self.try_soon(origin)

    async def _attempt(self, origin: Origin, file: File, attempt: Attempt) -> None:
        """Make the attempt, keep what it comes to, and wake those who waited for it."""
        try:
            outcome = await self._fetch(file, attempt)
            if isinstance(outcome, Fetched) and attempt.is_robots_txt:
                await self._origins.keep_rules(origin, outcome, attempt.page)
                self.note_answer(age=max(time.time() - outcome.time, 0))
            elif isinstance(outcome, Fetched):
                body = outcome.body if outcome.status < 300 else None
                self._origins.keep_tdmrep(origin, file, body)
            elif isinstance(outcome.cause, RobotsForbidden) and not attempt.is_robots_txt:
                self._origins.keep_tdmrep(origin, file, None)
            else:
                if outcome.status:
                    self.note_answer()
                self.retry_policy.note_failure(origin, file, outcome, attempt.page)
        except CrawlClosing:
            self._clock.stop()  # the waiters are kept for resume: they have not failed
            raise
        except Exception as error:
            reason = f"internal error: {type(error).__name__}"
            failure = Failed(reason, is_transient=False, cause=error)
            self.retry_policy.note_failure(origin, file, failure, attempt.page)
            raise
        finally:
            file.loading_since = None
            self._review(origin, file)

    async def _fetch(self, file: File, attempt: Attempt) -> Outcome:
        """Ask for the file. At a renewal, an unreadable answer counts as a failure: a firewall's
        page must not take the place of rules that we know."""
        outcome = await self._source.fetch(attempt)
        if isinstance(outcome, Failed):
            return outcome
        if outcome.renewal_error:
            self.retry_policy.announce_stored_copy(attempt.url, outcome.renewal_error)
        unreadable = _has_good_copy(file) and attempt.unreadable(outcome)
        if unreadable:
            return Failed(unreadable, is_transient=False, status=outcome.status)
        return outcome

    def _keeps_waiting(self, origin: Origin, file: File, *, can_return: bool) -> bool:
        """Whether a request waits for the file here. One that `can_return` does so briefly."""
        outage = file.outage
        now = self._clock.now()
        started = file.loading_since
        is_quick = started is not None and now - started < SLOW_AFTER
        if can_return:
            return is_quick and not file.is_down
        if not outage:
            return started is not None
        end = self.retry_policy.end_of_wait(origin, file)
        # The attempt that falls on the end of the wait still counts.
        is_in_time = now < end if started is None else started < end + SLOW_AFTER
        return is_quick or (file.is_down and is_in_time)

    def _on_timer(self, origin: Origin, file: File) -> None:
        if file.outage and file.is_down and file.loading_since is None:
            if self._clock.now() < file.due:
                self.retry_policy.weigh(origin, file)
            else:
                self.start_if_due(origin, file, file.outage.next_page())
        self._review(origin, file)

    def _review(self, origin: Origin, file: File) -> None:
        """Wake the requests whose wait for the file is over."""
        if self._clock.stopped:
            return
        if file.outage and file.outage.is_over and file is not origin.robots:
            self.retry_policy.announce_end(origin, file)
        stays = {
            can_return: self._keeps_waiting(origin, file, can_return=can_return)
            for can_return in (False, True)
        }
        leaving = [each for each in file.waiters if not stays[each.can_return]]
        file.waiters = [each for each in file.waiters if stays[each.can_return]]
        self._set_timer(origin, file)
        origin.review_backlogs()
        if origin.is_paced:
            leaving.sort(key=lambda each: -each.page.priority)
        self._wake_in_turn(iter(leaving))

    def _set_timer(self, origin: Origin, file: File) -> None:
        """Set the file's timer for the next moment at which anything changes for its requests."""
        now = self._clock.now()
        moments = []
        if file.loading_since is not None:
            if file.waiters and file.loading_for(now) < SLOW_AFTER:
                moments = [file.loading_since + SLOW_AFTER * _LATE]
        elif file.outage and file.is_down and (file.waiters or origin.backlogs):
            ends = [
                self.retry_policy.end_of_wait(origin, file),
                self.retry_policy.end_of_wait(origin, file, in_backlog=True),
            ]
            moments = [file.due, *(end for end in ends if end > now)]
        if file.timer:
            file.timer.cancel()
            file.timer = None
        if moments:
            file.timer = Timer(self._clock, lambda: self._on_timer(origin, file))
            file.timer.set(min(moments) - now)

    def _wake_in_turn(self, waiters: Iterator[Waiter]) -> None:
        """Wake a few at a time: with Scrapy's tasks for each errback, 5,000 would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for waiter in batch:
            wake(waiter.woken)
        if len(batch) == WOKEN_AT_A_TIME:
            Timer(self._clock, lambda: self._wake_in_turn(waiters)).set(0)


def _has_good_copy(file: File) -> bool:
    """Whether what we have of the file came from an answer that could be read."""
    if isinstance(file.content, CachedRobotsTxt):
        return not file.content.unreadable
    return isinstance(file.content, tdmrep.TdmRep) and file.content.is_well_formed
