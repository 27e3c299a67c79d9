"""Allow, forbid or rewrite: the one reading of robots.txt for the crawl and the command."""

from collections.abc import Callable

from scrapy import Request

from ..base import metakeys
from ..base.config import Config
from ..base.events import Dropped, Events, Objection, Reason, RobotsFile
from ..exceptions import RobotsForbidden, RobotsUnreachable
from ..rules.origin import address_of
from ..rules.robotstxt import RobotsTxt, Verdict, denies_use, explain_cleaning
from .origin import Origin, Rules
from .outcome import Failed
from .targets import page_behind, source_of


class Judge:
    """Gives a request its verdict by an origin's rules, and reports the drops.

    A download handler may send a URL in another spelling than the spider's, so both are judged.
    """

    def __init__(
        self,
        config: Config,
        events: Events,
        url_asked_for: Callable[[Request], str] = lambda each: each.url,
        url_on_the_wire: Callable[[Request], str] = lambda each: each.url,
        cache_will_answer: Callable[[Request], bool] = lambda _: False,
    ) -> None:
        self._config = config
        self._events = events
        self._url_asked_for = url_asked_for
        self._url_on_the_wire = url_on_the_wire
        self._cache_will_answer = cache_will_answer

    def decide(
        self, page: Request, origin: Origin, rules: Rules, *, may_rewrite: bool = False
    ) -> Request | None:
        """Judge the page, and record the drop if there is one.

        Returns None if it may be sent as it is, or the request to send in its place if Clean-param
        has changed its URL. Raises RobotsForbidden or RobotsUnreachable if it may not be sent.
        """
        is_our_own = metakeys.FETCH_ID in page.meta  # tdmrep.json: no refused use applies to it
        objection = self.objection(page, rules, may_rewrite=may_rewrite and not is_our_own)
        if not objection or (is_our_own and objection.reason == "usage"):
            return None
        if not is_our_own:
            self._record(objection, page, None if isinstance(rules, Failed) else rules.file)
        if isinstance(rules, Failed):
            raise RobotsUnreachable(address_of(origin.name), rules.reason) from rules.cause
        if not objection.verdict.allowed:
            raise RobotsForbidden(objection.verdict)
        # It goes through the scheduler again, so that Scrapy's own filter finds the duplicates.
        meta = {**page.meta, metakeys.ORIGINAL_URL: page.url}
        return page.replace(url=objection.clean_url, meta=meta)

    def _record(self, objection: Objection, page: Request, file: RobotsFile | None) -> None:
        """Report the drop. What a browser's page asks for again and again is reported once."""
        url = self._url_asked_for(page)
        source = source_of(page)
        drop = Dropped(objection, url=url, page=source, request=page, file=file)
        recorded = page.meta.get(metakeys.RECORDED, set())
        if metakeys.ON_DROP in page.meta:
            page.meta[metakeys.ON_DROP](drop)
        elif (objection.reason, url, source) not in recorded:
            recorded.add((objection.reason, url, source))
            self._events.publish(drop)

    def takes_no_turn(self, request: Request, origin: Origin) -> bool:
        """Whether the request will not reach its site: it is forbidden, rewritten or cached."""
        rules = origin.current_rules if origin.is_paced else None
        if not rules:
            return False
        page = page_behind(request)
        objection = self.objection(page or request, rules, may_rewrite=page is None)
        return bool(objection) or self.is_cached(request)

    def is_cached(self, request: Request) -> bool:
        """Whether HTTPCACHE will answer. A hit is remembered, so that its entry is read once."""
        if request.meta.get(metakeys.CACHED) != request.url:
            if not self._cache_will_answer(request):
                return False
            request.meta[metakeys.CACHED] = request.url
        return True

    def objection(
        self, request: Request, rules: Rules, *, may_rewrite: bool = True
    ) -> Objection | None:
        """Why the request may not be sent as it is."""
        if isinstance(rules, Failed):
            verdict = Verdict(allowed=False)
            url = self._url_asked_for(request)
            return Objection("unreachable", verdict, cause=rules.reason, unreachable_url=url)
        if rules.unreadable and self._config.forbids_unreadable:
            return Objection("unreadable", Verdict(allowed=False), cause=rules.unreadable)
        robots = rules.robots
        asked = self._url_asked_for(request)
        if not robots.allowed(asked):
            return ban(robots.explain(asked))
        if asked != request.url:
            return None
        sent = self._url_on_the_wire(request)
        if sent != request.url and not robots.allowed(sent):
            return ban(robots.explain(sent))
        if self._config.clean_param and may_rewrite and request.method == "GET":
            return self._objection_to_parameters(request, robots)
        return None

    def _objection_to_parameters(self, request: Request, robots: RobotsTxt) -> Objection | None:
        """The objection if Clean-param changes the URL: a rewrite, or a ban of the clean URL."""
        cleaned = explain_cleaning(robots, request.url, self._config.clean_param_keep)
        if cleaned.url == request.url or was_redirected_from(request, cleaned.url):
            return None
        if not robots.allowed(cleaned.url):
            return ban(robots.explain(cleaned.url), cleaned.url)
        return Objection("clean_param", cleaned.verdict, clean_url=cleaned.url)


def ban(verdict: Verdict, clean_url: str | None = None) -> Objection:
    """The objection for a rule of robots.txt that forbids."""
    reason: Reason = "usage" if denies_use(verdict) else "disallow"
    return Objection(reason, verdict, clean_url=clean_url)


def was_redirected_from(request: Request, url: str) -> bool:
    """Whether `url` is among the redirects that led to the request."""
    address = url.partition("#")[0]
    return any(hop.partition("#")[0] == address for hop in request.meta.get("redirect_urls", ()))
