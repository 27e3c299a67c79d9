"""ROBOTS_DRY_RUN: observers in the place of the enforcing parts. They make the same records."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ..base import metakeys
from ..compat import patches
from ..context import Context
from ..downloader.gate import ArrivalStep, Gate, Steps
from ..downloader.ticket import Stage, Ticket
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.origin import Origin, Rules
from ..origins.outcome import Failed
from ..origins.targets import page_behind
from ..pages.filter import Filter, PageFilter
from ..rules.robotstxt import Verdict
from .downloading import Downloading

if TYPE_CHECKING:
    from ..integrations.playwright.pages import BrowserPages

PATIENCE = 0.5  # seconds that a response waits for robots.txt, which may forbid its page
_NO_ANSWER = Failed("no answer before the crawl closed", is_transient=True)


class ObservedPages(PageFilter):
    """Reports what page rules would drop, and lets it all through."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.forbidden: WeakSet[Request] = WeakSet()  # an enforcing crawl never sees their pages
        context.log.warning(
            "ROBOTS_DRY_RUN is on: these rules are not enforced, and what they would drop is only "
            "counted and reported. Scrapy's own middleware follows ROBOTSTXT_OBEY, which is %s.",
            context.crawler.settings.getbool("ROBOTSTXT_OBEY"),
        )

    def exemption(self, request: Request | None, response: Response) -> str | None:
        is_forbidden = request is not None and request in self.forbidden
        return "ROBOTS_DRY_RUN" if is_forbidden else super().exemption(request, response)

    def keeps(self, request: Request, response: Response) -> bool:
        return request not in self.forbidden and super().keeps(request, response)

    def filter_for(self, response: Response) -> Filter:
        passes = super().filter_for(response)
        return lambda response, output: passes(response, output) or True

    def check_file(self, request: Request, response: Response) -> None:
        with suppress(IgnoreRequest):
            super().check_file(request, response)

    def strip_blocks(self, request: Request, response: Response) -> Response:
        super().strip_blocks(request, response)
        return response


class Observer(Gate):
    """Judges each request when its rules have come, and holds none up for them."""

    def __init__(self, context: Context, downloading: Downloading) -> None:
        on_arrival: list[ArrivalStep] = [self._settle]
        if downloading.reservations:
            on_arrival.append(downloading.reservations.note)
        steps: Steps = self._let_through
        if downloading.items:
            steps = partial(downloading.items.admit, steps)
        super().__init__(downloading.tickets, steps, self.check, on_arrival)
        assert isinstance(downloading.pages, ObservedPages)
        self._clock = context.clock
        self._stats = context.stats
        self._max_held = context.config.max_held
        self._downloading = downloading
        self._forbidden = downloading.pages.forbidden
        self._unjudged = 0
        if downloading.items:
            downloading.items.observe(self.check, self._forbidden)
        downloading.files.counts_responses = False
        self.browser: BrowserPages | None = None
        proxies = downloading.plugins.browser_proxies
        if proxies:
            from ..integrations.playwright.watch import WatchedBrowser

            self.browser = WatchedBrowser(context, self._tickets, proxies, self.check)

    async def _let_through(self, request: Request) -> None:
        downloading = self._downloading
        page = page_behind(request) or request
        origin = downloading.origins.of(page)
        if not origin:
            return
        if metakeys.FETCH_ID in request.meta:  # the user's crawl would not have sent it
            downloading.judge.decide(page, origin, await downloading.rules(origin, page))
            return
        ticket = downloading.tickets.of(request, origin)
        ticket.page = page
        ticket.stage = Stage.ADMITTED
        await self.check(request, page)

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """Judge a request that Scrapy's middleware has stopped before ours could see it."""
        if patches.is_stock_ban(exception):
            self._stats.inc_value("robotstxt/forbidden", -1)  # our record counts it
            if metakeys.FETCH_ID in request.meta:
                raise RobotsForbidden(Verdict(allowed=False))
            if not self._tickets.get(request):
                self._clock.spawn(self.check(request, request))
        return super().recover(request, exception)

    async def check(self, request: Request, part: Request) -> None:
        """Judge `part`: the request itself, or what is fetched for it. A ban marks `request`."""
        origin = self._downloading.origins.of(part)
        if not origin:
            return
        rules = origin.current_rules
        if rules:
            self._judge(request, part, origin, rules)
        elif self._unjudged < self._max_held:
            self._clock.spawn(self._judge_later(request, part, origin))
        else:
            await self._judge_later(request, part, origin)

    async def _settle(self, ticket: Ticket, response: Response) -> None:
        """Give the page's robots.txt a moment to arrive."""
        origin = self._downloading.origins.of(ticket.page)
        if origin and not origin.last_known:
            with suppress(CrawlClosing):
                await self._downloading.loader.end_of_attempt(origin, ticket.page, PATIENCE)

    def note_sent(self, request: Request, response: Response) -> Response:
        ticket = self._tickets.get(request)
        if ticket:
            ticket.stage = Stage.SENT  # or its redirect would be taken for a service's request
        return response

    async def _judge_later(self, request: Request, part: Request, origin: Origin) -> None:
        self._unjudged += 1
        rules = None
        with suppress(CrawlClosing):
            rules = await self._downloading.loader.rules(origin, part)
        self._unjudged -= 1
        self._judge(request, part, origin, rules or origin.last_known or _NO_ANSWER)

    def _judge(self, request: Request, part: Request, origin: Origin, rules: Rules) -> None:
        if request not in self._forbidden:
            try:
                self._downloading.judge.decide(part, origin, rules, may_rewrite=part is request)
            except IgnoreRequest:
                self._forbidden.add(request)
