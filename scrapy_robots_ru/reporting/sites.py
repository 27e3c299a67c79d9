"""ROBOTS_SUMMARY: what happened at each origin, as one JSON line."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..base.events import Blocked, Doubtful, LeftWaiting, RulesLoaded
from ..compat.patches import Download
from ..context import UPKEEP_INTERVAL, Context
from ..origins.cache import OriginAdded, OriginForgotten, Origins
from ..origins.targets import origin_for, page_behind
from ..pacing.refusal import is_refusal
from ..rules.origin import origin_of
from .jsonl import JsonLines
from .record import DropRecorded, is_by_robots_txt, site_of
from .tally import Tally


class SiteTallies:
    """Keeps a tally for each origin, and writes it as the origin is forgotten or the crawl ends."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._clock = context.clock
        self._config = context.config
        self._tallies: dict[str, Tally] = {}
        self._most_tallies = 2 * self._config.cache_size
        # A browser sends a request later than it gets it, and so reports its documents itself.
        self.is_for_browser: Callable[[Request], bool] = lambda _: False
        path = self._config.summary
        self._file = JsonLines(context, "ROBOTS_SUMMARY", path) if path else None
        if self._file:
            context.every(UPKEEP_INTERVAL, self._file.flush)
        on = context.events.on
        on(OriginAdded, lambda event: self._tally(event.origin.name).follow(event.origin))
        on(OriginForgotten, lambda event: self._finish(self._tallies.pop(event.origin.name)))
        on(Blocked, lambda event: self._tally(event.origin).note("blocked"))
        on(Doubtful, lambda event: self._tally(event.origin).note("doubtful"))
        on(RulesLoaded, self._rules_loaded)
        on(DropRecorded, self._dropped)
        on(LeftWaiting, self._left_waiting)
        context.after_tasks(self._close)

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        """Count a page as it goes to the download handler, and its answer."""
        if _is_for_rules(request) or self.is_for_browser(request):
            return download(request)
        return self._transfer_page(request, download)

    async def _transfer_page(self, request: Request, download: Download) -> Response:
        page = page_behind(request) or request
        self.count_sent(page, request)
        response = await download(request)
        self.count_answer(page, response)
        return response

    def count_sent(self, page: Request, request: Request) -> None:
        """Count a page that leaves now: `request`, or what a service or browser gets for it."""
        tally = self._tally_of(page)
        if tally:
            tally.count_sent(self._clock.now())
            if not page.meta.get(metakeys.DONT_OBEY_ROBOTSTXT):
                self._count_turn(tally, page.url, request)

    def count_answer(self, page: Request, response: Response) -> None:
        if is_refusal(response, self._config.backoff_statuses):
            tally = self._tally_of(page)
            if tally:
                self._count_refusal(tally, page.url)

    def count_waiting(self, origins: Origins) -> None:
        """Count the requests that have not been sent. The scheduler must still be open."""
        for name, count in origins.waiting():
            self._tally(name).left_waiting += count

    def _count_turn(self, tally: Tally, url: str, request: Request) -> None:
        """Count a request towards the time that the origin's Crawl-delay needs."""
        tally.turns += 1

    def _count_refusal(self, tally: Tally, url: str) -> None:
        tally.refusals += 1

    def _rules_loaded(self, event: RulesLoaded) -> None:
        if event.unreadable:
            self._tally(event.origin).note("unreadable")

    def _dropped(self, event: DropRecorded) -> None:
        record = event.record
        tally = None
        if event.request and is_by_robots_txt(record):  # the request has its Host header
            tally = self._tally_of(event.request)
        tally = tally or self._tally(site_of(record))
        tally.dropped[record["reason"]] = tally.dropped.get(record["reason"], 0) + 1
        if event.site_given_up == site_of(record):  # not so if a redirect has led there
            tally.note("unreachable")

    def _left_waiting(self, event: LeftWaiting) -> None:
        tally = self._tally_of(page_behind(event.request) or event.request)
        if tally:
            tally.left_waiting += 1

    def _tally_of(self, page: Request) -> Tally | None:
        """The tally of the page's origin, even if the page is exempt. None if it has no origin."""
        name = None
        with suppress(ValueError):  # a bad host
            name = origin_for(page, self._config) or origin_of(page.url)
        return self._tally(name) if name else None

    def _tally(self, name: str) -> Tally:
        """The tally of that origin, made on first use."""
        tally = self._tallies.get(name)
        if not tally:
            if len(self._tallies) >= self._most_tallies:
                self._finish_those_without_rules()
            tally = Tally(name)
            self._tallies[name] = tally
        return tally

    def _finish_those_without_rules(self) -> None:
        """Write and drop the tallies that have no `Origin`: no `OriginForgotten` will end them."""
        for tally in [each for each in self._tallies.values() if not each.origin]:
            self._finish(self._tallies.pop(tally.name))
        self._most_tallies = len(self._tallies) + self._config.cache_size

    def _finish(self, tally: Tally) -> None:
        if self._file:
            self._file.write(tally.record(self._context))

    def _close(self) -> None:
        for tally in self._tallies.values():
            self._finish(tally)
        if self._file:
            self._file.close()


def _is_for_rules(request: Request) -> bool:
    """Whether it is our request for a site's file, or anyone's for robots.txt.

    In a dry run, Scrapy's middleware asks for robots.txt too, and follows its redirects.
    """
    url = request.url
    if request.callback is NO_CALLBACK and request.meta.get("redirect_urls"):
        url = request.meta["redirect_urls"][0]
    is_robots_txt = url.endswith("/robots.txt") and urlsplit(url).path == "/robots.txt"
    return is_robots_txt or metakeys.FETCH_ID in request.meta
