"""Why a crawl is slow, and what still waited when it closed."""

from datetime import timedelta

from ..base.events import Waiting, WaitingOrigin
from ..context import Context, Part
from ..origins.rate import rate_of
from ..rules.text import first_few, printable


class WaitingReporter(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.summary: list[str] = []
        self._events.on(Waiting, self._waiting)

    def _waiting(self, event: Waiting) -> None:
        if not (total := sum(each.requests for each in event.origins)):
            return
        if event.is_last:
            self._stats.set_value("robotstxt/left_waiting", total)
            largest = sorted(event.origins, key=lambda each: -each.requests)
            self.summary = [f"Left waiting: {total} requests for {_sites(largest)}"]
            return
        sites = _sites(sorted(event.origins, key=lambda each: (-_seconds(each), -each.requests)))
        if event.is_at_max_held:
            sites += "; ROBOTS_MAX_HELD is reached, which slows other sites too"
        self._log.info("Robots rules: %d requests held for %s", total, sites)


def _sites(origins: list[WaitingOrigin]) -> str:
    return first_few([f"{printable(it.origin)} ({it.requests}, {_outlook(it)})" for it in origins])


def _seconds(waiting: WaitingOrigin) -> float:
    return waiting.requests * max(waiting.delay, waiting.gap) + waiting.pause


def _outlook(waiting: WaitingOrigin) -> str:
    if waiting.cause:
        return f"unreachable: {waiting.cause}"
    parts = [f"paused for {_duration(waiting.pause)}"] if waiting.pause else []
    if waiting.gap > waiting.delay:
        parts.append(f"slowed to {rate_of(waiting.gap)}")
    elif waiting.delay:
        parts.append(f"about {_duration(_seconds(waiting))} at its Crawl-delay")
    return ", ".join(parts) or f"waiting for {waiting.file or 'an answer after a pause'}"


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
