"""The record of an origin, as ROBOTS_SUMMARY holds it."""

from typing import Literal, TypedDict, get_args

SITE_FORMAT = 1

# The worst first: the first three cost pages, and the others may let forbidden ones through.
Problem = Literal["unreachable", "blocked", "left_to_scrapy", "unreadable", "doubtful"]
PROBLEMS: tuple[Problem, ...] = get_args(Problem)


class SiteRecord(TypedDict):
    """One origin, as a dict that is written as JSON. See docs/reference.md."""

    version: int
    spider: str | None
    run: str
    dry_run: bool
    origin: str
    requests: int
    refusals: int
    first_sent: str | None
    last_sent: str | None
    shortest_gap: float | None
    crawl_delay: float | None
    least_seconds: float
    paused_seconds: float
    dropped: dict[str, int]
    left_waiting: int
    problem: Problem | None
