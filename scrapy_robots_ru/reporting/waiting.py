"""Logs the sites for which requests wait: now and then during a crawl, and at its close."""

from datetime import timedelta

from ..context import Context
from ..origins.cache import Origins
from ..origins.origin import WAITING, Origin
from ..rules.text import first_few, printable


def log_waiting(context: Context, origins: Origins, *, is_at_max_held: bool) -> None:
    """Log the sites that requests wait for, the longest wait first."""
    waiting = _made_to_wait(origins)
    if not waiting:
        return
    waiting.sort(key=lambda origin: (_seconds_left(origin), origin.waiting), reverse=True)
    sites = _describe(waiting)
    if is_at_max_held:
        sites += "; ROBOTS_MAX_HELD is reached, which slows other sites too"
    context.log.info("Robots rules: %d requests held for %s", _total(waiting), sites)


def sum_up_waiting(context: Context, origins: Origins) -> None:
    """Put what still waits into the stats and the summary, the largest backlog first."""
    waiting = _made_to_wait(origins)
    if not waiting:
        return
    waiting.sort(key=lambda origin: origin.waiting, reverse=True)
    total = _total(waiting)
    context.stats.inc_value("robotstxt/left_waiting", total)
    context.add_to_summary(f"Left waiting: {total} requests for {_describe(waiting)}")


def duration(seconds: float) -> str:
    """Such as "1:05:00"."""
    return str(timedelta(seconds=round(seconds)))


def _made_to_wait(origins: Origins) -> list[Origin]:
    """The origins whose requests wait for us, and not just for room in the downloader."""
    return [origin for origin in origins if origin.waiting and _is_held_up(origin)]


def _is_held_up(origin: Origin) -> bool:
    lacks_rules = bool(origin.backlogs) and not origin.robots.content
    return origin.state in WAITING or lacks_rules


def _total(origins: list[Origin]) -> int:
    return sum(origin.waiting for origin in origins)


def _describe(origins: list[Origin]) -> str:
    return first_few(
        [f"{printable(origin.name)} ({origin.waiting}, {_outlook(origin)})" for origin in origins]
    )


def _learned_gap(origin: Origin) -> float:
    return origin.pace.backoff.gap if origin.backs_off else 0


def _pause_left(origin: Origin) -> float:
    return origin.pace.backoff.pause_left if origin.backs_off else 0


def _seconds_left(origin: Origin) -> float:
    return origin.waiting * max(origin.delay, _learned_gap(origin)) + _pause_left(origin)


def _outlook(origin: Origin) -> str:
    """What the origin's requests wait for, and how long if that is known."""
    if origin.cause_of_outage:
        return f"unreachable: {origin.cause_of_outage}"
    parts = []
    pause = _pause_left(origin)
    if pause:
        parts.append(f"paused for {duration(pause)}")
    gap = _learned_gap(origin)
    if gap > origin.delay:
        parts.append(origin.pace.backoff.slowdown)
    elif origin.delay:
        parts.append(f"about {duration(_seconds_left(origin))} at its Crawl-delay")
    return ", ".join(parts) or f"waiting for {origin.missing_file or 'an answer after a pause'}"
