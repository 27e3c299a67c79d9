"""The parts that get robots.txt and judge by it, whether the verdicts are enforced or not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request

from ..compat.own_requests import after_default_headers
from ..context import Context
from ..downloader.concurrency import BoundedSource, ExtraConcurrency
from ..downloader.tdmrep import Reservations
from ..downloader.ticket import Tickets
from ..exceptions import RobotsUnreachable
from ..fetching.download import FileDownloads
from ..fetching.errors import DownloadErrors
from ..fetching.faults import FaultOf
from ..fetching.fetch import Fetcher
from ..fetching.loader import Loader
from ..fetching.strangers import Strangers
from ..integrations import redis
from ..integrations.asyncio_errors import aiohttp_fault, httpx_fault
from ..integrations.curl_errors import curl_fault
from ..integrations.plugins import Plugins
from ..integrations.zyte_errors import zyte_fault
from ..items import Items, may_have_items
from ..origins.cache import Origins
from ..origins.origin import Origin, Rules
from ..origins.outcome import Failed, FileSource
from ..origins.verdict import Judge
from ..pacing.pace import Paces
from ..pages.filter import PageFilter
from ..reporting.audit import Audit
from ..rules import tdmrep
from ..rules.origin import address_of
from ..rules.robotstxt import Verdict

if TYPE_CHECKING:
    from ..integrations.playwright.socks import SocksDownloads


class Downloading:
    """Builds those parts, with the options that the crawl's settings ask for."""

    def __init__(self, context: Context, pages: PageFilter) -> None:
        config = context.config
        self._context = context
        self.pages = pages
        self.plugins = Plugins(context)
        self.paces = Paces(context)
        self.origins = Origins(context, self.paces)
        self.judge = Judge(
            config,
            context.events,
            url_asked_for=self.plugins.url_asked_for,
            url_on_the_wire=self.plugins.url_on_the_wire,
            cache_will_answer=context.engine.cache_will_answer,
        )
        extra = ExtraConcurrency(context)
        self.tickets = Tickets(context, extra)
        self.files = FileDownloads(
            context, self.plugins.routing, self.tickets.holds_fetch, extra.for_fetch
        )
        self.strangers = Strangers(context.crawler, self.plugins.routing.withhold_logins)
        context.patch(after_default_headers, self.strangers.process_request)
        self.errors = DownloadErrors(self._meanings_of_errors())
        self.fetcher = Fetcher(context, self.files, self.errors)
        source: FileSource = BoundedSource(context, self.fetcher)
        if config.redis_url:
            source = redis.share(context, source, self.paces)
        self.loader = Loader(context, self.origins, source)

        self.items: Items | None = None
        if may_have_items(context):
            self.items = Items(context, pages, self.errors)
        self.reservations: Reservations | None = None
        if tdmrep.PURPOSES.intersection(config.purposes):
            self.reservations = Reservations(context, self.origins, self.loader, pages)
        self.audit: Audit | None = None
        if config.audit:
            self.audit = Audit(context, self.origins, self.tickets, pages)
        self.socks: SocksDownloads | None = None
        if self.plugins.browser_proxies:
            from ..integrations.playwright import socks

            self.socks = socks.SocksDownloads()
            context.after_tasks(self.socks.close)

    def _meanings_of_errors(self) -> list[FaultOf]:
        """What reads the errors of each optional handler."""
        meanings: list[FaultOf] = [aiohttp_fault, curl_fault, httpx_fault, zyte_fault]
        if self.plugins.browser_proxies:
            from ..integrations.playwright.errors import playwright_fault

            meanings.append(playwright_fault)
        return meanings

    async def rules(self, origin: Origin, page: Request) -> Rules:
        """The origin's rules, waited for in place."""
        rules = origin.current_rules or await self.loader.rules(origin, page)
        assert rules
        return rules

    async def verdict(self, url: str) -> Verdict:
        """What the rules say of `url`, with no turn taken and no record made."""
        self._context.open()
        request = Request(url)
        origin = self.origins.of(request)
        if not origin:
            return Verdict(allowed=True)
        rules = await self.rules(origin, request)
        if isinstance(rules, Failed):
            raise RobotsUnreachable(address_of(origin.name), rules.reason) from rules.cause
        objection = self.judge.objection(request, rules, may_rewrite=False)
        return objection.verdict if objection else rules.robots.explain(request.url)
