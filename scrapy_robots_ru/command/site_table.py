"""The table that `scrapy robots report` prints for ROBOTS_SUMMARY files."""

from ..reporting.waiting import duration
from .output import readable, table
from .site_totals import SiteRow

_HEADER = (
    *("SITE", "PROBLEM", "WAITING", "SENT", "REFUSED", "PAUSED"),
    *("DELAY", "MIN GAP", "NEEDS", "DROPPED"),
)


def site_table(rows: list[SiteRow]) -> list[str]:
    return table([_HEADER, *map(_cells, rows)])


def _cells(row: SiteRow) -> tuple[str, ...]:
    dropped = sorted(row.dropped.items(), key=lambda each: (-each[1], each[0]))
    return (
        readable(row.origin),
        row.problem or "-",
        str(row.left_waiting),
        str(row.requests),
        str(row.refusals),
        duration(row.paused_seconds) if row.paused_seconds else "-",
        f"{row.crawl_delay:g} s" if row.crawl_delay else "-",
        "-" if row.shortest_gap is None else f"{row.shortest_gap:.3f} s",
        duration(row.least_seconds) if row.crawl_delay else "-",
        ", ".join(f"{reason} {count}" for reason, count in dropped) or "-",
    )
