"""The one place where a drop becomes a stat, a log line, a signal and a report row."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime, timezone
from typing import Any
from weakref import WeakValueDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler

from .. import metakeys
from ..config import Config
from ..robotstxt.cache import Rules
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt, printable
from .jsonl import ReportFile
from .summary import Summary

logger = logging.getLogger(__name__)

FORMAT = 1

robots_dropped = object()
"""Signal, with the arguments `record`, `request`, `item` and `spider`."""

_EXEMPT_REQUEST = f'meta["{metakeys.DONT_OBEY_ROBOTSTXT}"] = True exempts a request'
_EXEMPT_PAGE = (
    f'meta["{metakeys.DONT_OBEY_META_ROBOTS}"] = True exempts a request and its page, '
    "and {} = False all pages"
)

# Reason: its stat, how its log line starts, and how to opt out.
_REASONS = {
    "disallow": ("robotstxt/forbidden", "Forbidden by robots.txt", _EXEMPT_REQUEST),
    "unreachable": (
        "robotstxt/unreachable",
        "Not sent, since robots.txt is unreachable",
        f"ROBOTS_UNREACHABLE_WAIT sets the wait, and {_EXEMPT_REQUEST}",
    ),
    "noindex": (
        "robotstxt/noindex",
        "Dropped an item of a noindex page",
        _EXEMPT_PAGE.format("ROBOTS_META_ENABLED"),
    ),
    "nofollow": (
        "robotstxt/nofollow",
        "Dropped a link of a nofollow page",
        _EXEMPT_PAGE.format("ROBOTS_META_ENABLED"),
    ),
    "rel_nofollow": (
        "robotstxt/rel_nofollow",
        "Dropped a link with rel=nofollow",
        _EXEMPT_PAGE.format("ROBOTS_REL_NOFOLLOW"),
    ),
    "noindex_block": (
        "robotstxt/noindex_block",
        "Removed the text of noindex blocks",
        _EXEMPT_PAGE.format("ROBOTS_STRIP_NOINDEX"),
    ),
    "clean_param": (
        "robotstxt/clean_param",
        "Removed query parameters by Clean-param",
        "ROBOTS_CLEAN_PARAM_KEEP names parameters that stay",
    ),
}


class Reporter:
    _by_crawler: WeakValueDictionary[int, Reporter] = WeakValueDictionary()

    def __init__(self, crawler: Crawler, config: Config) -> None:
        self._crawler = crawler
        self._config = config
        self._extra = {"spider": crawler.spider}
        self._summary = Summary()
        self.before_close: list[Callable[[], Awaitable[None]]] = []  # these may still report
        self._file = ReportFile(config.report, crawler.spider) if config.report else None
        crawler.signals.connect(self._close, signals.spider_closed)
        agents = ", then ".join(config.agents)
        message = "Obeying robots rules as %s (from %s)"
        logger.info(message, agents, config.agent_setting, extra=self._extra)
        if config.dry_run:
            logger.warning(
                "ROBOTS_DRY_RUN is on: robots rules are not enforced. What would be dropped is "
                "only counted and reported.",
                extra=self._extra,
            )

    @classmethod
    def of(cls, crawler: Crawler, config: Config) -> Reporter:
        """The reporter that both middlewares of a crawl share."""
        reporter = cls._by_crawler.get(id(crawler))
        if reporter is None:
            reporter = cls._by_crawler[id(crawler)] = cls(crawler, config)
        return reporter

    def by_robots_txt(
        self,
        reason: str,
        request: Request,
        verdict: Verdict,
        rules: Rules | None = None,
        *,
        clean_url: str | None = None,
        cause: str | None = None,
    ) -> None:
        referer = (request.headers.get("Referer") or b"").decode("utf-8", "replace")
        page = request.meta.get(metakeys.SOURCE_PAGE) or referer or None
        record = self._record(reason, request.url, page, verdict.rule, verdict.line)
        record["group"] = verdict.group
        record["clean_url"] = clean_url and printable(clean_url)
        record["cause"] = cause
        if rules:
            record["robots_sha256"] = rules.sha256
            record["robots_fetched_at"] = _timestamp(rules.fetched_at)
        self._publish(record, record["url"], request, None)

    def by_page(
        self, reason: str, page: str, rule: str | None, line: int | None, dropped: object = None
    ) -> None:
        request, item = (dropped, None) if isinstance(dropped, Request) else (None, dropped)
        record = self._record(reason, request.url if request else page, page, rule, line)
        self._publish(record, record["page"], request, item)

    def _record(
        self, reason: str, url: str, page: str | None, rule: str | None, line: int | None
    ) -> dict[str, Any]:
        return {
            "version": FORMAT,
            "time": _timestamp(time.time()),
            "reason": reason,
            "url": printable(url),
            "page": page and printable(page),
            "agent": self._config.agents[0],
            "group": None,
            "rule": rule and excerpt(rule),
            "line": line,
            "robots_sha256": None,
            "robots_fetched_at": None,
            "clean_url": None,
            "cause": None,
            "dry_run": self._config.dry_run,
        }

    def _publish(
        self, record: dict[str, Any], deciding_url: str, request: Request | None, item: object
    ) -> None:
        reason = record["reason"]
        stat, headline, opt_out = _REASONS[reason]
        assert self._crawler.stats
        self._crawler.stats.inc_value(stat)
        is_first = self._summary.add(reason, deciding_url, record["rule"] or record["cause"])
        if is_first or logger.isEnabledFor(logging.DEBUG):
            line = _describe(headline, record, request)
            logger.debug("%s", line, extra=self._extra)
            if is_first:
                message = "First drop for %s (the rest are logged at DEBUG): %s, %s. Opt out: %s."
                what = excerpt(record["url"]), _why(record)
                logger.info(message, reason, *what, opt_out, extra=self._extra)
        if self._file:
            self._file.write(record)
        self._crawler.signals.send_catch_log(
            robots_dropped, record=record, request=request, item=item, spider=self._crawler.spider
        )

    async def _close(self) -> None:
        for finish in self.before_close:
            await finish()
        logger.info("%s", self._summary.describe(self._config.dry_run), extra=self._extra)
        if self._file:
            self._file.close()


def _describe(headline: str, record: dict[str, Any], request: Request | None) -> str:
    subject = f"<{request.method} {record['url']}>" if request else record["url"]
    source = f", from {record['page']}" if request and record["page"] else ""
    dry_run = " [dry run: not enforced]" if record["dry_run"] else ""
    return f"{headline}: {subject} ({_why(record)}{source}){dry_run}"


def _why(record: dict[str, Any]) -> str:
    line = f", line {record['line']}" if record["line"] else ""
    return f"{record['rule'] or record['cause']}{line}"


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
