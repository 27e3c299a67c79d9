"""`scrapy robots check`: a row for each URL. Its memory grows with the origins, not the URLs."""

import math
import time
from collections.abc import Iterable
from functools import partial

from scrapy import Request
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.python import to_bytes

from ..base import metakeys
from ..base.config import Config
from ..base.events import Dropped, Events
from ..crawl import RobotsCrawl
from ..exceptions import RobotsForbidden, RobotsUnreachable
from ..fetching.errors import describe
from ..origins.origin import EXEMPT, CachedRobotsTxt, Rules
from ..origins.outcome import Failed, Fetched
from ..origins.own_requests import own_request, stranger
from ..origins.targets import origin_for
from ..origins.verdict import Judge
from ..pages.route import Route, route_of
from ..rules.page import NO_RULES
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt, printable
from .lines import BadLine, origin_in
from .row import FetchedPage, ForbiddenPage, Row
from .session import CommandError, request_for

_ANY_SITE = "http://site.invalid"


class Check:
    """Judges URLs by their sites' robots.txt or by a draft, and maybe by their pages too."""

    def __init__(
        self,
        config: Config,
        draft: bytes | None,
        *,
        with_pages: bool,
        arguments: Iterable[str] = (),
    ) -> None:
        self._config = config
        self._chosen_origins = set(map(origin_in, arguments))
        self._draft = None
        if draft is not None:
            robots = config.parse_robots_txt(draft)
            self._draft = CachedRobotsTxt.of(Fetched(200, draft, time.time()), robots)
        self.with_pages = with_pages
        self._offline_judge = Judge(config, Events())
        self._known: dict[str, Rules] = {}
        self.needs_network = draft is None or with_pages

    def offline_row(self, line: str | BadLine) -> Row:
        """Judge a line by the draft."""
        return self._row(line, self._request(line), self._offline_judge)

    async def row(self, line: str | BadLine, crawl: RobotsCrawl) -> Row:
        """Judge a line, and fetch what that takes."""
        downloading = crawl.downloading
        request = self._request(line)
        if isinstance(request, Request) and origin_in(line) not in self._chosen_origins:
            request = stranger(request.url, _headers_of_command(crawl.context.crawler.settings))
        if isinstance(request, Request) and not self._draft:
            name = self._origin(request)
            if name not in self._known:
                origin = downloading.origins.named(name)
                self._known[name] = await downloading.rules(origin, request)
        row = self._row(line, request, downloading.judge)
        if self.with_pages and row.is_allowed and isinstance(request, Request):
            await self._add_page(row, crawl, request)
        return row

    def _request(self, line: str | BadLine) -> Request | str:
        """The line's request, or what is wrong with the line."""
        if isinstance(line, BadLine):
            return line.error
        try:
            is_path = line[:1] == "/" and not self.needs_network
            return request_for(_ANY_SITE + line if is_path else line)
        except CommandError as error:
            return excerpt(str(error))

    def _origin(self, request: Request) -> str:
        return origin_for(request, self._config) or ""

    def _row(self, line: str | BadLine, request: Request | str, judge: Judge) -> Row:
        row = Row(printable(line.start if isinstance(line, BadLine) else line))
        if isinstance(request, str):
            row.error = request
            return row
        origin = self._origin(request)
        site = self._config.sites.of(origin)
        rules = (self._draft or self._known[origin]) if site.robotstxt else EXEMPT
        if isinstance(rules, Failed):
            row.is_unreachable = True
            row.error = str(RobotsUnreachable(origin, rules.reason))
            row.robots_status = rules.status
            return row
        robots = rules.robots
        objection = judge.objection(request, rules)
        if objection and not objection.verdict.allowed:
            row.verdict = objection.verdict
        else:
            row.verdict = robots.explain(request.url)
        row.crawl_delay = robots.crawl_delay if site.crawl_delay is None else site.crawl_delay
        if rules.file:
            row.robots_sha256 = rules.file.sha256
            if not self._draft:
                row.robots_status = rules.file.status
                row.robots_fetched_at = rules.file.fetched_at
        clean_url = robots.clean_url(request.url, self._config.clean_param_keep)
        if clean_url != request.url:
            row.clean_url = printable(clean_url.removeprefix(_ANY_SITE))
        row.robots_unreadable = rules.unreadable
        if site.key:
            row.site_settings = str(site)
        return row

    async def _add_page(self, row: Row, crawl: RobotsCrawl, request: Request) -> None:
        """Fetch the row's page. The live robots.txt and its delay hold, even with a draft."""
        engine = crawl.context.crawler.engine
        assert engine
        drops: list[Dropped] = []
        own = own_request(request.url, request)
        own.meta[metakeys.ON_DROP] = drops.append
        own.meta[metakeys.HTML_ONLY] = True
        download = partial(engine.download_async, own)
        try:
            response = await crawl.context.clock.unless_closing(download, timeout=math.inf)
        except RobotsForbidden as error:
            row.page = _forbidden_page(request, error.verdict, drops)
            return
        except Exception as error:
            row.error = f"cannot fetch {printable(request.url)}: {describe(error)}"
            return
        final = response.request or request
        rules = NO_RULES
        unread = None
        if self._config.sites.of_url(response.url).page_rules:
            origin = crawl.downloading.origins.of(final)
            unread = origin.cause_of_unread_tdmrep if origin else None
            rules = crawl.pages.read(None if unread else final, response, whole=True)
        route = route_of(request.url, final, response.url)
        row.page = FetchedPage(printable(response.url), route, response.status, rules, unread)


def _headers_of_command(settings: BaseSettings) -> dict[str, bytes]:
    """The headers that `-s` has given. Unlike the project's, they are meant for every URL."""
    name = "DEFAULT_REQUEST_HEADERS"
    if settings.getpriority(name) != SETTINGS_PRIORITIES["cmdline"]:
        return {}
    return {key: to_bytes(str(value)) for key, value in settings.getdict(name).items() if value}


def _forbidden_page(first: Request, verdict: Verdict, drops: list[Dropped]) -> ForbiddenPage:
    for drop in drops:
        if drop.request and not drop.objection.verdict.allowed:
            route = route_of(first.url, drop.request, drop.request.url)
            return ForbiddenPage(printable(drop.url), route, verdict)
    # No request of ours was stopped, so a service or a browser was led to a forbidden URL.
    return ForbiddenPage(printable(first.url), Route.DETOUR, verdict)
