"""The rows of `scrapy robots check`, printed as they come."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from tqdm import tqdm

from ..base.config import Config
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt, printable
from .lines import Batch
from .output import Complaints, aligned, column_widths, readable, width_of
from .row import Advice, FetchedPage, ForbiddenPage, Row


class CheckOutput:
    """Prints rows as they come, shows progress, and keeps the totals and the exit status."""

    def __init__(self, config: Config, *, as_json: bool, with_pages: bool) -> None:
        self._table = None if as_json else _Table(config, with_pages=with_pages)
        self._with_pages = with_pages
        self._totals: Counter[Advice] = Counter()
        self._complain_once = Complaints()
        # Only on a terminal. Sites differ in speed, so the estimate goes by the whole run.
        self._bar = tqdm(unit=" URLs", disable=None, leave=False, miniters=0, smoothing=0)
        self.count = 0  # of rows printed
        self.status = 0

    def expect(self, batch: Batch) -> None:
        """Take note of more input."""
        self._bar.total = (self._bar.total or 0) + len(batch)
        if self._table:
            self._table.make_room_for(batch)

    def count_done(self, count: int) -> None:
        """Move the bar on. A row may be done long before it is printed."""
        self._bar.update(count)

    def show(self, rows: list[Row]) -> None:
        lines = (
            self._table.lines(rows) if self._table else (json.dumps(it.as_json()) for it in rows)
        )
        with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
            print("\n".join(lines), flush=True)
        errors = [row.error for row in rows if row.error]
        if errors:
            with tqdm.external_write_mode():
                for error in errors:
                    self._complain_once(error)
        self._totals.update(row.advice for row in rows)
        self.status = max(self.status, *(row.exit_status for row in rows))
        self.count += len(rows)

    def close(self) -> None:
        self._bar.close()
        if self._with_pages and self._totals:
            print(_totals_line(self._totals), file=sys.stderr)


def _totals_line(totals: Counter[Advice]) -> str:
    """Such as "9 checked: 7 keep, 2 purge (noindex)"."""
    parts = []
    for advice in sorted(totals, key=lambda each: (each.action, each.reason or "")):
        reason = f" ({advice.reason})" if advice.reason else ""
        parts.append(f"{totals[advice]:,} {advice.action}{reason}")
    return f"{totals.total():,} checked: {', '.join(parts)}"


class _Table:
    """Rows as aligned text. Later rows are not known yet, so a column may have to grow."""

    def __init__(self, config: Config, *, with_pages: bool) -> None:
        self._config = config
        self._with_pages = with_pages
        self._has_begun = False
        self._widths = {
            "VERDICT": len("forbidden"),
            "URL": 0,
            "GROUP": max(map(len, config.agents)),
            "DELAY": 0,
        }
        if with_pages:
            self._widths |= {"ACTION": len("unknown"), "REASON": len("disallow")}
        self._widths["RULE"] = 0

    def make_room_for(self, batch: Batch) -> None:
        """Fit the column of URLs to the first batch of the input."""
        if not self._widths["URL"]:
            urls = [line if isinstance(line, str) else line.start for line in batch]
            self._widths["URL"] = width_of(readable(printable(url)) for url in urls)

    def lines(self, rows: list[Row]) -> Iterator[str]:
        header = list(self._widths)
        cells = [self._cells(row) for row in rows]
        for name, width in zip(header, column_widths([header, *cells]), strict=True):
            self._widths[name] = max(self._widths[name], width)
        widths = list(self._widths.values())
        if not self._has_begun:
            self._has_begun = True
            yield f"Agent: {', '.join(self._config.agents)}"
            yield aligned(header, widths)
        indent = " " * (self._widths["VERDICT"] + 2)
        for row, its_cells in zip(rows, cells, strict=True):
            yield aligned(its_cells, widths)
            for detail in _details(row, self._config):
                yield indent + detail

    def _cells(self, row: Row) -> list[str]:
        verdict = row.verdict or Verdict(allowed=False)
        cells = [
            "unreachable" if row.is_unreachable else row.verdict_name,
            readable(row.url),
            verdict.group or "-",
            "-" if row.crawl_delay is None else f"{row.crawl_delay:g} s",
        ]
        if self._with_pages:
            cells += [row.advice.action, row.advice.reason or "-"]
        cells.append(f"line {verdict.line}: {readable(verdict.rule)}" if verdict.rule else "-")
        return cells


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
