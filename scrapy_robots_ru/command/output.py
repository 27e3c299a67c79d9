"""The command's results as text for people, or as JSON."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import unquote_to_bytes

from ..rules.lint import Finding
from ..rules.text import decoded, excerpt
from .report import ReportRow
from .site_totals import SiteRow
from .spiders import SpiderRow

_Row = TypeVar("_Row", Finding, ReportRow, SiteRow, SpiderRow)

_WIDEST_ALIGNED = 80
_MOST_ERRORS = 100
_LETTER_ESCAPES = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")
_PUNYCODE_LABEL = re.compile(r"(?<=[/.])xn--[a-z0-9-]+")


def print_rows(
    rows: list[_Row], as_table: Callable[[list[_Row]], list[str]], *, as_json: bool
) -> None:
    lines = [json.dumps(row._asdict()) for row in rows] if as_json else as_table(rows)
    for line in lines:
        print(line)


def readable(text: str) -> str:
    """A URL or a rule with letters in place of their escapes."""

    def label(match: re.Match[str]) -> str:
        with suppress(UnicodeError):
            return match[0].encode().decode("idna")
        return match[0]

    text = _LETTER_ESCAPES.sub(lambda run: decoded(unquote_to_bytes(run[0])), text)
    return excerpt(_PUNYCODE_LABEL.sub(label, text))


class Complaints:
    """Prints errors: each one once, and not too many."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, error: str) -> None:
        if error not in self._said and len(self._said) <= _MOST_ERRORS:
            self._said.add(error)
            is_last = len(self._said) > _MOST_ERRORS
            complain("further errors are not listed here" if is_last else error)


def complain(message: str) -> None:
    print(f"scrapy robots: {excerpt(message)}", file=sys.stderr)


def lint_table(findings: list[Finding]) -> list[str]:
    rows = [(f"line {it.line}", it.severity, it.code, it.message) for it in findings]
    return table(rows) or ["No findings."]


def report_table(rows: list[ReportRow]) -> list[str]:
    cells = [
        (str(row.count), readable(row.site), row.reason, readable(row.rule or "-")) for row in rows
    ]
    header = "COUNT", "SITE", "REASON", "MOST FREQUENT RULE"
    return table([header, *cells]) if rows else ["Nothing was dropped."]


def spider_table(rows: list[SpiderRow]) -> list[str]:
    cells = [(it.spider, "yes" if it.enforced else "no", it.reason or "") for it in rows]
    return table([("SPIDER", "ENFORCED", "REASON"), *cells])


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = column_widths(rows)
    return [aligned(row, widths) for row in rows]


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [width_of(column) for column in zip(*rows, strict=True)]


def width_of(column: Iterable[str]) -> int:
    return min(max(map(len, column)), _WIDEST_ALIGNED)


def aligned(row: Sequence[str], widths: list[int]) -> str:
    return "  ".join(map(str.ljust, row, widths)).rstrip()
