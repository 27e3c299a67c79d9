"""Which page an item names as its own."""

import re
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

from itemadapter import ItemAdapter, is_item
from scrapy import Request
from scrapy.http import Response
from w3lib.url import canonicalize_url, safe_url_string

from ..compat.queries import is_on_site
from ..context import Context
from ..pages.response import elements
from ..rules.origin import origin_of
from ..rules.page import NO_RULES, PageRules
from ..rules.text import excerpt

_MOST_FIELDS_NAMED = 30
_CANONICAL_HEADER = re.compile(r'<([^<>]*)>[^<]*\brel\s*=\s*"?canonical\b', re.IGNORECASE)


class NoPage(Enum):
    """Why an item has no other page to be judged by."""

    IS_ITS_SOURCE = auto()
    NO_URL = auto()
    OFFSITE = auto()


class _Restricted(NamedTuple):
    """A response's rules and canonical URLs, read before its callback could change the tree."""

    rules: PageRules
    canonical_urls: set[str]


class ItemUrls:
    """Finds the URL of each item's own page, and warns if no item has the field for it.

    An item's source is the response that gave it, the request that failed if an errback did, or
    None if it comes from `start`.
    """

    def __init__(self, context: Context, field: str) -> None:
        self._crawler = context.crawler
        self._log = context.log
        self._field = field
        self._restricted: WeakKeyDictionary[Response, _Restricted] = WeakKeyDictionary()
        self._has_met_field = False
        self._other_fields: set[str] = set()

    def note(self, response: Response, rules: PageRules) -> None:
        """Keep the rules of a response that restricts its items, for as long as it lives."""
        self._restricted[response] = _Restricted(rules, _canonical_urls(response))

    def rules_of(self, source: Response | Request | None) -> PageRules:
        """What the source has against its items."""
        restricted = self._restricted.get(source) if isinstance(source, Response) else None
        return restricted.rules if restricted else NO_RULES

    def page_of(self, item: object, source: Response | Request | None) -> str | NoPage:
        """The item's absolute URL, if it is that of another page which the crawl may visit."""
        url = _absolute(_text_of(self._value_of(item)), source)
        if not url:
            return NoPage.NO_URL
        if isinstance(source, Response) and self._is_url_of(source, url):
            return NoPage.IS_ITS_SOURCE
        return url if is_on_site(self._crawler, Request(url)) else NoPage.OFFSITE

    def has_own_page(self, item: object, response: Response) -> bool:
        """Whether the item will be judged by another page than the response that gave it."""
        return isinstance(self.page_of(item, response), str)

    def warn_if_no_item_had_the_field(self) -> None:
        if self._other_fields and not self._has_met_field:
            self._log.warning(
                'No item has the field "%s" that ROBOTS_ITEM_URL_FIELD names, so none was judged '
                "by its own page. The items have: %s.",
                self._field,
                ", ".join(sorted(self._other_fields)[:_MOST_FIELDS_NAMED]),
            )

    def _value_of(self, item: object) -> object:
        if not is_item(item):
            return None
        fields = ItemAdapter(item)
        if self._field in fields:
            self._has_met_field = True
            return fields[self._field]
        if len(self._other_fields) < _MOST_FIELDS_NAMED:
            self._other_fields.update(excerpt(str(name), 40) for name in fields)
        return None

    def _is_url_of(self, response: Response, url: str) -> bool:
        if url in urls_of(response):
            return True
        restricted = self._restricted.get(response)
        return restricted is not None and canonicalize_url(url) in restricted.canonical_urls


def urls_of(response: Response) -> set[str]:
    """The URL that was asked for, and the one that answered."""
    urls = [response.url, response.request.url] if response.request else [response.url]
    return {url.partition("#")[0] for url in urls}


def _text_of(value: object) -> str:
    """A field's value as a URL, or the empty string."""
    if isinstance(value, list) and len(value) == 1:  # as an item loader gives it
        value = value[0]
    if hasattr(value, "geturl"):  # from urllib.parse
        value = value.geturl()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    # Such as the URL classes of pydantic, yarl and httpx.
    return str(value) if isinstance(value, str) or hasattr(value, "scheme") else ""


def _absolute(text: str, source: Response | Request | None) -> str | None:
    """The http or https URL that the text stands for, without a fragment."""
    text = text.strip()
    if not text:
        return None
    try:
        if source is not None:
            base = source if isinstance(source, Response) else Response(source.url)
            text = base.urljoin(text)
        url = safe_url_string(text).partition("#")[0]
        return url if origin_of(url) else None
    except ValueError:
        return None


def _canonical_urls(response: Response) -> set[str]:
    """What the response gives as its rel=canonical, in a tag or a header."""
    header = b",".join(response.headers.getlist("Link")).decode("latin-1")
    hrefs = _CANONICAL_HEADER.findall(header)
    for link in elements(response, "link"):
        if "canonical" in link.attrib.get("rel", "").lower().split():
            hrefs.append(link.attrib.get("href", ""))
    urls = (_absolute(href, response) for href in hrefs)
    return {canonicalize_url(url) for url in urls if url}
