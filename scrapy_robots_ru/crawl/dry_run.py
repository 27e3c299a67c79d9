"""ROBOTS_DRY_RUN: observers in the place of the enforcing parts. They make the same records."""

from contextlib import suppress
from weakref import WeakSet

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ..base import metakeys
from ..compat import patches
from ..context import Context
from ..downloader.gate import Gate
from ..downloader.ticket import Stage, Ticket
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.origin import Origin, Rules
from ..origins.outcome import Failed
from ..origins.targets import page_behind
from ..pages.filter import Filter, PageFilter
from ..rules.robotstxt import Verdict
from .downloading import Downloading

PATIENCE = 0.5  # for which a response waits for robots.txt, to know whether its page counts
_NO_ANSWER = Failed("no answer before the crawl closed", True)


class ObservedPages(PageFilter):
    """Reports what page rules would drop, and lets it all through."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.forbidden: WeakSet[Request] = WeakSet()  # an enforcing crawl never sees their pages
        self._log.warning(
            "ROBOTS_DRY_RUN is on: these rules are not enforced, and what they would drop is only "
            "counted and reported. Scrapy's own middleware follows ROBOTSTXT_OBEY, which is %s.",
            self._crawler.settings.getbool("ROBOTSTXT_OBEY"),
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
        super().__init__(context, downloading.tickets, self._let_through, self.check)
        assert isinstance(downloading.pages, ObservedPages)
        self._downloading = downloading
        self._forbidden = downloading.pages.forbidden
        self._unjudged = 0
        downloading.files.counts_responses = False
        context.patch(patches.process_responses_first, self._note_sent)
        self.on_arrival.append(self._settle)
        downloading.follow_responses(self)
        if proxies := downloading.plugins.browser_proxies:
            from ..integrations.playwright.watch import WatchedBrowser

            browser = WatchedBrowser(context, self._tickets, proxies, self.check)
            context.patch(patches.wrap_transfers, browser.transfer)

    async def _let_through(self, request: Request) -> None:
        downloading = self._downloading
        page = page_behind(request) or request
        if not (origin := downloading.origins.of(page)):
            return
        if metakeys.FETCH_ID in request.meta:  # the user's crawl would not have sent it
            downloading.judge.decide(page, origin, await downloading.rules(origin, page))
            return
        ticket = downloading.tickets.of(request, origin)
        ticket.page, ticket.stage = page, Stage.ADMITTED
        await self.check(request, page)

    def recover(self, request: Request, exception: Exception) -> Request | None:
        """Judge a request that Scrapy's middleware has stopped before ours could see it."""
        if patches.is_stock_ban(exception):
            self._stats.inc_value("robotstxt/forbidden", -1)  # our record counts it
            if metakeys.FETCH_ID in request.meta:
                raise RobotsForbidden(Verdict(False))
            if not self._tickets.get(request):
                self._clock.spawn(self.check(request, request))
        return super().recover(request, exception)

    async def check(self, request: Request, part: Request) -> None:
        """Judge `part`. If it is forbidden, an enforcing crawl would not get `request`."""
        if not (origin := self._downloading.origins.of(part)):
            return
        if rules := origin.current_rules:
            self._judge(request, part, origin, rules)
        elif self._unjudged < self._config.max_held:
            self._clock.spawn(self._judge_later(request, part, origin))
        else:
            await self._judge_later(request, part, origin)

    async def _settle(self, ticket: Ticket, response: Response) -> None:
        """Give the page's robots.txt a moment to arrive."""
        if (origin := self._downloading.origins.of(ticket.page)) and not origin.last_known:
            with suppress(CrawlClosing):
                await self._downloading.loader.end_of_attempt(origin, ticket.page, PATIENCE)

    def _note_sent(self, request: Request, response: Response) -> Response:
        if ticket := self._tickets.get(request):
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
