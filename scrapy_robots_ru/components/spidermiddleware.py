"""The spider middleware: page rules applied to items and links."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, proxy

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from .. import metakeys
from ..compat import queries
from ..config import Config, is_enabled
from ..pages import response as pages
from ..pages.links import Links, NofollowAnchors, anchors_if_any_is_nofollow
from ..reporting.drops import Reporter
from ..rules.page import PageRules

# Nearest to the engine, so that the output of every other middleware passes through us.
PRIORITY = 10

Filter = Callable[[Response, object], bool]  # whether a page's output passes


class MetaRobotsMiddleware:
    """NOINDEX drops a page's items, and NOFOLLOW its links."""

    def __init__(self, crawler: Crawler) -> None:
        if not is_enabled(crawler.settings):
            raise NotConfigured("ROBOTS_ENABLED is False")
        self._config = config = Config.from_settings(crawler.settings)
        if not config.meta_enabled:
            raise NotConfigured("ROBOTS_META_ENABLED is False")
        self._crawler = crawler
        self._names = [name.lower() for name in config.agents]
        self._report = Reporter.of(crawler, config).by_page
        self._filters: WeakKeyDictionary[Response, Filter] = WeakKeyDictionary()
        if config.strip_noindex:
            crawler.signals.connect(self._open, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MetaRobotsMiddleware:
        return cls(crawler)

    def process_spider_input(self, response: Response) -> None:
        # Before the callback, which may change the tree that it shares with us.
        self._filters[response] = self._filter_for(response)

    def process_spider_output(self, response: Response, result: Iterable[Any]) -> Iterator[Any]:
        passes = self._filters.get(response) or self._filter_for(response)
        yield from (output for output in result if passes(response, output))

    async def process_spider_output_async(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        passes = self._filters.get(response) or self._filter_for(response)
        async for output in result:
            if passes(response, output):
                yield output

    def _filter_for(self, response: Response) -> Filter:
        if response.request and _is_exempt(response.request):
            return _unrestricted
        rules = pages.restrictions(response, self._names, self._config.header_enabled)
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
            self._report("noindex", page, rules.noindex_rule, rules.noindex_line, output)
            return config.dry_run
        output.meta[metakeys.SOURCE_PAGE] = page
        if output.meta.get(metakeys.DONT_OBEY_META_ROBOTS) or output not in links:
            return True
        if rules.nofollow and (config.nofollow_scope == "all" or links.is_external(output)):
            self._report("nofollow", page, rules.nofollow_rule, rules.nofollow_line, output)
        elif anchor := anchors.find(output):
            self._report("rel_nofollow", page, *anchor, output)
        else:
            return True
        return config.dry_run

    def _open(self) -> None:
        # A spider middleware cannot replace the response.
        queries.process_responses_last(self._crawler, self._strip_blocks)

    def _strip_blocks(self, request: Request, response: Response) -> Response:
        if request.callback is NO_CALLBACK or _is_exempt(request):  # files are saved as they are
            return response
        stripped_response, stripped = pages.without_blocks(response)
        if stripped:
            self._report("noindex_block", response.url, stripped.mark, stripped.line)
        return response if self._config.dry_run else stripped_response


def _unrestricted(response: Response, output: object) -> bool:
    if isinstance(output, Request):
        output.meta[metakeys.SOURCE_PAGE] = response.url
    return True


def _is_exempt(request: Request) -> bool:
    """An enforcing crawl never sees a forbidden page, so a dry run reports nothing of it."""
    return (
        bool(request.meta.get(metakeys.DONT_OBEY_META_ROBOTS))
        or request.meta.get(metakeys.WOULD_BE_DROPPED) == request.url
    )
