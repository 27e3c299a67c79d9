"""Which unreachable sites a JOBDIR keeps requests for.

To keep them, the crawl must close without finishing. The job's duplicate filter then stays, so its
next run gets nothing from the healthy sites. That is worth it only for many requests, and not for
ever.
"""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from scrapy import Request, signals

from ..base import metakeys
from ..context import Context
from ..origins.origin import Origin

FORMAT = 1
MANY = 1000  # requests; so many are worth a resume, however much else the run has done
LONGEST_OUTAGE = 12 * 3600.0  # so that the next night's run gives up what is still down


class JobOutages:
    """Weighs the waiting requests against the run's pages, and remembers outages between runs."""

    def __init__(self, context: Context, folder: str) -> None:
        self._clock = context.clock
        self._log = context.log
        self._path = Path(folder, "robots-outages.json")
        self._stored = self._read()
        self._pages = 0
        context.crawler.signals.connect(self._count_page, signals.response_received)

    def not_worth_keeping(self, unreachable: set[Origin]) -> set[Origin]:
        """Those of the sites whose requests should go to their errbacks now."""
        long_ago = time.time() - LONGEST_OUTAGE
        lost = {each for each in unreachable if (self._down_since(each) or long_ago) <= long_ago}
        waiting = sum(origin.waiting for origin in unreachable - lost)
        own_pages = sum(pace.backoff.pages for pace in {origin.pace for origin in unreachable})
        return lost if waiting > min(self._pages - own_pages, MANY) else unreachable

    def save(self, origins: Iterable[Origin]) -> None:
        """Store since when each site has been down whose requests still wait."""
        # Not `origin.waiting`: the scheduler has closed, and may have emptied the backlogs.
        waiting = [origin for origin in origins if origin.backlogs or origin.queued]
        since = {origin.name: self._down_since(origin) for origin in waiting}
        down = {name: moment for name, moment in since.items() if moment}
        try:
            if down or self._path.exists():
                self._path.write_text(json.dumps({"version": FORMAT, "down_since": down}))
        except OSError as error:
            self._log.warning("%s could not be written (%s).", self._path, error)

    def _read(self) -> dict[str, float]:
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["version"] != FORMAT:
                raise ValueError(f"version {saved['version']!r}")
            return {name: float(moment) for name, moment in saved["down_since"].items()}
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._log.warning(
                "%s could not be read (%s). Outages count from now.", self._path, error
            )
        return {}

    def _down_since(self, origin: Origin) -> float | None:
        """Since when the site has been down, in seconds since the epoch. None if it is up."""
        has_come_back = origin.pace.backoff.pages or (
            origin.robots.content and not origin.pace.is_slowed
        )
        if origin.name in self._stored and not has_come_back:
            return self._stored[origin.name]
        if origin.only_refuses:
            return time.time() - origin.pace.backoff.refused_for
        if origin.cause_of_outage and origin.robots.outage:
            return time.time() - (self._clock.now() - origin.robots.outage.since)
        return None

    def _count_page(self, request: Request) -> None:
        if metakeys.FETCH_ID not in request.meta:
            self._pages += 1
