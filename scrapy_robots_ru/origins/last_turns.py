"""When an origin last saw a request of this process, whichever spider sent it."""

import json
import logging
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger(__name__)

FORMAT = 1
MARGIN = 0.02  # of the delay, against jitter
WARM_UP = 3  # samples; the first ones include connecting and TLS
_REMEMBERED = 10.0  # seconds after a turn is free: the next link may be on its way


class Delay(NamedTuple):
    seconds: float
    group: str  # of robots.txt, in lower case; robots in one group share their turns


class Pace:
    """A server sees a request between its departure and the first byte of its answer.

    So the delay counts from that byte, less the shortest time that one has ever taken.
    """

    __slots__ = ("_samples", "_shortest", "delay", "is_taken", "last_seen", "transfers")

    def __init__(self) -> None:
        self.delay = 0.0  # the latest; it only tells how long this is worth keeping
        self.last_seen = -math.inf
        self.is_taken = False
        self.transfers = 0
        self._shortest = math.inf
        self._samples = 0

    def seen(self, now: float, departed: float | None = None) -> None:
        """With `departed`, the first byte of the answer has just come."""
        if departed is not None:
            self._shortest = min(self._shortest, now - departed)
            self._samples += self.transfers <= 1  # beside another, it may have had to connect
            if self._samples >= WARM_UP:
                now -= max(self._shortest - MARGIN * self.delay, 0)
        self.last_seen = max(self.last_seen, now)


class Paces:
    def __init__(self) -> None:
        self._paces: dict[tuple[str, str], Pace] = {}
        self._sweep_at = 100

    def of(self, origin: str, delay: Delay) -> Pace:
        if not (pace := self._paces.get((origin, delay.group))):
            if len(self._paces) >= self._sweep_at:
                self._paces = dict(self._recent())
                self._sweep_at = 2 * len(self._paces) + 100
            pace = self._paces[origin, delay.group] = Pace()
        pace.delay = delay.seconds
        return pace

    def _recent(self) -> Iterable[tuple[tuple[str, str], Pace]]:
        long_ago = time.monotonic() - _REMEMBERED
        for key, pace in self._paces.items():
            if pace.is_taken or pace.transfers or pace.last_seen + pace.delay > long_ago:
                yield key, pace

    def recent_turns(self) -> list[tuple[str, str, float, float]]:
        """Origin, group, delay and Unix time."""
        offset = time.time() - time.monotonic()
        return [
            (*key, pace.delay, pace.last_seen + offset)
            for key, pace in self._recent()
            if pace.last_seen > -math.inf
        ]


PACES = Paces()


def save_turns(path: Path, pauses: dict[str, float]) -> None:
    """`pauses` has the seconds that are left."""
    ends = {origin: time.time() + left for origin, left in pauses.items()}
    try:
        path.write_text(
            json.dumps({"version": FORMAT, "turns": PACES.recent_turns(), "pauses": ends})
        )
    except OSError as error:
        logger.warning("%s could not be written (%s). A resume may come too soon.", path, error)


def restore_turns(path: Path) -> dict[str, float]:
    """Take up what `save_turns` left, and return the pauses."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] != FORMAT:
            raise ValueError(f"version {saved['version']!r}")
        for origin, group, seconds, seen_at in saved["turns"]:
            age = max(time.time() - seen_at, 0)
            PACES.of(origin, Delay(float(seconds), group)).seen(time.monotonic() - age)
        return {origin: end - time.time() for origin, end in saved["pauses"].items()}
    except FileNotFoundError:
        pass
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.warning("%s could not be read (%s). The first pages go at once.", path, error)
    return {}
