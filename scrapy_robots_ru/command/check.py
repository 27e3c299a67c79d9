"""`scrapy robots check`: a row for each URL. It remembers origins, and never rows."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from scrapy import Request

from ..base import metakeys
from ..base.config import Config
from ..base.events import Dropped, Events, Objection
from ..crawl import RobotsCrawl
from ..exceptions import RobotsForbidden, RobotsUnreachable
from ..fetching.errors import describe
from ..origins.origin import EXEMPT, CachedRobotsTxt, Rules
from ..origins.outcome import Failed, Fetched
from ..origins.targets import origin_for
from ..origins.verdict import Judge
from ..reporting.jsonl import timestamp
from ..rules.page import NO_RULES
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt, printable
from .lines import BadLine, Batch
from .session import CommandError, for_each, request_for

Row = dict[str, Any]
Show = Callable[[list[Row]], None]

_ANY_SITE = "http://site.invalid"


class Check:
    def __init__(self, config: Config, draft: bytes | None, with_pages: bool, show: Show) -> None:
        self._config = config
        self._draft = None
        if draft is not None:
            self._draft = CachedRobotsTxt.of(
                Fetched(200, draft, time.time()), config.parse_robots_txt(draft)
            )
        self._with_pages = with_pages
        self._print = show
        self._judge = Judge(config, Events())
        self._known: dict[str, Rules] = {}
        self.needs_network = draft is None or with_pages

    def run_offline(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._show([self._row(line, self._request(line)) for line in batch])

    async def run(self, batches: Iterable[Batch], crawl: RobotsCrawl) -> None:
        """Input is read between batches, when waiting for it holds up no download."""
        downloading = crawl.downloading

        async def load(name: str, page: Request) -> None:
            if not self._draft and name not in self._known:
                self._known[name] = await downloading.rules(downloading.origins.named(name), page)

        async def add_page(row: Row, request: Request | str) -> None:
            if row["allowed"] and isinstance(request, Request):
                row |= await self._page(crawl, request)

        self._judge = downloading.judge
        for batch in batches:
            requests = list(map(self._request, batch))
            origins = {self._origin(each): each for each in requests if isinstance(each, Request)}
            await for_each(origins.items(), load)
            rows = list(map(self._row, batch, requests))
            if self._with_pages:
                await for_each(zip(rows, requests, strict=True), add_page)
            self._show(rows)

    def _show(self, rows: list[Row]) -> None:
        for row in rows:
            ban, hops = row.pop("reason", None), row.pop("hops", [])
            row["action"], row["reason"] = _advice(row, ban, hops)
        self._print(rows)

    def _request(self, line: str | BadLine) -> Request | str:
        """The line's request, or what is wrong with the line."""
        if isinstance(line, BadLine):
            return line.error
        try:
            is_path = line[:1] == "/" and not self.needs_network
            return request_for(_ANY_SITE + line if is_path else line)
        except CommandError as error:
            return excerpt(str(error))

    def _origin(self, request: Request) -> str:
        return origin_for(request, self._config) or ""

    def _row(self, line: str | BadLine, request: Request | str) -> Row:
        url = line.start if isinstance(line, BadLine) else line
        if isinstance(request, str):
            return _unknown(url, request)
        origin = self._origin(request)
        site = self._config.sites.of(origin)
        rules = (self._draft or self._known[origin]) if site.robotstxt else EXEMPT
        if isinstance(rules, Failed):
            error = str(RobotsUnreachable(origin, rules.reason))
            return _unknown(url, error) | {"robots_status": rules.status}
        objection, robots = self._judge.objection(request, rules), rules.robots
        if objection and not objection.verdict.allowed:
            row = _verdict_row(url, objection.verdict) | {"reason": _ban(objection)}
        else:
            row = _verdict_row(url, robots.explain(request.url))
        row["crawl_delay"] = robots.crawl_delay if site.crawl_delay is None else site.crawl_delay
        if file := rules.file:
            row["robots_sha256"] = file.sha256
            if not self._draft:
                row.update(robots_status=file.status, robots_fetched_at=timestamp(file.fetched_at))
        clean_url = robots.clean_url(request.url, self._config.clean_param_keep)
        if clean_url != request.url:
            row["clean_url"] = printable(clean_url.removeprefix(_ANY_SITE))
        if rules.unreadable:
            row["robots_unreadable"] = rules.unreadable
        if site.key:
            row["site_settings"] = str(site)
        return row

    async def _page(self, crawl: RobotsCrawl, request: Request) -> Row:
        """Through the middleware: the live robots.txt and its delay hold, even with a draft."""
        engine = crawl.context.crawler.engine
        assert engine
        drops: list[Dropped] = []
        try:
            response = await engine.download_async(request.replace(meta={metakeys.DROPS: drops}))
        except RobotsForbidden as error:
            page: Row = {"forbidden_by": f"{error.verdict.rule} (line {error.verdict.line})"}
            ban = _ban(drops[-1].objection)
            return {"page": page, "final_url": printable(drops[-1].url), "reason": ban}
        except Exception as error:
            return {"error": f"cannot fetch {printable(request.url)}: {describe(error)}"}
        rules, unread = NO_RULES, None
        if self._config.sites.of_url(response.url).page_rules:
            final = response.request or request
            origin = crawl.downloading.origins.of(final)
            unread = origin and origin.cause_of_unread_tdmrep
            rules = crawl.pages.read(None if unread else final, response, whole=True)
        fields = "noindex", "nofollow", "noindex_rule", "nofollow_rule", "refuses_use", "usage_rule"
        page = {"status": response.status, **{name: getattr(rules, name) for name in fields}}
        if unread:
            page["tdmrep_unreadable"] = unread
        hops = response.meta.get("redirect_reasons", []) * (response.url != request.url)
        page["directives"] = sorted(rules.directives)
        return {"page": page, "final_url": printable(response.url), "hops": hops}


def _ban(objection: Objection) -> str:
    return "usage" if objection.reason == "usage" else "disallow"


def _advice(row: Row, ban: str | None, hops: list[object]) -> tuple[str, str | None]:
    """What to do with a stored copy, and why. `hops` are the redirects that led elsewhere."""
    page = row.get("page", {})
    status, is_detour = page.get("status", 200), any(hop not in (301, 308) for hop in hops)
    if ban or status == 410:
        return "purge", ban or "gone"
    if "error" in row or not 200 <= status < 300:
        return "unknown", "gone" if status == 404 and not is_detour else "error"
    if page.get("noindex"):  # after a detour, it may be a consent or maintenance page
        return ("unknown", None) if is_detour else ("purge", "noindex")
    if page.get("refuses_use"):
        return "purge", "usage"
    if "tdmrep_unreadable" in page:
        return "unknown", "error"
    return "keep", "moved" if hops and not is_detour else None


def _unknown(url: str, error: str) -> Row:
    return _verdict_row(url, Verdict(False)) | {"verdict": "unknown", "error": error}


def _verdict_row(url: str, verdict: Verdict) -> Row:
    return {
        "url": printable(url),
        "allowed": verdict.allowed,
        "verdict": "allowed" if verdict.allowed else "forbidden",
        "rule": verdict.rule,
        "line": verdict.line,
        "group": verdict.group,
        **dict.fromkeys(("crawl_delay", "robots_status", "robots_sha256", "robots_fetched_at")),
    }
