"""Origins that have asked us to slow down, with a 429 or with a 503 and Retry-After."""

import math
from dataclasses import dataclass

from scrapy.http import Response

from ..base.clock import Clock, Timer
from ..base.config import Config
from ..base.events import Events, OriginChanged, Paused
from ..fetching.fetch import retry_after
from .outage import LONGEST_WAIT
from .outcome import Failed

UNREACHABLE_AFTER = 1800.0
FORGET_AFTER = 600.0


@dataclass(slots=True)
class _Pause:
    """It lasts until the first success. After `until`, one request at a time tries for that."""

    since: float
    forgetting: Timer
    until: float = -math.inf
    refused_for: float = 0
    status: int = 429
    next_length: float = 1


class Pauses:
    def __init__(self, config: Config, clock: Clock, events: Events) -> None:
        self._clock = clock
        self._events = events
        self._sites = config.sites
        self._cap = config.max_crawl_delay if config.backoff and not config.dry_run else 0
        wait = config.unreachable_wait
        self._wait_in_backlog = max(LONGEST_WAIT if wait is None else wait, UNREACHABLE_AFTER)
        self._pauses: dict[str, _Pause] = {}

    def __contains__(self, origin: str) -> bool:
        return origin in self._pauses

    def time_left(self, origin: str) -> float:
        pause = self._pauses.get(origin)
        return max(pause.until - self._clock.now(), 0) if pause else 0

    def all_time_left(self) -> dict[str, float]:
        return {origin: left for origin in self._pauses if (left := self.time_left(origin))}

    def failure(self, origin: str, in_backlog: bool = False) -> Failed | None:
        """Set if the origin has refused for too long. Between pauses, a request may still try."""
        pause = self._pauses.get(origin)
        wait = self._wait_in_backlog if in_backlog else UNREACHABLE_AFTER
        if not pause or pause.refused_for < wait or not self.time_left(origin):
            return None
        minutes = pause.refused_for // 60
        return Failed(f"HTTP {pause.status} to every page for {minutes:.0f} minutes", True)

    def hear(self, origin: str, response: Response, departed: float) -> None:
        status = response.status
        if not self._cap or (status not in (429, 503) and origin not in self._pauses):
            return
        if not self._sites.of(origin).robotstxt:
            return
        pause = self._pauses.get(origin)
        # Nothing departs during a pause, so this one set out before it.
        is_same_burst = pause is not None and departed < pause.until
        asked = retry_after(response) if status in (429, 503) else 0
        if status != 429 and not asked:
            if pause and status < 500 and not is_same_burst:
                self._forget(origin)
        elif asked or not is_same_burst:
            pause = self._pause(origin)
            seconds = min(asked or pause.next_length, self._cap)
            if not asked:
                pause.next_length = 2 * seconds
            pause.status, pause.refused_for = status, self._clock.now() - pause.since
            if self.extend(origin, seconds):
                self._events.publish(Paused(origin, seconds, status, not is_same_burst))

    def extend(self, origin: str, seconds: float) -> bool:
        """Also for a pause that another worker, or the job's last run, was asked for."""
        seconds = min(seconds, self._cap)
        if seconds <= self.time_left(origin) or not self._sites.of(origin).robotstxt:
            return False
        pause = self._pause(origin)
        pause.until = self._clock.now() + seconds
        pause.forgetting.set(seconds + FORGET_AFTER)
        self._events.publish(OriginChanged(origin))
        return True

    def _pause(self, origin: str) -> _Pause:
        if origin not in self._pauses:
            forgetting = Timer(self._clock, lambda: self._forget(origin))
            self._pauses[origin] = _Pause(self._clock.now(), forgetting)
        return self._pauses[origin]

    def _forget(self, origin: str) -> None:
        self._pauses.pop(origin).forgetting.cancel()
        self._events.publish(OriginChanged(origin))
