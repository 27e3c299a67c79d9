"""Why a crawl is slow, and what still waited when it closed."""

from collections.abc import Callable
from datetime import timedelta

from ..context import Context
from ..origins.cache import Origins
from ..origins.origin import WAITING, Origin
from ..pacing.rate import rate_of
from ..rules.text import first_few, printable


def log_waiting(context: Context, origins: Origins, is_at_max_held: bool) -> None:
    total, sites = _waiting(origins, lambda each: (_seconds(each), each.waiting))
    if total:
        sites += "; ROBOTS_MAX_HELD is reached, which slows other sites too" * is_at_max_held
        context.log.info("Robots rules: %d requests held for %s", total, sites)


def sum_up_waiting(context: Context, origins: Origins) -> None:
    total, sites = _waiting(origins, lambda each: (each.waiting,))
    if total:
        context.stats.set_value("robotstxt/left_waiting", total)
        context.add_to_summary(f"Left waiting: {total} requests for {sites}")


def _waiting(origins: Origins, weight: Callable[[Origin], tuple[float, ...]]) -> tuple[int, str]:
    """How many requests we make wait, and for which sites, the weightiest first."""
    queued = (it for it in origins if it.waiting)
    held = (it for it in queued if it.state in WAITING or (it.backlogs and not it.robots.content))
    waiting = sorted(held, key=weight, reverse=True)
    sites = [f"{printable(it.name)} ({it.waiting}, {_outlook(it)})" for it in waiting]
    return sum(it.waiting for it in waiting), first_few(sites)


def _gap_and_pause(origin: Origin) -> tuple[float, float]:
    backoff = origin.pace.backoff
    return (backoff.rate.gap, backoff.pause_left) if origin.backs_off else (0, 0)


def _seconds(origin: Origin) -> float:
    gap, pause = _gap_and_pause(origin)
    return origin.waiting * max(origin.delay, gap) + pause


def _outlook(origin: Origin) -> str:
    if cause := origin.cause_of_outage:
        return f"unreachable: {cause}"
    gap, pause = _gap_and_pause(origin)
    parts = [f"paused for {timedelta(seconds=round(pause))}"] if pause else []
    if gap > origin.delay:
        parts.append(f"slowed to {rate_of(gap)}")
    elif origin.delay:
        parts.append(f"about {timedelta(seconds=round(_seconds(origin)))} at its Crawl-delay")
    return ", ".join(parts) or f"waiting for {origin.missing_file or 'an answer after a pause'}"
