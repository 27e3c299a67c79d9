"""`scrapy robots check`: a row for each URL."""

from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from ..config import Config
from ..crawl import RobotsCrawl
from ..exceptions import RobotsForbidden, RobotsUnreachable
from ..pages.response import page_rules
from ..robotstxt.cache import CachedRobotsTxt
from ..robotstxt.errors import failure_of
from ..robotstxt.outcome import Failed
from ..rules.origin import origin_of
from ..rules.robotstxt import RobotsTxt, Verdict
from ..rules.text import printable
from ..verdict import Judge
from .session import for_each, request_for

Row = dict[str, Any]

_ANY_SITE = "http://site.invalid"


class Check:
    def __init__(
        self, urls: list[str], config: Config, draft: RobotsTxt | None, with_pages: bool
    ) -> None:
        self._urls = urls
        self._config = config
        self._draft = draft
        self._with_pages = with_pages
        self.needs_network = draft is None or with_pages
        self.led_to_forbidden = False
        self._requests = {
            url: request_for(_ANY_SITE + url if url[:1] == "/" and not self.needs_network else url)
            for url in urls
        }
        self._known: dict[str, RobotsTxt | Failed] = {}
        self._pages: dict[str, Row] = {}

    async def fetch(self, crawler: Crawler, crawl: RobotsCrawl) -> None:
        async def load(origin_and_page: tuple[str, Request]) -> None:
            rules = await crawl.loader.load(*origin_and_page)
            assert rules
            self._known[origin_and_page[0]] = (
                rules.robots if isinstance(rules, CachedRobotsTxt) else rules
            )

        async def fetch_page(url: str) -> None:
            self._pages[url] = await self._page(crawler, self._requests[url])

        if self._draft is None:
            origins = {_origin(request): request for request in self._requests.values()}
            await for_each(crawl, origins.items(), load)
        if self._with_pages:
            allowed = [url for url in self._requests if self._row(url)["allowed"]]
            await for_each(crawl, allowed, fetch_page)

    def rows(self) -> list[Row]:
        return [self._row(url) | self._pages.get(url, {}) for url in self._urls]

    def _row(self, url: str) -> Row:
        request = self._requests[url]
        robots = self._draft or self._known[_origin(request)]
        if isinstance(robots, Failed):
            error = RobotsUnreachable(_origin(request), robots.reason)
            return _verdict_row(url, Verdict(False), None) | {"error": str(error)}
        objection = Judge(self._config).objection_of(robots, request)
        is_forbidden = objection and not objection.verdict.allowed
        verdict = objection.verdict if objection and is_forbidden else robots.explain(request.url)
        clean_url = robots.clean_url(request.url, self._config.clean_param_keep)
        row = _verdict_row(url, verdict, robots.crawl_delay)
        if clean_url != request.url:
            row["clean_url"] = printable(clean_url.removeprefix(_ANY_SITE))
        return row

    async def _page(self, crawler: Crawler, request: Request) -> Row:
        """Through the middleware: the live robots.txt and its delay hold, even with a draft."""
        assert crawler.engine
        try:
            response = await crawler.engine.download_async(request.copy())
        except RobotsForbidden as error:
            self.led_to_forbidden = True
            return {"page": {"forbidden_by": f"{error.verdict.rule} (line {error.verdict.line})"}}
        except Exception as error:
            return {"error": f"cannot fetch {printable(request.url)}: {failure_of(error).reason}"}
        if not self._config.header_enabled:
            response.headers.pop("X-Robots-Tag", None)
        rules = page_rules(response, self._config.agents)
        return {
            "page": {
                "status": response.status,
                "noindex": rules.noindex,
                "nofollow": rules.nofollow,
                "noindex_rule": rules.noindex_rule,
                "nofollow_rule": rules.nofollow_rule,
                "directives": sorted(rules.directives),
            }
        }


def _origin(request: Request) -> str:
    return origin_of(request.url) or ""


def _verdict_row(url: str, verdict: Verdict, crawl_delay: float | None) -> Row:
    return {
        "url": printable(url),
        "allowed": verdict.allowed,
        "rule": verdict.rule,
        "line": verdict.line,
        "group": verdict.group,
        "crawl_delay": crawl_delay,
    }
