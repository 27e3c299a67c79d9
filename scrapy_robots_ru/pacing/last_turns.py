"""When a site last saw a request of this process, whichever spider sent it."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger(__name__)

FORMAT = 1
MARGIN = 0.02  # of the delay, against jitter
WARM_UP = 3  # samples; the first ones include connecting and TLS
_REMEMBERED = 10.0  # seconds after a turn is free: the next link may be on its way


@dataclass(slots=True)
class LastTurn:
    """When a site last saw a request of one robots.txt group.

    A server sees a request between its departure and the first byte of its answer. So the delay
    counts from that byte, less the shortest time that one has ever taken.
    """

    delay: float = 0  # the latest; it only tells how long this is worth keeping
    seen_at: float = -math.inf
    is_taken: bool = False
    transfers: int = 0
    _shortest: float = math.inf
    _samples: int = 0

    def seen(self, now: float, departed: float | None = None) -> None:
        """Note that the site has seen a request. With `departed`, the first byte has just come."""
        if departed is not None:
            self._shortest = min(self._shortest, now - departed)
            if self.transfers <= 1:  # beside another, it may have had to connect
                self._samples += 1
            if self._samples >= WARM_UP:
                now -= max(self._shortest - MARGIN * self.delay, 0)
        self.seen_at = max(self.seen_at, now)


class TurnKey(NamedTuple):
    site: str
    group: str


class LastTurns:
    """The last turns of the whole process. Those that no longer matter are forgotten."""

    def __init__(self) -> None:
        self._turns: dict[TurnKey, LastTurn] = {}
        self._sweep_at = 100

    def of(self, site: str, group: str, delay: float) -> LastTurn:
        key = TurnKey(site, group)
        if key not in self._turns:
            if len(self._turns) >= self._sweep_at:
                self._turns = self.recent()
                self._sweep_at = 2 * len(self._turns) + 100
            self._turns[key] = LastTurn()
        turn = self._turns[key]
        turn.delay = delay
        return turn

    def recent(self) -> dict[TurnKey, LastTurn]:
        """Those that are in use, or that could still hold a request back."""
        long_ago = time.monotonic() - _REMEMBERED
        return {
            key: turn
            for key, turn in self._turns.items()
            if turn.is_taken or turn.transfers or turn.seen_at + turn.delay > long_ago
        }


LAST_TURNS = LastTurns()


def save_turns(path: Path, pauses: dict[str, float]) -> None:
    """Store the recent turns for a resume, and the `pauses` with the seconds that are left."""
    offset = time.time() - time.monotonic()
    turns = [
        [key.site, key.group, turn.delay, turn.seen_at + offset]
        for key, turn in LAST_TURNS.recent().items()
        if turn.seen_at > -math.inf
    ]
    ends = {site: time.time() + left for site, left in pauses.items()}
    try:
        path.write_text(json.dumps({"version": FORMAT, "turns": turns, "pauses": ends}))
    except OSError as error:
        logger.warning("%s could not be written (%s). A resume may come too soon.", path, error)


def restore_turns(path: Path, site_of: Callable[[str], str]) -> dict[str, float]:
    """Take up what `save_turns` left, and return the pauses. 0.2.0 saved them by origin."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] != FORMAT:
            raise ValueError(f"version {saved['version']!r}")
        for name, group, seconds, seen_at in saved["turns"]:
            age = max(time.time() - seen_at, 0)
            LAST_TURNS.of(site_of(name), group, float(seconds)).seen(time.monotonic() - age)
        return {name: end - time.time() for name, end in saved["pauses"].items()}
    except FileNotFoundError:
        pass
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.warning("%s could not be read (%s). The first pages go at once.", path, error)
    return {}
