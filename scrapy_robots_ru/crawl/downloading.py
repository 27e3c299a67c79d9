"""The parts that get robots.txt and judge by it, whether the verdicts are enforced or not."""

from functools import partial

from scrapy import Request

from ..compat import patches
from ..context import Context, Part
from ..downloader.concurrency import BoundedSource, ExtraConcurrency
from ..downloader.gate import Gate
from ..downloader.replacements import note_replacement, refuse_other_errand
from ..downloader.tdmrep import Reservations
from ..downloader.ticket import Tickets
from ..exceptions import RobotsUnreachable
from ..fetching.download import FileDownloads
from ..fetching.fetch import Fetcher
from ..fetching.loader import Loader
from ..integrations import redis
from ..integrations.plugins import Plugins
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


class Downloading(Part):
    def __init__(self, context: Context, pages: PageFilter) -> None:
        super().__init__(context)
        self.pages = pages
        self.plugins = plugins = Plugins(context)
        self.paces = Paces(context)
        self.origins = Origins(context, self.paces)
        spellings = plugins.url_asked_for, plugins.url_on_the_wire
        self.judge = Judge(self._config, self._events, *spellings, self._engine.cache_will_answer)
        self.tickets = tickets = Tickets(context, ExtraConcurrency(context))
        tickets.before_closing.append(note_replacement)
        self.files = FileDownloads(
            context, plugins.routing, tickets.holds_fetch, tickets.extra.for_fetch
        )
        self.fetcher = Fetcher(context, self.files)
        source: FileSource = BoundedSource(context, self.fetcher)
        if self._config.redis_url:
            source = redis.share(context, source, self.paces)
        self.loader = Loader(context, self.origins, source)
        self.reservations = None
        if tdmrep.PURPOSES & {*self._config.purposes}:
            self.reservations = Reservations(context, self.origins, self.loader, pages)
        if plugins.browser_proxies:
            from ..integrations.playwright.socks import SocksDownloads

            context.after_tasks((socks := SocksDownloads()).close)
            context.patch(patches.wrap_transfers, socks.transfer)
        context.patch(patches.wrap_transfers, self.files.transfer)
        context.patch(patches.on_leaving, self.tickets.left)
        context.patch(patches.on_leaving, partial(refuse_other_errand, context))

    def follow_responses(self, gate: Gate) -> None:
        """Have the gate judge final URLs. Then come tdmrep.json and the audit, if they are on."""
        self._context.patch(patches.process_responses_last, gate.process_response)
        if self.reservations:
            gate.on_arrival.append(self.reservations.note)
        if self._config.audit:
            audit = Audit(self._context, self.origins, self.tickets, self.pages)
            self._context.patch(patches.process_responses_last, audit.process_response)

    async def rules(self, origin: Origin, page: Request) -> Rules:
        rules = origin.current_rules or await self.loader.rules(origin, page)
        assert rules
        return rules

    async def verdict(self, url: str) -> Verdict:
        self._context.open()
        request = Request(url)
        if not (origin := self.origins.of(request)):
            return Verdict(True)
        if isinstance(rules := await self.rules(origin, request), Failed):
            raise RobotsUnreachable(address_of(origin.name), rules.reason) from rules.cause
        objection = self.judge.objection(request, rules, may_rewrite=False)
        return objection.verdict if objection else rules.robots.explain(request.url)
