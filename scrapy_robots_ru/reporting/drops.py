"""The one place where a drop becomes a stat, a log line, a signal and a report row."""

import logging
import time
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request

from ..base import metakeys
from ..base.events import REPLACED, Dropped, robots_dropped
from ..context import UPKEEP_INTERVAL, Context, Part
from ..rules.origin import is_same_host
from ..rules.text import excerpt, first_few, printable
from .doubts import DoubtReporter
from .jsonl import JsonLines, timestamp
from .summary import MostFrequent, Summary, site_of, why

FORMAT = 1

_EXEMPT_REQUEST = f'meta["{metakeys.DONT_OBEY_ROBOTSTXT}"] = True exempts a request'

_HEADLINES = {
    "disallow": "Forbidden by robots.txt",
    "unreachable": "Not sent, since robots.txt is unreachable",
    "unreadable": "Forbidden, since robots.txt is unreadable",
    "usage": "Dropped, since the site refuses this use",
    "noindex": "Dropped an item of a noindex page",
    "nofollow": "Dropped a link of a nofollow page",
    "rel_nofollow": "Dropped a link with rel=nofollow",
    "noindex_block": "Removed the text of noindex blocks",
    "clean_param": "Removed query parameters by Clean-param",
}
# Those of noindex and nofollow depend on the drop.
_OPT_OUTS = {
    "disallow": _EXEMPT_REQUEST,
    "unreachable": f"ROBOTS_UNREACHABLE_WAIT sets the wait, and {_EXEMPT_REQUEST}",
    "unreadable": f'ROBOTS_UNREADABLE = "allow" opens such sites, and {_EXEMPT_REQUEST}',
    "usage": "ROBOTS_PURPOSE names the uses, and ROBOTS_SITES exempts a site",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW = False follows such links",
    "noindex_block": "ROBOTS_STRIP_NOINDEX = False keeps it",
    "clean_param": "ROBOTS_CLEAN_PARAM_KEEP names parameters that stay",
}


class DropReporter(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._summary = Summary()
        self._given_up = MostFrequent()
        self._doubts = DoubtReporter(context)
        report = self._config.report
        self._file = JsonLines(context, "ROBOTS_REPORT", report) if report else None
        if self._file:
            context.every(UPKEEP_INTERVAL, self._file.flush)
        self._events.on(Dropped, self._dropped)
        context.after_tasks(self._close)

    def _record(self, drop: Dropped) -> dict[str, Any]:
        return {
            "version": FORMAT,
            "time": timestamp(time.time()),
            "reason": drop.objection.reason,
            "url": printable(drop.url),
            "page": drop.page and printable(drop.page),
            "agent": self._config.agents[0],
            "group": drop.objection.verdict.group,
            "rule": drop.objection.verdict.rule and excerpt(drop.objection.verdict.rule),
            "line": drop.objection.verdict.line,
            "robots_sha256": drop.file and drop.file.sha256,
            "robots_fetched_at": drop.file and timestamp(drop.file.fetched_at),
            "clean_url": drop.objection.clean_url and printable(drop.objection.clean_url),
            "cause": drop.objection.cause,
            "dry_run": self._config.dry_run,
            "spider": getattr(self._crawler.spider, "name", None),
            "run": self._context.run,
        }

    def _dropped(self, drop: Dropped) -> None:
        record, request, item = self._record(drop), drop.request, drop.item
        reason, headline = drop.objection.reason, _HEADLINES[drop.objection.reason]
        stat = "forbidden" if reason in ("disallow", "unreadable") else reason
        self._stats.inc_value(f"robotstxt/{stat}")
        if item is not None and drop.objection.reason == "unreachable":
            headline = "Dropped an item whose page cannot be read"
        is_first = self._summary.add(record)
        is_browsers = request is not None and metakeys.RECORDED in request.meta
        has_own_error = REPLACED in (drop.objection.cause or "")
        if drop.objection.reason == "unreachable" and not (is_browsers or has_own_error):
            self._given_up.add(site_of(record))
        if is_first or self._log.isEnabledFor(logging.DEBUG):
            line = _describe(headline, record, request)
            self._log.debug("%s", line)
            if is_first:
                message = "First drop for %s (the rest are logged at DEBUG): %s, %s. Opt out: %s."
                what = excerpt(record["url"]), why(record)
                opt_out = _OPT_OUTS.get(reason) or _page_rule_remedies(drop)
                self._log.info(message, reason, *what, opt_out)
        if self._file:
            self._file.write(record)
        self._crawler.signals.send_catch_log(
            robots_dropped, record=record, request=request, item=item, spider=self._crawler.spider
        )

    def name_given_up(self) -> None:
        """Once, and while Scrapy still counts log lines: monitors watch `log_count/ERROR`."""
        if (total := self._given_up.total) and not self._config.dry_run:
            sites = [f"{site} ({count})" for site, count in self._given_up.counts.most_common()]
            message = "Unreachable sites were given up, so %d request(s) were never sent: %s"
            self._log.error(message, total, first_few(sites))

    def _close(self) -> None:
        lines = [self._summary.describe(self._config.dry_run), *self._context.summary_lines()]
        if pages := self._stats.get_value("robotstxt/noindex_pages"):
            lines.append(f"Pages that said noindex: {pages}")
        lines += self._doubts.summary()
        self._log.info("%s", "\n  ".join(lines))
        if self._file:
            self._file.close()


def _describe(headline: str, record: dict[str, Any], request: Request | None) -> str:
    subject = f"<{request.method} {record['url']}>" if request else record["url"]
    source = f", from {record['page']}" if request and record["page"] else ""
    dry_run = " [dry run: not enforced]" if record["dry_run"] else ""
    return f"{headline}: {subject} ({why(record, names_page=False)}{source}){dry_run}"


def _page_rule_remedies(drop: Dropped) -> str:
    """The settings that lift this NOINDEX or NOFOLLOW, the narrowest first."""
    is_link = drop.objection.reason == "nofollow"
    page = drop.page if is_link and drop.page else drop.url
    remedies = []
    if is_link and is_same_host(page, drop.url):
        remedies.append('ROBOTS_NOFOLLOW_SCOPE = "external" follows links within a site')
    if (drop.objection.verdict.rule or "").startswith("X-Robots-Tag"):
        remedies.append("ROBOTS_HEADER_ENABLED = False ignores the header")
    host = excerpt(urlsplit(page).hostname or "")
    remedies.append(f'ROBOTS_SITES = {{"{host}": {{"page_rules": False}}}} exempts the site')
    return "; or ".join(remedies)
