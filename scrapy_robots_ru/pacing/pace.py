"""When an origin may next be asked for a page."""

import math

# Shares of the delay. Together they keep the mean gap within 5% of it.
MARGIN = 0.025
RESERVE = 0.15


class Pace:
    """The server sees a request at some moment between its departure and its answer.

    Counting the delay from the answer is exact, but adds the site's latency to every gap.
    So that time is granted from a reserve, which each turn refills by a margin.
    """

    __slots__ = ("_departed", "_granted", "_reserve", "delay")

    def __init__(self, delay: float) -> None:
        self.delay = delay
        self._departed = -math.inf
        self._reserve = RESERVE * delay
        self._granted = 0.0

    @property
    def next_turn(self) -> float:
        return self._departed + self._granted + self.delay

    def departed(self, now: float) -> None:
        refilled = self._reserve - self._granted + MARGIN * self.delay
        self._reserve = self._granted = min(refilled, RESERVE * self.delay)
        self._departed = now

    def answered(self, departed: float, now: float) -> None:
        if departed == self._departed:
            self._granted = min(self._granted, now - departed)
