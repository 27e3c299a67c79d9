"""One WARNING if a site's Crawl-delay will not let its requests go before CLOSESPIDER_TIMEOUT."""

from ..context import UPKEEP_INTERVAL, Context
from ..origins.cache import Origins
from ..origins.origin import Origin
from ..pacing.pace import Pace
from ..rules.text import first_few
from .delayed import DelayedSite
from .waiting import duration

_LOOKS = 1000  # at most, in a crawl: each goes through all origins

_TOO_SHORT = (
    "CLOSESPIDER_TIMEOUT leaves %s, which is too short for the requests that wait at their "
    "Crawl-delay: %s. Raise it, or let the next run go on from a JOBDIR."
)


class TimeLimit:
    """Compares the backlogs with the time that is left, until it has warned."""

    def __init__(self, context: Context, origins: Origins) -> None:
        self._clock = context.clock
        self._log = context.log
        self._limit = context.config.time_limit
        self._origins = origins
        self._closes_at = 0.0
        self._has_warned = False
        context.on_open(self._start)

    def _start(self) -> None:
        self._closes_at = self._clock.now() + self._limit
        self._clock.every(max(self._limit / _LOOKS, UPKEEP_INTERVAL), self._compare)

    def _compare(self) -> None:
        if self._has_warned:
            return
        left = max(self._closes_at - self._clock.now(), 0)
        late = [site for site in self._delayed_sites() if site.seconds > left]
        if late:
            self._has_warned = True
            late.sort(key=lambda site: site.seconds, reverse=True)
            self._log.warning(_TOO_SHORT, duration(left), first_few(list(map(str, late))))

    def _delayed_sites(self) -> list[DelayedSite]:
        sites: dict[Pace, DelayedSite] = {}
        for origin in self._origins:
            if origin.delay and (origin.backlogs or origin.held):
                site = sites.setdefault(origin.pace, DelayedSite(origin.name))
                site.add(origin, _waiting_for_turns(origin))
        return list(sites.values())


def _waiting_for_turns(origin: Origin) -> int:
    """Its waiting requests, less those in the user's queue, which may be forbidden or cached."""
    return origin.waiting - origin.queued
