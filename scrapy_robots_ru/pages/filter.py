"""Page rules applied to a page's items and links."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol
from weakref import WeakKeyDictionary, proxy

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..base.events import Dropped, FilePassed, Objection, Reason
from ..context import Context
from ..origins.targets import note_source
from ..rules.page import NO_RULES, PageRules
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt
from .links import Links, anchors_if_any_is_nofollow
from .response import restrictions, without_blocks

Filter = Callable[[Response, object], bool]  # whether a page's output passes


class OwnPages(Protocol):
    """Knows which items are judged by a page of their own, in place of their list."""

    def note(self, response: Response, rules: PageRules) -> None: ...

    def has_own_page(self, item: object, response: Response) -> bool: ...


class PageFilter:
    """Reads the rules of responses by this crawl's settings, and drops what they close."""

    def __init__(self, context: Context) -> None:
        self._crawler = context.crawler
        self._config = context.config
        self._events = context.events
        self._stats = context.stats
        self._names = [name.lower() for name in (*self._config.agents, *self._config.also_obey)]
        self.is_on = False  # until the spider middleware is built
        self.reservations: WeakKeyDictionary[Request, str] = WeakKeyDictionary()  # by tdmrep.json
        self.own_pages: OwnPages | None = None  # with ROBOTS_ITEM_URL_FIELD

    def read(
        self,
        request: Request | None,
        response: Response,
        *,
        is_file: bool = False,
        whole: bool = False,
    ) -> PageRules:
        """What the response says of its items and links, or of itself if it `is_file` to store.

        `whole` also finds the directives that restrict nothing, at the cost of a parse.
        """
        config = self._config
        reservation = self.reservations.get(request) if request and config.purposes else None
        if response.status >= 400:  # its tags and headers are about the error page
            response = Response(response.url)
        return restrictions(
            response,
            self._names,
            config.purposes,
            reservation,
            reads_all=whole,
            reads_header=config.header_enabled,
            spares_data=config.header_scope == "documents" and not is_file,
        )

    def rules_of(
        self, request: Request | None, response: Response, *, is_file: bool = False
    ) -> PageRules:
        """The response's rules that this crawl acts on."""
        if not self.is_on or self.exemption(request, response):
            return NO_RULES
        rules = self.read(request, response, is_file=is_file)
        return rules if self._config.meta_enabled else replace(rules, noindex=False, nofollow=False)

    def keeps(self, request: Request, response: Response) -> bool:
        """Whether the response's own rules let its items be kept."""
        is_file = request.callback is NO_CALLBACK
        return not objection_to_keeping(self.rules_of(request, response, is_file=is_file))

    def filter_for(self, response: Response) -> Filter:
        """Read the response's rules now, and return the test for each thing that it gives."""
        rules = self.rules_of(response.request, response)
        anchors = []
        reads_anchors = self._config.rel_nofollow and response.status < 400
        if reads_anchors and not self.exemption(response.request, response):
            anchors = anchors_if_any_is_nofollow(response)
        if rules.noindex:  # a spider that stores the page by itself gives us no item to drop
            self._stats.inc_value("robotstxt/noindex_pages")
        if self.own_pages and (rules.noindex or rules.refuses_use):
            self.own_pages.note(response, rules)
        if not (rules.noindex or rules.nofollow or rules.refuses_use or anchors):
            return _unrestricted
        page = proxy(response)  # the filter is stored under the response, and must not keep it
        return partial(self._passes, rules, Links(page, self._crawler.spider, anchors))

    def _passes(self, rules: PageRules, links: Links, response: Response, output: object) -> bool:
        if isinstance(output, Request):
            note_source(output, response.url)
            objection = self._link_objection(rules, links, output)
        else:
            if rules.noindex and self.own_pages and self.own_pages.has_own_page(output, response):
                rules = replace(rules, noindex=False)
            objection = objection_to_keeping(rules)
        if objection:
            self._report(objection, response.url, output)
        return not objection

    def _link_objection(self, rules: PageRules, links: Links, link: Request) -> Objection | None:
        if link.meta.get(metakeys.DONT_OBEY_META_ROBOTS) or link not in links:
            return None
        if rules.nofollow and (self._config.nofollow_scope == "all" or links.is_external(link)):
            return _objection("nofollow", rules.nofollow_rule, rules.nofollow_line)
        anchor = links.nofollow_anchor(link)
        if anchor:
            return _objection("rel_nofollow", f'<a rel="{anchor.rel}">', anchor.line)
        return None

    def exemption(self, request: Request | None, response: Response) -> str | None:
        """The meta key or setting that frees the response from page rules, if any."""
        if request and request.meta.get(metakeys.DONT_OBEY_META_ROBOTS):
            return metakeys.DONT_OBEY_META_ROBOTS
        site = self._config.sites.of_url(response.url)
        return None if site.page_rules else f"ROBOTS_SITES: {site}"

    def _report(self, objection: Objection, page: str, dropped: object = None) -> None:
        if isinstance(dropped, Request):
            self._events.publish(Dropped(objection, dropped.url, page, request=dropped))
        else:
            self._events.publish(Dropped(objection, page, page, item=dropped))

    def check_file(self, request: Request, response: Response) -> None:
        """Raise if a media pipeline may not store this file."""
        objection = objection_to_keeping(self.rules_of(request, response, is_file=True))
        if objection:
            self._report(objection, response.url, request)
            raise IgnoreRequest(f"Not stored, because of {excerpt(objection.verdict.rule or '')}")
        if response.status < 300:
            self._events.publish(FilePassed(response.url))

    def strip_blocks(self, request: Request, response: Response) -> Response:
        """The page without its noindex blocks. Files are saved as they are."""
        if request.callback is NO_CALLBACK or self.exemption(request, response):
            return response
        stripped_response, stripped = without_blocks(response)
        if stripped:
            self._report(_objection("noindex_block", stripped.mark, stripped.line), response.url)
        return stripped_response


def objection_to_keeping(rules: PageRules) -> Objection | None:
    """Why what a page gives may not be kept."""
    if rules.noindex:
        return _objection("noindex", rules.noindex_rule, rules.noindex_line)
    if rules.refuses_use:
        return _objection("usage", rules.usage_rule, rules.usage_line)
    return None


def _objection(reason: Reason, rule: str | None, line: int | None) -> Objection:
    return Objection(reason, Verdict(allowed=False, rule=rule, line=line))


def _unrestricted(response: Response, output: object) -> bool:
    """The filter of a page that asks for nothing."""
    if isinstance(output, Request):
        note_source(output, response.url)
    return True
