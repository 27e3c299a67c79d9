"""The verdict on one request: enforced, or in a dry run only reported."""

from contextlib import suppress

from scrapy import Request
from twisted.internet.defer import Deferred

from . import cleaning, metakeys
from .clock import Alarm, wake
from .config import Config
from .crawl import Sites
from .exceptions import CrawlClosing, RobotsForbidden, RobotsUnreachable
from .reporting.drops import Reporter
from .robotstxt.cache import Rules
from .robotstxt.outcome import Failed
from .rules.robotstxt import Verdict

DRY_RUN_PATIENCE = 0.5

_NO_ANSWER = Failed("no answer before the crawl closed", True)


class Judge:
    def __init__(self, config: Config, reporter: Reporter) -> None:
        self._config = config
        self._report = reporter.by_robots_txt
        self._pending = 0

    def decide(self, request: Request, origin: str, rules: Rules | Failed) -> Request | None:
        """Raise if the request may not be sent. Return another if Clean-param changes it."""
        if isinstance(rules, Failed):
            self._report("unreachable", request, Verdict(False), cause=rules.reason)
            raise RobotsUnreachable(origin, rules.reason) from rules.cause
        self._check(request, rules)
        if not (change := cleaning.cleaning_of(request, rules.robots, self._config)):
            return None
        url, directive = change
        self._check(request, rules, url)
        self._report("clean_param", request, directive, rules, clean_url=url)
        return cleaning.cleaned(request, url)

    def _check(self, request: Request, rules: Rules, clean_url: str | None = None) -> None:
        url = clean_url or request.url
        if not rules.robots.allowed(url):
            verdict = rules.robots.explain(url)
            self._report("disallow", request, verdict, rules, clean_url=clean_url)
            raise RobotsForbidden(verdict)

    async def rehearse(self, request: Request, origin: str, sites: Sites) -> None:
        """Report what `decide` would do. If robots.txt is slow to come, the request goes first."""
        if rules := sites.store.current(origin):
            self._note(request, origin, rules)
            return
        judged: Deferred[None] = Deferred()
        patience = Alarm(sites.clock, lambda: wake(judged))
        if self._pending < self._config.max_held:
            patience.set(DRY_RUN_PATIENCE - sites.store.loading_for(origin))
        sites.clock.spawn(self._note_later(request, origin, sites, judged))
        with suppress(CrawlClosing):
            await sites.clock.wait(judged)
        patience.cancel()

    async def _note_later(
        self, request: Request, origin: str, sites: Sites, judged: Deferred[None]
    ) -> None:
        self._pending += 1
        try:
            self._note(request, origin, await sites.store.load(origin, request))
        except CrawlClosing:
            self._note(request, origin, sites.store.last_known(origin) or _NO_ANSWER)
        finally:
            self._pending -= 1
            wake(judged)

    def _note(self, request: Request, origin: str, rules: Rules | Failed) -> None:
        try:
            self.decide(request, origin, rules)
        except (RobotsForbidden, RobotsUnreachable):
            request.meta[metakeys.WOULD_BE_DROPPED] = request.url
