"""The rows of `scrapy robots check`, printed as they come."""

import json
import sys
from collections.abc import Iterator

from ..base.config import Config
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt
from .output import Complaints, aligned, column_widths, readable
from .row import FetchedPage, ForbiddenPage, Row

_HEADER = ("VERDICT", "URL", "GROUP", "DELAY", "RULE")


class CheckOutput:
    """Prints rows as they come, and keeps what the exit status needs."""

    def __init__(self, config: Config, *, as_json: bool) -> None:
        self._config = config
        self._as_json = as_json
        self._widths: list[int] = []
        self._count = 0
        self._complain_once = Complaints()
        self.status = 0

    def show(self, rows: list[Row]) -> None:
        self.clear_progress()
        lines = (json.dumps(row.as_json()) for row in rows) if self._as_json else self._table(rows)
        for line in lines:
            print(line)
        sys.stdout.flush()
        for row in rows:
            self.status = max(self.status, row.exit_status)
            if row.error:
                self._complain_once(row.error)
        self._count += len(rows)
        if sys.stderr.isatty():
            print(f"\r{self._count:,} URLs checked", end="", file=sys.stderr, flush=True)

    def clear_progress(self) -> None:
        if self._count and sys.stderr.isatty():
            print("\r" + " " * 30 + "\r", end="", file=sys.stderr, flush=True)

    def _table(self, rows: list[Row]) -> Iterator[str]:
        cells = list(map(_cells, rows))
        if not self._widths:  # the first batch sets them
            self._widths = column_widths([_HEADER, *cells])
            yield f"Agent: {', '.join(self._config.agents)}"
            yield aligned(_HEADER, self._widths)
        for row, its_cells in zip(rows, cells, strict=True):
            yield aligned(its_cells, self._widths)
            for detail in _details(row, self._config):
                yield " " * (self._widths[0] + 2) + detail


def _cells(row: Row) -> list[str]:
    verdict = row.verdict or Verdict(allowed=False)
    return [
        "unreachable" if row.is_unreachable else row.verdict_name,
        readable(row.url),
        verdict.group or "-",
        "-" if row.crawl_delay is None else f"{row.crawl_delay:g} s",
        f"line {verdict.line}: {readable(verdict.rule)}" if verdict.rule else "-",
    ]


def _details(row: Row, config: Config) -> Iterator[str]:
    """The lines below a row of the table."""
    if row.clean_url:
        note = "" if config.clean_param else " (if ROBOTS_CLEAN_PARAM is on)"
        yield f"Clean-param: {readable(row.clean_url)}{note}"
    if row.site_settings:
        yield excerpt(f"ROBOTS_SITES: {row.site_settings}")
    if row.robots_unreadable:
        yield f"robots.txt is unreadable: {row.robots_unreadable}"
    if row.error and not row.verdict:
        yield excerpt(row.error)
    if row.page and readable(row.page.final_url) != readable(row.url):
        yield f"final URL: {readable(row.page.final_url)}"
    if isinstance(row.page, ForbiddenPage):
        yield f"page: it or its redirect is forbidden by {readable(row.page.forbidden_by)}"
    elif row.page:
        yield from _page_details(row.page)


def _page_details(page: FetchedPage) -> Iterator[str]:
    rules = page.rules
    directives = ", ".join(sorted(rules.directives)) or "no rules"
    yield excerpt(f"page: HTTP {page.status}, {directives}")
    if page.tdmrep_unreadable:
        yield f"tdmrep.json is unreadable: {page.tdmrep_unreadable}"
    if rules.noindex_rule:
        yield f"noindex: {excerpt(rules.noindex_rule)}"
    if rules.nofollow_rule:
        yield f"nofollow: {excerpt(rules.nofollow_rule)}"
    if rules.usage_rule:
        yield f"usage: {excerpt(rules.usage_rule)}"
