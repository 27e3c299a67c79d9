"""The lines of ROBOTS_SUMMARY files, added up for each site."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from ..reporting.site_record import PROBLEMS
from ..rules.text import excerpt

_T = TypeVar("_T", str, float)

_LARGEST = 1e13  # no crawl gives a larger number, and sums of such stay finite


class SiteRow(NamedTuple):
    """One line of a summary, or the sum of several for one origin."""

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
    problem: str | None


class BadField(Exception):
    """A field of a record is missing, or holds what no crawl writes."""

    def __init__(self, name: str, valid: str) -> None:
        super().__init__(f'its "{name}" is not {valid}')


class SiteTotals:
    """One row for each origin. An origin has a line for each run, or several in a broad crawl."""

    def __init__(self) -> None:
        self._rows: dict[str, SiteRow] = {}

    def add(self, record: Mapping[str, object]) -> None:
        """Count a line, or raise BadField."""
        row = _row_of(record)
        earlier = self._rows.get(row.origin)
        self._rows[row.origin] = _sum(earlier, row) if earlier else row

    def rows(self) -> list[SiteRow]:
        """The rows, those that need a look first."""
        return sorted(self._rows.values(), key=_urgency)


def _urgency(row: SiteRow) -> tuple[float | str, ...]:
    """The sort key: a problem, then unsent requests, then what has cost time, then drops."""
    return (
        _rank(row.problem),
        -row.left_waiting,
        -row.paused_seconds,
        -row.refusals,
        -row.least_seconds,
        -sum(row.dropped.values()),
        row.origin,
    )


def _rank(problem: str | None) -> float:
    """The lower, the worse. A later release may know more problems."""
    if problem is None:
        return math.inf
    return PROBLEMS.index(problem) if problem in PROBLEMS else len(PROBLEMS)


def _sum(one: SiteRow, other: SiteRow) -> SiteRow:
    return SiteRow(
        origin=one.origin,
        requests=one.requests + other.requests,
        refusals=one.refusals + other.refusals,
        first_sent=min(_known(one.first_sent, other.first_sent), default=None),
        last_sent=max(_known(one.last_sent, other.last_sent), default=None),
        shortest_gap=min(_known(one.shortest_gap, other.shortest_gap), default=None),
        crawl_delay=max(_known(one.crawl_delay, other.crawl_delay), default=None),
        least_seconds=round(one.least_seconds + other.least_seconds, 3),
        paused_seconds=round(one.paused_seconds + other.paused_seconds, 3),
        dropped=dict(Counter(one.dropped) + Counter(other.dropped)),
        left_waiting=one.left_waiting + other.left_waiting,
        problem=min(one.problem, other.problem, key=_rank),
    )


def _known(*values: _T | None) -> list[_T]:
    return [value for value in values if value is not None]


def _row_of(record: Mapping[str, object]) -> SiteRow:
    def is_null(name: str) -> bool:
        return name in record and record[name] is None

    return SiteRow(
        origin=_text(record, "origin"),
        requests=_count(record, "requests"),
        refusals=_count(record, "refusals"),
        first_sent=None if is_null("first_sent") else _text(record, "first_sent"),
        last_sent=None if is_null("last_sent") else _text(record, "last_sent"),
        shortest_gap=None if is_null("shortest_gap") else _seconds(record, "shortest_gap"),
        crawl_delay=None if is_null("crawl_delay") else _seconds(record, "crawl_delay"),
        least_seconds=_seconds(record, "least_seconds"),
        paused_seconds=_seconds(record, "paused_seconds"),
        dropped=_counts(record, "dropped"),
        left_waiting=_count(record, "left_waiting"),
        problem=None if is_null("problem") else _text(record, "problem"),
    )


def _text(record: Mapping[str, object], name: str) -> str:
    value = record.get(name)
    if not isinstance(value, str) or not value:
        raise BadField(name, "a string with text")
    return excerpt(value)


def _seconds(record: Mapping[str, object], name: str) -> float:
    value = record.get(name)
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST:
        raise BadField(name, "a number of seconds")
    return value


def _count(record: Mapping[str, object], name: str) -> int:
    value = record.get(name)
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST or value % 1:
        raise BadField(name, "a count")
    return int(value)


def _counts(record: Mapping[str, object], name: str) -> dict[str, int]:
    value = record.get(name)
    if not isinstance(value, dict):
        raise BadField(name, "an object with counts")
    return {excerpt(key): _count(value, key) for key in value}
