"""Page rules applied to a page's items and links."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary, proxy

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..base.events import Dropped, Reason
from ..context import Context, Part
from ..origins.targets import note_source
from ..rules.page import NO_RULES, PageRules
from ..rules.text import excerpt
from .links import Links, NofollowAnchors, anchors_if_any_is_nofollow
from .response import restrictions, without_blocks

Filter = Callable[[Response, object], bool]  # whether a page's output passes


class PageFilter(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._names = self._config.names_in_pages
        self._is_open = False
        self.reservations: WeakKeyDictionary[Request, str] = WeakKeyDictionary()  # by tdmrep.json
        self.has_own_page: Callable[[object, Response], object] = lambda item, carrier: False

    def open(self) -> None:
        self._is_open = True

    def read(
        self,
        request: Request | None,
        response: Response,
        is_file: bool = False,
        whole: bool = False,
    ) -> PageRules:
        """What the response says of its items and links, or of itself if it `is_file` to store."""
        config = self._config
        reservation = self.reservations.get(request) if request and config.purposes else None
        if response.status >= 400:  # its tags and headers are about the error page
            response = Response(response.url)
        spares_data = config.header_scope == "documents" and not is_file
        return restrictions(
            response,
            self._names,
            config.header_enabled,
            config.purposes,
            reservation,
            whole,
            spares_data,
        )

    def rules_of(
        self, request: Request | None, response: Response, is_file: bool = False
    ) -> PageRules:
        """Those that this crawl acts on."""
        if not self._is_open or self.exemption(request, response):
            return NO_RULES
        rules = self.read(request, response, is_file)
        return rules if self._config.meta_enabled else replace(rules, noindex=False, nofollow=False)

    def keeps(self, request: Request, response: Response) -> bool:
        """Whether the response's own rules let its items be kept."""
        is_file = request.callback is NO_CALLBACK
        return not objection_to_keeping(self.rules_of(request, response, is_file))

    def filter_for(self, response: Response) -> Filter:
        rules, anchors = self.rules_of(response.request, response), []
        if (
            self._config.rel_nofollow
            and response.status < 400
            and not self.exemption(response.request, response)
        ):
            anchors = anchors_if_any_is_nofollow(response)
        if rules.noindex:  # a spider that stores the page by itself gives us no item to drop
            self._stats.inc_value("robotstxt/noindex_pages")
        if not (rules.noindex or rules.nofollow or rules.refuses_use or anchors):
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
            if rules.noindex and self.has_own_page(output, response):
                rules = replace(rules, noindex=False)
            return self._may_keep(rules, page, output)
        note_source(output, page)
        if output.meta.get(metakeys.DONT_OBEY_META_ROBOTS) or output not in links:
            return True
        if rules.nofollow and (config.nofollow_scope == "all" or links.is_external(output)):
            self._report(Reason.NOFOLLOW, page, rules.nofollow_rule, rules.nofollow_line, output)
        elif anchor := anchors.find(output):
            self._report(Reason.REL_NOFOLLOW, page, *anchor, output)
        else:
            return True
        return False

    def exemption(self, request: Request | None, response: Response) -> str | None:
        """The meta key or setting that frees the response from page rules, if any."""
        if request and request.meta.get(metakeys.DONT_OBEY_META_ROBOTS):
            return metakeys.DONT_OBEY_META_ROBOTS
        site = self._config.sites.of_url(response.url)
        return None if site.page_rules else f"ROBOTS_SITES: {site}"

    def _may_keep(self, rules: PageRules, page: str, item_or_file: object) -> bool:
        if objection := objection_to_keeping(rules):
            self._report(objection[0], page, *objection[1:], item_or_file)
        return not objection

    def _report(
        self, reason: Reason, page: str, rule: str | None, line: int | None, dropped: object = None
    ) -> None:
        request, item = (dropped, None) if isinstance(dropped, Request) else (None, dropped)
        url = request.url if request else page
        self._events.publish(Dropped(reason, url, page, rule, line, request, item))

    def check_file(self, request: Request, response: Response) -> None:
        """Raise if a media pipeline may not store it."""
        rules = self.rules_of(request, response, is_file=True)
        if not self._may_keep(rules, response.url, request):
            rule = rules.noindex_rule if rules.noindex else rules.usage_rule
            raise IgnoreRequest(f"Not stored, because of {excerpt(rule or '')}")

    def strip_blocks(self, request: Request, response: Response) -> Response:
        if request.callback is NO_CALLBACK:  # files are saved as they are
            return response
        if self.exemption(request, response):
            return response
        stripped_response, stripped = without_blocks(response)
        if stripped:
            self._report(Reason.NOINDEX_BLOCK, response.url, stripped.mark, stripped.line)
        return stripped_response


def objection_to_keeping(rules: PageRules) -> tuple[Reason, str | None, int | None] | None:
    """Why what a page gives may not be kept, with the rule and its line."""
    if rules.noindex:
        return Reason.NOINDEX, rules.noindex_rule, rules.noindex_line
    return (Reason.USAGE, rules.usage_rule, rules.usage_line) if rules.refuses_use else None


def _unrestricted(response: Response, output: object) -> bool:
    if isinstance(output, Request):
        note_source(output, response.url)
    return True
