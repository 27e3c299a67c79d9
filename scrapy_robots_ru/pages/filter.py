"""Page rules applied to a page's items and links."""

from collections.abc import Callable
from functools import partial
from weakref import proxy

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from .. import metakeys
from ..config import Config
from ..events import Dropped, Events, Reason
from ..rules.page import PageRules
from ..rules.text import excerpt
from .links import Links, NofollowAnchors, anchors_if_any_is_nofollow
from .response import restrictions, without_blocks

Filter = Callable[[Response, object], bool]  # whether a page's output passes


class PageFilter:
    def __init__(self, crawler: Crawler, config: Config, events: Events) -> None:
        self._crawler = crawler
        self._config = config
        self._events = events
        self._names = [name.lower() for name in config.agents]

    def filter_for(self, response: Response) -> Filter:
        if self._is_exempt(response.request, response):
            return _unrestricted
        rules = restrictions(response, self._names, self._config.header_enabled)
        anchors = anchors_if_any_is_nofollow(response) if self._config.rel_nofollow else []
        if not (rules.noindex or rules.nofollow or anchors):
            return _unrestricted
        page = proxy(response)  # the filter is stored under the response, and must not keep it
        links = Links(page, self._crawler.spider)
        return partial(self._passes, rules, links, NofollowAnchors(page, anchors))

    def _passes(
        self,
        rules: PageRules,
        links: Links,
        anchors: NofollowAnchors,
        response: Response,
        output: object,
    ) -> bool:
        page, config = response.url, self._config
        if not isinstance(output, Request):
            if output is None or not rules.noindex:
                return True
            self._report(Reason.NOINDEX, page, rules.noindex_rule, rules.noindex_line, output)
            return config.dry_run
        output.meta[metakeys.SOURCE_PAGE] = page
        if output.meta.get(metakeys.DONT_OBEY_META_ROBOTS) or output not in links:
            return True
        if rules.nofollow and (config.nofollow_scope == "all" or links.is_external(output)):
            self._report(Reason.NOFOLLOW, page, rules.nofollow_rule, rules.nofollow_line, output)
        elif anchor := anchors.find(output):
            self._report(Reason.REL_NOFOLLOW, page, *anchor, output)
        else:
            return True
        return config.dry_run

    def _is_exempt(self, request: Request | None, response: Response) -> bool:
        """An enforcing crawl never sees a forbidden page, so a dry run reports nothing of it."""
        if request and (
            request.meta.get(metakeys.DONT_OBEY_META_ROBOTS)
            or request.meta.get(metakeys.WOULD_BE_DROPPED) == request.url
        ):
            return True
        return not self._config.sites.of_url(response.url).page_rules

    def _report(
        self, reason: Reason, page: str, rule: str | None, line: int | None, dropped: object = None
    ) -> None:
        request, item = (dropped, None) if isinstance(dropped, Request) else (None, dropped)
        url = request.url if request else page
        self._events.publish(Dropped(reason, url, page, rule, line, request, item))

    def check_file(self, request: Request, response: Response) -> None:
        """Raise if a media pipeline may not store it."""
        if self._is_exempt(request, response) or not self._config.header_enabled:
            return
        rules = restrictions(response, self._names, with_headers=True)
        if rules.noindex:
            page, rule = response.url, rules.noindex_rule
            self._report(Reason.NOINDEX, page, rule, rules.noindex_line, request)
            if not self._config.dry_run:
                raise IgnoreRequest(f"Not stored, because of {excerpt(rule or '')}")

    def strip_blocks(self, request: Request, response: Response) -> Response:
        if request.callback is NO_CALLBACK:  # files are saved as they are
            return response
        if self._is_exempt(request, response):
            return response
        stripped_response, stripped = without_blocks(response)
        if stripped:
            self._report(Reason.NOINDEX_BLOCK, response.url, stripped.mark, stripped.line)
        return response if self._config.dry_run else stripped_response


def _unrestricted(response: Response, output: object) -> bool:
    if isinstance(output, Request):
        output.meta[metakeys.SOURCE_PAGE] = response.url
    return True
