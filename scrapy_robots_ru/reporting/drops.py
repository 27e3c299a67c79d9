"""The one place where a drop becomes a stat, a log line, a signal and a report row."""

import logging
import time

from ..base import metakeys
from ..base.events import REPLACED, Dropped, robots_dropped
from ..context import UPKEEP_INTERVAL, Context
from ..rules.text import excerpt, first_few, printable
from .blocked import BlockedReporter
from .doubts import DoubtReporter
from .first_drops import FirstDrops
from .jsonl import JsonLines, timestamp
from .record import (
    FORMAT,
    DropRecord,
    DropRecorded,
    is_of_a_file,
    kind_of,
    rule_and_line,
    site_of,
)
from .summary import MostFrequent, Summary

_GIVEN_UP = (
    "Unreachable sites were given up, so %d request(s) were never sent: %s. If a site's robots.txt "
    'always fails and you may crawl it anyway, set ROBOTS_SITES = {"HOST": {"robotstxt": False}}'
)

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


class DropReporter:
    """Reports each drop as it happens, and sums them all up at the close."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._crawler = context.crawler
        self._config = context.config
        self._stats = context.stats
        self._log = context.log
        self._summary = Summary()
        self._first_drops = FirstDrops(context)
        self._given_up = MostFrequent()
        self._doubts = DoubtReporter(context)
        self._blocked = BlockedReporter(context)
        report = self._config.report
        self._file = JsonLines(context, "ROBOTS_REPORT", report) if report else None
        if self._file:
            context.every(UPKEEP_INTERVAL, self._file.flush)
        context.events.on(Dropped, self._dropped)
        context.after_tasks(self._close)

    def _dropped(self, drop: Dropped) -> None:
        record = self._record(drop)
        reason = drop.objection.reason
        stat = "forbidden" if reason in ("disallow", "unreadable") else reason
        self._stats.inc_value(f"robotstxt/{stat}")
        self._summary.add(record, kind_of(record, drop.request))
        given_up = None
        if _is_for_site_given_up(drop):
            url = printable(drop.objection.unreachable_url or drop.url)
            given_up = site_of({**record, "url": url})
            self._given_up.add(given_up)
        self._context.events.publish(DropRecorded(record, drop.request, given_up))
        if self._log.isEnabledFor(logging.DEBUG):
            self._log.debug("%s", _describe(drop, record))
        self._first_drops.add(drop, record)
        if self._file:
            self._file.write(record)
        self._crawler.signals.send_catch_log(
            robots_dropped,
            record=record,
            request=drop.request,
            item=drop.item,
            spider=self._crawler.spider,
        )

    def _record(self, drop: Dropped) -> DropRecord:
        objection = drop.objection
        verdict = objection.verdict
        return DropRecord(
            version=FORMAT,
            time=timestamp(time.time()),
            reason=objection.reason,
            url=printable(drop.url),
            page=drop.page and printable(drop.page),
            agent=self._config.agents[0],
            group=verdict.group,
            rule=verdict.rule and excerpt(verdict.rule),
            line=verdict.line,
            robots_sha256=drop.file.sha256 if drop.file else None,
            robots_fetched_at=timestamp(drop.file.fetched_at) if drop.file else None,
            clean_url=objection.clean_url and printable(objection.clean_url),
            cause=objection.cause,
            dry_run=self._config.dry_run,
            spider=getattr(self._crawler.spider, "name", None),
            run=self._context.run,
        )

    def name_given_up(self) -> None:
        """Log one ERROR for all sites that were given up.

        Monitors watch `log_count/ERROR`, so this must run before Scrapy stops counting log lines.
        """
        total = self._given_up.total
        if total and not self._config.dry_run:
            sites = [f"{site} ({count})" for site, count in self._given_up.counts.most_common()]
            self._log.error(_GIVEN_UP, total, first_few(sites))

    def _close(self) -> None:
        """Log the summary, and close the report."""
        self._first_drops.flush()
        lines = [self._summary.describe(dry_run=self._config.dry_run)]
        lines += self._context.summary_lines()
        pages = self._stats.get_value("robotstxt/noindex_pages")
        if pages:
            lines.append(f"Pages that said noindex: {pages}")
        lines += self._blocked.summary()
        lines += self._doubts.summary()
        self._log.info("%s", "\n  ".join(lines))
        if self._file:
            self._file.close()


def _is_for_site_given_up(drop: Dropped) -> bool:
    """Whether the crawl has lost a request or an item because a whole site was unreachable."""
    if drop.objection.reason != "unreachable" or drop.objection.is_of_one_page:
        return False
    is_part_of_browser_page = drop.request is not None and metakeys.RECORDED in drop.request.meta
    has_own_error = REPLACED in (drop.objection.cause or "")
    return not (is_part_of_browser_page or has_own_error)


def _describe(drop: Dropped, record: DropRecord) -> str:
    """The drop's line in the log."""
    headline = _HEADLINES[drop.objection.reason]
    if drop.item is not None and drop.objection.reason == "unreachable":
        headline = "Dropped an item whose page cannot be read"
    request = drop.request
    if is_of_a_file(record, request):
        headline = "Dropped a file, and kept its item"
    subject = f"<{request.method} {record['url']}>" if request else record["url"]
    source = f", from {record['page']}" if request and record["page"] else ""
    dry_run = " [dry run: not enforced]" if record["dry_run"] else ""
    return f"{headline}: {subject} ({rule_and_line(record)}{source}){dry_run}"
