"""Gets robots.txt and tdmrep.json: one attempt at a time for each, and those who wait for it."""

import math
import time
from collections.abc import Iterator
from itertools import islice

from scrapy import Request
from twisted.internet.defer import Deferred

from ..base.clock import Timer, wake
from ..context import Context, Part
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.cache import Origins
from ..origins.origin import SLOW_AFTER, File, Origin, Rules, Waiter
from ..origins.outcome import Attempt, Failed, Fetched, FileSource
from ..rules import tdmrep
from ..rules.origin import address_of
from .outages import Outages

FIRST_TIMEOUT = 30.0  # a later attempt may take as long as a page
SHORTEST_TIMEOUT = 1.0
FORGET_FAILURE_AFTER = 600.0
WOKEN_AT_A_TIME = 16
_LATE = 1.001  # a timer may ring a little early


class Loader(Part):
    def __init__(self, context: Context, origins: Origins, source: FileSource) -> None:
        super().__init__(context)
        self._source = source
        self._origins = origins
        self.outages = Outages(context)

    async def rules(self, origin: Origin, page: Request, can_return: bool = False) -> Rules | None:
        """The rules or why there are none, after any wait. None sends `page` to the scheduler."""
        file = origin.robots
        if not await self.load(origin, file, page, can_return):
            return None
        if not file.content and file.outage:
            file.outage.lost += 1
        return origin.last_known

    async def load(self, origin: Origin, file: File, page: Request, can_return: bool) -> bool:
        """Wait for the file. False if `page`, which `can_return`, is to wait in the scheduler."""
        can_return &= not file.content  # rules that expire at once must not send it round for ever
        self.start_if_due(origin, file, page)
        if file.outage:
            file.outage.note_page(page)
            self.outages.weigh(origin, file)
        if self._keeps_waiting(origin, file, can_return):
            file.waiters.append(waiter := Waiter(page, can_return, Deferred()))
            self._set_timer(origin, file)
            await self._clock.wait(waiter.woken)
        if file.content:
            return True
        if can_return and (file.is_down or not file.outage):
            return False
        self.outages.announce_end(origin, file)
        return True

    def start_if_due(
        self, origin: Origin, file: File, page: Request, timeout: float = math.inf
    ) -> None:
        now = self._clock.now()
        if file.loading_since is not None or now < file.due:
            return
        if now > file.due + FORGET_FAILURE_AFTER and origin.robots is file:
            file.outage = None
        file.loading_since, outage = now, file.outage
        timeout = min(timeout, page.meta.get("download_timeout") or self._config.download_timeout)
        # After a hang that had all the time, a short attempt finds the site's return sooner.
        if outage.lasted >= timeout if outage else self._config.unreachable_wait != 0:
            timeout = min(timeout, FIRST_TIMEOUT)
        if self._config.unreachable_wait and not (outage and outage.is_over):
            left = self.outages.end_of_wait(origin, file) - now
            timeout = min(max(left, SHORTEST_TIMEOUT), timeout)
        is_robots_txt = file is origin.robots
        url = address_of(origin.name) + ("/robots.txt" if is_robots_txt else tdmrep.PATH)
        attempt = Attempt(origin.name, url, page, timeout, not outage, is_robots_txt)
        attempt.is_counted = not outage and not file.content
        self._clock.spawn(self._attempt(origin, file, attempt))

    async def end_of_attempt(self, origin: Origin, page: Request, seconds: float) -> None:
        """Wait for the running attempt at robots.txt, until it has lasted `seconds`."""
        file, now = origin.robots, self._clock.now
        while file.loading_since is not None and (lasted := file.loading_for(now())) < seconds:
            file.waiters.append(waiter := Waiter(page, True, Deferred()))
            await self._clock.sleep(seconds * _LATE - lasted, or_until=waiter.woken)

    def keep_trying(self, origin: Origin) -> None:
        """Go on with the attempts at a file that is down, for a backlog that waits for it."""
        for file in origin.files:
            if file.is_down and not file.timer:
                self._set_timer(origin, file)

    def try_soon(self, origin: Origin) -> None:
        if outage := origin.robots.outage:
            origin.robots.due = min(origin.robots.due, max(outage.not_before, self._clock.now()))
            self._set_timer(origin, origin.robots)

    def note_answer(self, age: float = 0) -> None:
        """Note that a site has answered, `age` seconds ago: our own network works."""
        for origin in self.outages.note_answer(age):
            self.try_soon(origin)

    async def _attempt(self, origin: Origin, file: File, attempt: Attempt) -> None:
        try:
            outcome = await self._source.fetch(attempt)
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
                self.outages.note_failure(origin, file, outcome, attempt.page)
        except CrawlClosing:
            self._clock.stop()  # the waiters are kept for resume: they have not failed
            raise
        except Exception as error:
            failure = Failed(f"internal error: {type(error).__name__}", False, error)
            self.outages.note_failure(origin, file, failure, attempt.page)
            raise
        finally:
            file.loading_since = None
            self._review(origin, file)

    def _keeps_waiting(self, origin: Origin, file: File, can_return: bool) -> bool:
        outage, now, started = file.outage, self._clock.now(), file.loading_since
        is_quick = started is not None and now - started < SLOW_AFTER
        if can_return:
            return is_quick and not file.is_down
        if not outage:
            return started is not None
        end = self.outages.end_of_wait(origin, file)
        # The attempt that falls on the end of the wait still counts.
        is_in_time = now < end if started is None else started < end + SLOW_AFTER
        return is_quick or (file.is_down and is_in_time)

    def _on_timer(self, origin: Origin, file: File) -> None:
        if file.outage and file.is_down and file.loading_since is None:
            if self._clock.now() < file.due:
                self.outages.weigh(origin, file)
            else:
                self.start_if_due(origin, file, file.outage.next_page())
        self._review(origin, file)

    def _review(self, origin: Origin, file: File) -> None:
        """Wake those whose wait is over."""
        if self._clock.stopped:
            return
        if file.outage and file.outage.is_over and file is not origin.robots:
            self.outages.announce_end(origin, file)
        stays = {kind: self._keeps_waiting(origin, file, kind) for kind in (False, True)}
        leaving = [each for each in file.waiters if not stays[each.can_return]]
        file.waiters = [each for each in file.waiters if stays[each.can_return]]
        self._set_timer(origin, file)
        origin.review_backlogs()
        if origin.is_paced:
            leaving.sort(key=lambda each: -each.page.priority)
        self._wake_in_turn(iter(leaving))

    def _set_timer(self, origin: Origin, file: File) -> None:
        """Set it for the next moment at which something changes for those who wait."""
        now, moments = self._clock.now(), []
        if file.loading_since is not None:
            if file.waiters and file.loading_for(now) < SLOW_AFTER:
                moments = [file.loading_since + SLOW_AFTER * _LATE]
        elif file.outage and file.is_down and (file.waiters or origin.backlogs):
            ends = (self.outages.end_of_wait(origin, file, kind) for kind in (False, True))
            moments = [file.due, *(end for end in ends if end > now)]
        if file.timer:
            file.timer.cancel()
        file.timer = Timer(self._clock, lambda: self._on_timer(origin, file)) if moments else None
        if file.timer:
            file.timer.set(min(moments) - now)

    def _wake_in_turn(self, waiters: Iterator[Waiter]) -> None:
        """Wake a few at a time: with Scrapy's tasks for each errback, 5,000 would take 660 MB."""
        batch = list(islice(waiters, WOKEN_AT_A_TIME))
        for waiter in batch:
            wake(waiter.woken)
        if len(batch) == WOKEN_AT_A_TIME:
            Timer(self._clock, lambda: self._wake_in_turn(waiters)).set(0)
