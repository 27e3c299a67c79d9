"""The parts that get robots.txt and judge by it, whether the verdicts are enforced or not."""

from functools import partial

from scrapy import Request

from ..compat import patches
from ..downloader.arrival import Arrival, Check
from ..downloader.concurrency import BoundedSource, ExtraConcurrency
from ..downloader.kept import KeptPages
from ..downloader.replacements import note_replacement, refuse_other_errand
from ..downloader.tdmrep import Reservations
from ..downloader.ticket import Tickets
from ..exceptions import RobotsUnreachable
from ..fetching.download import FileDownloads
from ..fetching.fetch import Fetcher
from ..fetching.loader import Loader
from ..integrations import playwright, redis
from ..integrations.services import Services
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt, Origin
from ..origins.outcome import Failed, FileSource
from ..origins.pace import Paces
from ..origins.verdict import Judge
from ..pages.filter import PageFilter
from ..reporting.audit import Audit
from ..reporting.progress import ProgressReporter
from ..rules import tdmrep
from ..rules.origin import address_of
from ..rules.robotstxt import Verdict
from .lifecycle import Lifecycle


class Downloading:
    def __init__(self, life: Lifecycle, pages: PageFilter) -> None:
        crawler, config, clock = life.crawler, life.config, life.clock
        engine, events = life.engine, life.events
        self._life = life
        self.pages = pages
        ProgressReporter(crawler, config, events)
        self.has_browser = playwright.is_configured(crawler.settings)
        self.services = services = Services(crawler.settings, engine, self.has_browser)
        self.paces = Paces(config, clock, events)
        self.origins = Origins(config, clock, self.paces)
        self.judge = Judge(
            config,
            events,
            services.url_asked_for,
            services.url_on_the_wire,
            engine.cache_will_answer,
        )
        extra = ExtraConcurrency(patches.ConcurrencyLimit(crawler, engine), config, clock, engine)
        self.tickets = Tickets(clock, engine, extra)
        self.tickets.before_closing.append(note_replacement)
        self.files = FileDownloads(
            crawler, clock, engine, services, self.tickets.holds_fetch, extra.for_fetch
        )
        self.fetcher = Fetcher(config, engine, events, self.files)
        source: FileSource = BoundedSource(self.fetcher, config, clock, engine)
        if config.redis_url:
            source, close = redis.share(crawler, config, clock, events, source, self.paces)
            life.after_tasks(close)
        self.loader = Loader(config, clock, self.origins, source, events)
        self.reservations = None
        if tdmrep.PURPOSES & {*config.purposes}:
            self.reservations = Reservations(config, self.origins, self.loader, pages)
        if self.has_browser:
            from ..integrations.playwright.socks import SocksDownloads

            life.after_tasks((socks := SocksDownloads()).close)
            life.patch(patches.wrap_transfers, socks.transfer)
        life.patch(patches.wrap_transfers, self.files.transfer)
        life.patch(patches.on_leaving, self.tickets.left)
        life.patch(patches.on_leaving, partial(refuse_other_errand, events))

    def follow_responses(self, check: Check) -> Arrival:
        """Have `check` judge final URLs. Then come tdmrep.json and the audit, if they are on."""
        life, tickets = self._life, self.tickets
        arrival = Arrival(tickets, check)
        life.patch(patches.process_responses_last, arrival.process_response)
        if self.reservations:
            arrival.steps.append(self.reservations.note)
        if life.config.audit:
            life.on_close(Audit(life.crawler, life.config, life.events, life.run).close)
            kept = KeptPages(life.config, life.events, self.origins, tickets, self.pages)
            life.patch(patches.process_responses_last, kept.process_response)
        return arrival

    async def rules(self, origin: Origin, page: Request) -> CachedRobotsTxt | Failed:
        rules = origin.current_rules or await self.loader.rules(origin, page)
        assert rules
        return rules

    async def verdict(self, url: str) -> Verdict:
        self._life.open()
        request = Request(url)
        if not (origin := self.origins.of(request)):
            return Verdict(True)
        if isinstance(rules := await self.rules(origin, request), Failed):
            raise RobotsUnreachable(address_of(origin.name), rules.reason) from rules.cause
        objection = self.judge.objection(request, rules, may_rewrite=False)
        return objection.verdict if objection else rules.robots.explain(request.url)
