"""The command's results as text for people, or as JSON."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from ..base.config import Config
from ..rules.text import decoded, excerpt
from .check import Row

_HEADER = ("VERDICT", "URL", "GROUP", "DELAY", "RULE")
_WIDEST_ALIGNED = 80
_MOST_ERRORS = 100
_LETTER_ESCAPES = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")
_PUNYCODE_LABEL = re.compile(r"(?<=[/.])xn--[a-z0-9-]+")


def print_rows(rows: list[Row], as_json: bool, table: Callable[[list[Row]], Iterable[str]]) -> None:
    for line in map(json.dumps, rows) if as_json else table(rows):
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
    """Says each one once, and not too many."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, error: str) -> None:
        if error not in self._said and len(self._said) <= _MOST_ERRORS:
            self._said.add(error)
            is_last = len(self._said) > _MOST_ERRORS
            complain("further errors are not listed here" if is_last else error)


class CheckOutput:
    """Prints rows as they come, and keeps what the exit status needs."""

    def __init__(self, config: Config, as_json: bool) -> None:
        self._config = config
        self._as_json = as_json
        self._widths: list[int] = []
        self._count = 0
        self._complain_once = Complaints()
        self.status = 0

    def show(self, rows: list[Row]) -> None:
        self.clear_progress()
        print_rows(rows, self._as_json, self._table)
        sys.stdout.flush()
        for row in rows:
            is_forbidden = not row["allowed"] or "forbidden_by" in row.get("page", ())
            self.status = max(self.status, 2 if "error" in row else int(is_forbidden))
            if "error" in row:
                self._complain_once(row["error"])
        self._count += len(rows)
        if sys.stderr.isatty():
            print(f"\r{self._count:,} URLs checked", end="", file=sys.stderr, flush=True)

    def clear_progress(self) -> None:
        if self._count and sys.stderr.isatty():
            print("\r" + " " * 30 + "\r", end="", file=sys.stderr, flush=True)

    def _table(self, rows: list[Row]) -> Iterator[str]:
        cells = list(map(_cells, rows))
        if not self._widths:  # the first batch sets them
            self._widths = _widths([_HEADER, *cells])
            yield f"Agent: {', '.join(self._config.agents)}"
            yield _aligned(_HEADER, self._widths)
        for row, its_cells in zip(rows, cells, strict=True):
            yield _aligned(its_cells, self._widths)
            for detail in _details(row, self._config):
                yield " " * (self._widths[0] + 2) + detail


def complain(message: str) -> None:
    print(f"scrapy robots: {excerpt(message)}", file=sys.stderr)


def _cells(row: Row) -> tuple[str, ...]:
    verdict = row["verdict"]
    if verdict == "unknown" and row["error"].startswith("robots.txt of "):
        verdict = "unreachable"
    delay = "-" if row["crawl_delay"] is None else f"{row['crawl_delay']:g} s"
    rule = f"line {row['line']}: {readable(row['rule'])}" if row["rule"] else "-"
    return verdict, readable(row["url"]), row["group"] or "-", delay, rule


def _details(row: Row, config: Config) -> Iterator[str]:
    if "clean_url" in row:
        note = "" if config.clean_param else " (if ROBOTS_CLEAN_PARAM is on)"
        yield f"Clean-param: {readable(row['clean_url'])}{note}"
    if "site_settings" in row:
        yield excerpt(f"ROBOTS_SITES: {row['site_settings']}")
    if "robots_unreadable" in row:
        yield f"robots.txt is unreadable: {row['robots_unreadable']}"
    if row["verdict"] == "unknown":
        yield excerpt(row["error"])
    if (final := readable(row.get("final_url") or row["url"])) != readable(row["url"]):
        yield f"final URL: {final}"
    page = row.get("page", {})
    if "forbidden_by" in page:
        yield f"page: it or its redirect is forbidden by {readable(page['forbidden_by'])}"
    elif page:
        yield excerpt(f"page: HTTP {page['status']}, {', '.join(page['directives']) or 'no rules'}")
        if "tdmrep_unreadable" in page:
            yield f"tdmrep.json is unreadable: {page['tdmrep_unreadable']}"
        for name in ("noindex", "nofollow", "usage"):
            if page[f"{name}_rule"]:
                yield f"{name}: {excerpt(page[f'{name}_rule'])}"


def lint_table(findings: list[Row]) -> list[str]:
    rows = [(f"line {it['line']}", it["severity"], it["code"], it["message"]) for it in findings]
    return _table(rows) or ["No findings."]


def report_table(rows: list[Row]) -> list[str]:
    cells = [
        (str(row["count"]), readable(row["site"]), row["reason"], readable(row["rule"] or "-"))
        for row in rows
    ]
    header = "COUNT", "SITE", "REASON", "MOST FREQUENT RULE"
    return _table([header, *cells]) if rows else ["Nothing was dropped."]


def spider_table(rows: list[Row]) -> list[str]:
    cells = [(it["spider"], "yes" if it["enforced"] else "no", it["reason"] or "") for it in rows]
    return _table([("SPIDER", "ENFORCED", "REASON"), *cells])


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = _widths(rows)
    return [_aligned(row, widths) for row in rows]


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [min(max(map(len, column)), _WIDEST_ALIGNED) for column in zip(*rows, strict=True)]


def _aligned(row: Sequence[str], widths: list[int]) -> str:
    return "  ".join(map(str.ljust, row, widths)).rstrip()
