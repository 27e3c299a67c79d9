"""ROBOTS_AUDIT: why each page was kept, beside the files that said so."""

import hashlib
import time
from contextlib import suppress

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.events import RulesLoaded, TdmRepLoaded
from ..context import Context
from ..downloader.ticket import Tickets
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt
from ..pages.filter import PageFilter
from ..rules.text import excerpt, printable
from .jsonl import JsonLines, time_for_a_name, timestamp

FORMAT = 1


class Audit:
    """Writes a record for each page that may be kept, and a copy of each file of rules.

    Each run writes a file of its own, so workers can share the folder without locks.
    """

    def __init__(
        self, context: Context, origins: Origins, tickets: Tickets, pages: PageFilter
    ) -> None:
        assert context.config.audit
        self._crawler = context.crawler
        self._config = context.config
        self._run = context.run
        self._origins = origins
        self._tickets = tickets
        self._pages = pages
        name = f"kept-{time_for_a_name()}-{context.run}.jsonl"
        self._file = JsonLines(context, "ROBOTS_AUDIT", context.config.audit, name)
        context.on_close(self._file.close)
        context.events.on(RulesLoaded, lambda event: self._save(event.body, "txt"))
        context.events.on(TdmRepLoaded, lambda event: self._save(event.body, "json"))

    def _save(self, body: bytes, suffix: str) -> None:
        """Keep a copy of the file, named by its hash."""
        path = self._file.path.with_name(f"{hashlib.sha256(body).hexdigest()}.{suffix}")
        unfinished = path.with_name(f".{self._run}.part")
        try:
            if not path.exists():
                unfinished.write_bytes(body)
                unfinished.replace(path)
        except OSError as error:
            self._file.fail(error)  # or later records would name a copy that is missing
            with suppress(OSError):
                unfinished.unlink()

    def process_response(self, request: Request, response: Response) -> Response:
        """Record the page, unless its own rules say that it may not be kept."""
        is_page = 200 <= response.status < 300 and metakeys.FETCH_ID not in request.meta
        if is_page and self._pages.keeps(request, response):
            self._file.write(self._record(request, response))
        return response

    def _record(self, request: Request, response: Response) -> dict[str, object]:
        config = self._config
        page = request
        origin = None
        rules = None
        ticket = self._tickets.get(request)
        if ticket and ticket.is_admitted:
            page = ticket.page
            origin = self._origins.of(page)
            rules = ticket.rules or (origin.robots.content if origin else None)
        file = rules.file if rules else None
        verdict = rules.robots.explain(page.url) if rules and file else None
        tdmrep = origin.tdmrep.content if origin and origin.tdmrep else None
        is_cut = metakeys.HTML_ONLY in request.meta and "download_stopped" in response.flags
        return {
            "version": FORMAT,
            "time": timestamp(time.time()),
            "url": printable(page.url if rules else response.url),
            "agent": config.agents[0],
            "also_obey": config.also_obey,
            "purposes": config.purposes,
            "group": verdict and verdict.group,
            "rule": excerpt(verdict.rule) if verdict and verdict.rule else None,
            "line": verdict and verdict.line,
            "exemptions": self._exemptions(request, response, page, rules),
            "robots_status": file and file.status,
            "robots_unreadable": rules and rules.unreadable,
            "robots_sha256": file and file.sha256,
            "robots_fetched_at": file and timestamp(file.fetched_at),
            "dry_run": config.dry_run,
            "spider": getattr(self._crawler.spider, "name", None),
            "run": self._run,
            "body_sha256": None if is_cut else hashlib.sha256(response.body).hexdigest(),
            "tdmrep_sha256": tdmrep and tdmrep.sha256,
            "tdmrep_unreadable": origin and origin.cause_of_unread_tdmrep,
        }

    def _exemptions(
        self, request: Request, response: Response, page: Request, rules: CachedRobotsTxt | None
    ) -> list[str]:
        """The settings and meta keys that freed the page from robots.txt or from page rules."""
        exemptions = set()
        from_page_rules = self._pages.exemption(request, response)
        if from_page_rules:
            exemptions.add(from_page_rules)
        if rules and not rules.file:
            exemptions.add(f"ROBOTS_SITES: {self._config.sites.of_url(page.url)}")
        elif not rules and page.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
            exemptions.add(metakeys.DONT_OBEY_ROBOTSTXT)
        if not self._config.meta_enabled:
            exemptions.add("ROBOTS_META_ENABLED")
        return sorted(exemptions)
