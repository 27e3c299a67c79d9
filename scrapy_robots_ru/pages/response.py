"""Page rules and noindex blocks, read from a Scrapy response."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timezone
from typing import Protocol, TypeVar, cast

from parsel import Selector
from scrapy.http import HtmlResponse, Response, TextResponse, XmlResponse

from ..rules import page
from ..rules.agent import agent_names
from ..rules.markup import only_tags
from ..rules.noindex import Stripped, strip_blocks
from ..rules.page import NO_RULES, PageRules, Source, is_for_us, read_page_rules
from ..rules.page_usage import SIGNAL_HEADERS, by_directives, by_reservation, by_signals
from ..rules.tdmrep import NAME as TDM_NAME
from ..rules.tdmrep import PURPOSES as TDM_PURPOSES
from ..rules.tdmrep import TdmRep
from ..rules.usage import Denial, purposes_of

_R = TypeVar("_R", bound=Response)

RULE_HEADERS = ("X-Robots-Tag", TDM_NAME, *SIGNAL_HEADERS)

_NOINDEX = re.compile(rb"noindex", re.IGNORECASE)
_HTML_ROOT = re.compile(rb"<html[\s>]")
_STARTS_AS_HTML = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head)\b").match
_HAS_MARKUP = re.compile(rb"(?i)<(?:!doctype html|html|head|body|meta|title)\b").search
_DATA_TYPE = re.compile(
    rb"(?:application|text)/(?!xhtml)(?:.*[+-])?(?:(?:nd)?jsonl?|xml|csv)"
).fullmatch
_STARTS_AS_DATA = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:[\[{]\s*["{}\]]|(?:<\?.*?>\s*)?<(?:rss|feed)\b)'
).match
_DEEP = 250  # nested elements; libxml2 stops reading at 256
# A tag in a template has no effect. In the others it is text, which an older libxml2 still parses.
_IS_INERT = "ancestor::*[local-name() = 'template'] or ancestor::textarea or ancestor::title"


class Element(Protocol):
    """What we use of an lxml element. lxml comes without types."""

    attrib: Mapping[str, str]
    sourceline: int | None

    def xpath(self, query: str) -> list["Element"]: ...

    def __reversed__(self) -> Iterator["Element"]: ...


def page_rules(
    response: Response,
    agent: str | Iterable[str],
    *,
    purpose: str | Iterable[str] = (),
    tdmrep: bytes = b"",
) -> PageRules:
    """What the page's meta tags and headers ask of `agent`, and whether they refuse a `purpose`.

    `tdmrep` is the body of the site's /.well-known/tdmrep.json.
    """
    names = [name.lower() for name in agent_names(agent)]
    reservation = TdmRep(tdmrep).reservation(response.url) if tdmrep else None
    return restrictions(response, names, purposes_of(purpose), reservation, reads_all=True)


def restrictions(
    response: Response,
    names: list[str],
    purposes: Collection[str] = (),
    reservation: str | None = None,
    *,
    reads_all: bool = False,
    reads_header: bool = True,
    spares_data: bool = False,
) -> PageRules:
    """The response's rules for these names (in lower case) and purposes.

    `reservation` is what tdmrep.json says of the page. Unless it `reads_all`, a page that cannot
    restrict us is not parsed. If it `spares_data`, X-Robots-Tag on JSON and the like counts only
    where it names us.
    """
    response = _as_text_if_untyped(response)
    sources = _headers(response, "X-Robots-Tag") if reads_header else []
    if sources and spares_data and _is_data(response):
        sources = [line._replace(only_named=True) for line in sources]
    tdm_tags: list[Source] = []
    if is_html(response) and (
        reads_all or page.may_restrict(response.body, names, for_use=bool(purposes))
    ):
        for tag in _tags(response, [*names, TDM_NAME]):
            if is_for_us(tag.name or "", names):
                sources.append(tag)
            else:
                tdm_tags.append(tag)
    rules = read_page_rules(sources, names, datetime.now(timezone.utc)) if sources else NO_RULES
    if not purposes:
        return rules
    denial = _denial(response, sources, names, purposes)
    if not denial and TDM_PURPOSES.intersection(purposes):
        denial = by_reservation(reservation, _headers(response, TDM_NAME), tdm_tags)
    if not denial:
        return rules
    return replace(rules, refuses_use=True, usage_rule=denial.rule, usage_line=denial.line)


def _as_text_if_untyped(response: Response) -> Response:
    """A page that scrapy-zyte-api has given as bytes, for lack of headers, as HTML."""
    if isinstance(response, TextResponse) or "zyte-api" not in response.flags:
        return response
    text = TextResponse(response.url, headers=response.headers, body=response.body)
    return text if is_html(text) else response


def _denial(
    response: Response, sources: list[Source], names: list[str], purposes: Collection[str]
) -> Denial | None:
    """The Content-Usage header, or the directive such as noai, that denies one of our uses."""
    signals = [line for name in SIGNAL_HEADERS for line in _headers(response, name)]
    return by_signals(signals, purposes) or by_directives(
        sources, names, purposes, is_image=_may_be_image(response)
    )


def _content_type(response: Response) -> bytes:
    return (response.headers.get("Content-Type") or b"").lower()


def _is_data(response: Response) -> bool:
    """Whether it is JSON, a feed, CSV or XML. An API may label its JSON as a page."""
    kind = (_content_type(response) or b"text/").partition(b";")[0].strip()
    if _DATA_TYPE(kind):
        return not is_html(response)
    return kind.startswith(b"text/") and bool(_STARTS_AS_DATA(response.body, 0, 1024))


def _may_be_image(response: Response) -> bool:
    kind = _content_type(response)
    is_unknown = (not kind or b"octet-stream" in kind) and not isinstance(response, TextResponse)
    return is_unknown or kind.startswith(b"image/")


def is_html(response: Response) -> bool:
    """Whether a spider can select from it as HTML.

    Scrapy takes much HTML for plain text, and XHTML may be served as XML.
    """
    if isinstance(response, HtmlResponse):
        return True
    if isinstance(response, XmlResponse):
        return bool(_HTML_ROOT.search(response.body, 0, 1024))
    if not hasattr(type(response), "selector"):  # Splash has it without being a TextResponse
        return False
    kind = _content_type(response)
    looks_like_html = _STARTS_AS_HTML if kind else _HAS_MARKUP
    return b"html" in kind or bool(looks_like_html(response.body, 0, 4096))


def elements(response: Response, name: str) -> list[Element]:
    """The lxml elements of that name, from the tree that the spider gets too."""
    if not is_html(response):
        return []
    root = cast(TextResponse, response).selector.root
    if not hasattr(root, "xpath"):  # parsel takes a body that is valid JSON for JSON
        return []
    is_xml = isinstance(response, XmlResponse)
    if not is_xml and _may_be_cut(root):
        root = Selector(only_tags(response.text, name), type="html").root
    found: list[Element] = root.xpath(f"//*[local-name()='{name}']" if is_xml else f"//{name}")
    return found


def _may_be_cut(root: Element) -> bool:
    """Whether the tree ends so deep that libxml2 may have stopped reading there."""
    element = root
    for _ in range(_DEEP):
        last_child = next(reversed(element), None)
        if last_child is None:
            return False
        element = last_child
    return True


def _headers(response: Response, name: str) -> list[Source]:
    """Each line of the header."""
    if name not in response.headers:
        return []
    # scrapy-zyte-api keeps only the last of repeated headers, and all of them in the API's answer.
    api_response = getattr(response, "raw_api_response", None) or {}
    raw = api_response.get("httpResponseHeaders") or ()
    lines = [each["value"] for each in raw if each["name"].lower() == name.lower()]
    lines = lines or [line.decode("latin-1") for line in response.headers.getlist(name)]
    return [Source(line, header=name) for line in lines]


def _tags(response: Response, names: list[str]) -> Iterator[Source]:
    """The meta tags for these names, or for all robots."""
    for tag in elements(response, "meta"):
        name = tag.attrib.get("name", "")
        if is_for_us(name, names) and not tag.xpath(_IS_INERT):
            yield Source(_content_of(tag), name, tag.sourceline)


def _content_of(tag: Element) -> str:
    """A meta tag's content, as its author meant it."""
    attributes = tag.attrib
    content = attributes.get("content", attributes.get("value", ""))
    if content.startswith(tuple(page.CURLY_QUOTES)):  # its later words were read as attributes
        content = " ".join([content, *(name for name, value in attributes.items() if not value)])
    return content.removesuffix("/")  # of `content=noindex/>`


def strip_noindex(response: _R) -> _R:
    """`response` without the text of its noindex blocks; the same object if it has none."""
    return without_blocks(response)[0]


def without_blocks(response: _R) -> tuple[_R, Stripped | None]:
    """The response without its noindex blocks, and what was removed, if anything."""
    if not isinstance(response, TextResponse) or not is_html(response):
        return response, None
    body = response.body
    may_be_utf16 = b"\0" in body
    if not (may_be_utf16 or _NOINDEX.search(body)):
        return response, None
    # Where markup is ASCII, latin-1 gives back every other octet as it was, even a bad one.
    codec = response.encoding if b"\0" in "<".encode(response.encoding) else "latin-1"
    stripped = strip_blocks(body.decode(codec, "replace"))
    if stripped is None:
        return response, None
    return cast(_R, response.replace(body=stripped.html.encode(codec))), stripped
