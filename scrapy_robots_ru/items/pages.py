"""The page of a waiting item in the downloader: it is judged there, and no callback sees it."""

from collections import OrderedDict
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from ..base import metakeys
from ..base.clock import wake
from ..base.events import Dropped, Objection
from ..compat.queries import is_on_site
from ..context import Context
from ..downloader.replacements import carries
from ..exceptions import RobotsForbidden
from ..fetching.errors import DownloadErrors, describe
from ..fetching.fetch import MAX_REDIRECTS, TRY_AGAIN, redirect_target
from ..fetching.html_only import HtmlOnly
from ..origins.verdict import ban
from ..pacing.refusal import is_refusal
from ..pages.filter import PageFilter, objection_to_keeping
from ..rules.origin import origin_of
from ..rules.text import printable
from .requests import FORMAT, WaitingItem, make_storable, redirect_of
from .urls import urls_of
from .verdicts import Judged, after_a_detour, by_list, found_at, is_detour, unreadable

REMEMBERED = 20_000  # pages

_EXEMPTING = (metakeys.DONT_OBEY_ROBOTSTXT, metakeys.DONT_OBEY_META_ROBOTS, metakeys.ROBOTS_FETCH)
_FORESEEN = (IgnoreRequest, StopDownload)
_FAILED = (
    "The request for an item's page at %s has failed, so the item is dropped. If a downloader "
    "middleware raised this, note that such a request has none of its list's meta keys."
)


@dataclass
class _Visit:
    """One request for an item's page, while it is in the downloader."""

    url: str
    drops: list[Dropped] = field(default_factory=list)
    followers: list[Deferred[None]] = field(default_factory=list)  # wait for its verdict


class ItemPages:
    """Judges the pages that items wait for, and remembers the latest verdicts."""

    def __init__(self, context: Context, pages: PageFilter, errors: DownloadErrors) -> None:
        self._context = context
        self._errors = errors
        self._crawler = context.crawler
        self._clock = context.clock
        self._sites = context.config.sites
        self._backoff_statuses = context.config.backoff_statuses
        self._pages = pages
        self._verdicts: OrderedDict[str, Objection | None] = OrderedDict()
        self._visits: dict[Request, _Visit] = {}
        self._first_visits: dict[str, _Visit] = {}  # by URL
        self._html_only: HtmlOnly | None = None  # built on first use: it slows every download

    def known(self, url: str) -> Judged | None:
        """The verdict for a page that needs no request."""
        site = self._sites.of_url(url)
        if not site.robotstxt and not site.page_rules:
            return Judged(None)
        return Judged(self._verdicts[url]) if url in self._verdicts else None

    def note_spiders_page(self, request: Request, response: Response) -> None:
        """Remember a page that the crawl has fetched for its own sake."""
        is_exempt = any(request.meta.get(key) for key in _EXEMPTING)
        if (
            request.method == "GET"
            and not is_exempt
            and self._is_answer(response)
            and not _is_withheld(response)
        ):
            objection = self._objection(request, response)
            # A browser or a service may have been led to a captcha, which speaks only for itself.
            urls = {response.url.partition("#")[0]} if objection else urls_of(response)
            self._remember(objection, urls)

    async def prepare(self, request: Request) -> None:
        """Get a request ready for the downloader, or raise if its page is judged by now."""
        waiting: WaitingItem = request.meta[metakeys.ITEM]
        if waiting["version"] != FORMAT:
            raise Judged(None)
        request.callback = NO_CALLBACK  # middlewares must not take it for one of `parse`
        first = self._first_visits.get(request.url)
        if first:
            first.followers.append(Deferred())
            await self._clock.wait(first.followers[-1])
        for url in (waiting["url"], request.url):
            judged = self.known(url)
            if judged:
                raise found_at(url, request, judged)
        self._html_only = self._html_only or HtmlOnly(self._crawler)
        visit = _Visit(request.url)
        self._visits[request] = visit
        self._first_visits.setdefault(request.url, visit)
        request.meta[metakeys.ON_DROP] = visit.drops.append

    def outcome(self, result: object, request: Request) -> Request | Judged:
        """The verdict for a request that leaves the downloader, or the request that goes on."""
        make_storable(request)
        visit = self._visits.pop(request, None) or _Visit(request.url)
        try:
            return self._outcome(result, request, visit.drops)
        finally:
            if self._first_visits.get(visit.url) is visit:
                del self._first_visits[visit.url]
            for follower in visit.followers:
                wake(follower)

    def _outcome(self, result: object, request: Request, drops: list[Dropped]) -> Request | Judged:
        for drop in drops:  # what robots.txt had against the request
            if drop.objection.reason != "clean_param":
                return found_at(drop.url, request, Judged(drop.objection, drop.file))
        if isinstance(result, Failure):
            return self._of_error(result.value, request)
        if isinstance(result, Response):
            result = _redirect(request, result) or self._of_page(request, result)
        assert isinstance(result, Request | Judged)
        if isinstance(result, Judged):
            return result
        if metakeys.ITEM not in result.meta:  # a middleware has built a new request
            if result.callback is not NO_CALLBACK and not carries(result, request.url):
                return result  # a middleware fetches a token, say, and will send ours later
            result.meta[metakeys.ITEM] = request.meta[metakeys.ITEM]
            result.dont_filter = True
        make_storable(result)
        is_redirect = _redirects(result) > _redirects(request)
        reasons = result.meta.get("redirect_reasons", [])
        if is_redirect and result.url == request.url and reasons[-1:] == ["meta refresh"]:
            result.meta["dont_redirect"] = True  # or a page that reloads itself would loop
        if is_redirect and not is_on_site(self._crawler, result):
            return by_list(request.meta[metakeys.ITEM])
        return result

    def _of_error(self, error: BaseException | None, request: Request) -> Judged:
        if isinstance(error, Judged):
            return error
        if isinstance(error, RobotsForbidden):  # where a browser or a service was led
            return after_a_detour("another URL", ban(error.verdict), file=None)
        if not isinstance(error, Exception):
            return unreadable("its page: cancelled")
        is_foreseen = isinstance(error, _FORESEEN) or self._errors.is_of_the_network(error)
        if not is_foreseen and self._context.is_first(_FAILED, type(error).__name__):
            self._context.log.error(
                _FAILED, printable(origin_of(request.url) or ""), exc_info=error
            )
        return unreadable(f"its page: {describe(error)}")

    def _of_page(self, request: Request, response: Response) -> Judged:
        if not self._is_answer(response):
            return unreadable(f"its page answered HTTP {response.status}")
        objection = self._objection(request, response)
        waiting: WaitingItem = request.meta[metakeys.ITEM]
        if not _is_withheld(response):
            urls = {response.url.partition("#")[0]}
            if not objection or not is_detour(response.url, request):
                urls |= {waiting["url"], *urls_of(response)}
            self._remember(objection, urls)
        elif not objection:
            return by_list(waiting)
        return found_at(response.url, request, Judged(objection))

    def _is_answer(self, response: Response) -> bool:
        """Whether the response is the site's last word, and not a failure or a refusal."""
        status = response.status
        if status in TRY_AGAIN or is_refusal(response, self._backoff_statuses):
            return False
        return status < 300 or 400 <= status < 500

    def _objection(self, request: Request, response: Response) -> Objection | None:
        """What the page has against an item. X-Robots-Tag counts here even on JSON or CSV."""
        return objection_to_keeping(self._pages.rules_of(request, response, is_file=True))

    def _remember(self, objection: Objection | None, urls: set[str]) -> None:
        for url in urls:
            self._verdicts[url] = objection
            self._verdicts.move_to_end(url)
        while len(self._verdicts) > REMEMBERED:
            self._verdicts.popitem(last=False)


def _is_withheld(response: Response) -> bool:
    """Whether a login or a firewall has answered in the page's place."""
    return response.status >= 400 and response.status not in (404, 410)


def _redirects(request: Request) -> int:
    count: int = request.meta.get("redirect_times", 0)
    return count


def _redirect(request: Request, response: Response) -> Request | None:
    """Follow a redirect that RedirectMiddleware has left to the spider."""
    target = redirect_target(response.url, response)
    if not target or _redirects(request) >= MAX_REDIRECTS:
        return None
    redirect = redirect_of(request, target)
    redirect.meta["redirect_times"] = _redirects(request) + 1
    redirect.meta["redirect_reasons"] = [*request.meta.get("redirect_reasons", []), response.status]
    return redirect
