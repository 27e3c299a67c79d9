"""Which of a page's requests are its links, and which links have rel=nofollow."""

import re
from functools import cached_property
from typing import NamedTuple, cast
from urllib.parse import urlsplit

from scrapy import FormRequest, Request, Spider
from scrapy.http import Response, TextResponse
from w3lib.html import strip_html5_whitespace
from w3lib.url import canonicalize_url, safe_url_string

from ..base import metakeys
from ..compat.queries import is_parsed_as_sitemap
from ..rules.origin import is_same_host
from .response import elements, is_html

_SITEMAP_ROOT = re.compile(rb"<(?:\w+:)?(?:urlset|sitemapindex)[\s>]")
_SITEMAP_FILE = re.compile(r"/robots\.txt$|\.xml\.gz$|sitemap[^/]*\.(?:txt|gz)$")
_NOFOLLOW = re.compile(rb"nofollow", re.IGNORECASE)
_NOFOLLOW_WORD = re.compile(r"(?<![^\s,])nofollow(?![^\s,])", re.IGNORECASE)


class Anchor(NamedTuple):
    """An <a> or <area> tag."""

    href: str
    rel: str
    line: int | None

    @property
    def is_nofollow(self) -> bool:
        return bool(_NOFOLLOW_WORD.search(self.rel))


class Links:
    """A page's links: its GET requests, but for retries, forms and the entries of a sitemap."""

    def __init__(self, response: Response, spider: Spider | None, anchors: list[Anchor]) -> None:
        self._response = response
        self._spider = spider
        self._anchors = anchors

    def __contains__(self, request: Request) -> bool:
        return (
            request.method == "GET"
            and not isinstance(request, FormRequest)
            and request.url.partition("#")[0] not in self._own_urls
            and not self._is_sitemap
            and not self._is_form(request.url)
        )

    def is_external(self, request: Request) -> bool:
        return not is_same_host(request.url, self._response.url)

    def nofollow_anchor(self, request: Request) -> Anchor | None:
        """If every link to the request's URL has rel=nofollow, the first one."""
        if not self._anchors:
            return None
        return self._nofollow_by_url.get(canonicalize_url(request.url))

    @cached_property
    def _nofollow_by_url(self) -> dict[str, Anchor | None]:
        """The first nofollow anchor of each URL, or None where any other anchor leads there."""
        by_url: dict[str, Anchor | None] = {}
        spellings: dict[str, set[str]] = {}
        for anchor in self._anchors:
            if anchor.href not in spellings:
                spellings[anchor.href] = _resolve(self._response, anchor.href)
            for url in spellings[anchor.href]:
                if anchor.is_nofollow:
                    by_url.setdefault(url, anchor)
                else:
                    by_url[url] = None
        return by_url

    def _is_form(self, url: str) -> bool:
        """Whether it submits one of the page's GET forms, as form2request does."""
        is_action = bool(self._form_actions) and _without_query(url) in self._form_actions
        return is_action and canonicalize_url(url) not in self._linked_urls

    @cached_property
    def _form_actions(self) -> set[str]:
        return {
            _without_query(url)
            for form in elements(self._response, "form")
            if form.attrib.get("method", "").strip().lower() != "post"
            for url in _resolve(self._response, form.attrib.get("action", ""))
        }

    @cached_property
    def _linked_urls(self) -> set[str]:
        tags = (tag for name in ("a", "area", "link") for tag in elements(self._response, name))
        hrefs = {tag.attrib.get("href", "") for tag in tags}
        return {url for href in hrefs for url in _resolve(self._response, href)}

    @cached_property
    def _own_urls(self) -> set[str]:
        """The URLs by which the page was asked for. A request for one of them is a retry.

        `retry_times` would prove nothing: copied meta has it too.
        """
        response = self._response
        urls = [response.url]
        if response.request:
            urls.append(response.request.url)
            urls.extend(response.meta.get("redirect_urls", ()))
            urls.append(response.meta.get(metakeys.ORIGINAL_URL, ""))
        return {url.partition("#")[0] for url in urls}

    @cached_property
    def _is_sitemap(self) -> bool:
        response = self._response
        return bool(
            (response.request and is_parsed_as_sitemap(self._spider, response.request))
            or _SITEMAP_FILE.search(urlsplit(response.url).path)
            or (not is_html(response) and _SITEMAP_ROOT.search(response.body, 0, 4096))
        )


def _without_query(url: str) -> str:
    return canonicalize_url(url).partition("?")[0]


def _resolve(response: Response, href: str) -> set[str]:
    """Each canonical URL that a request for `href` may have."""
    href = strip_html5_whitespace(href)
    # `response.follow` escapes a query in the page's encoding, a bare Request in UTF-8.
    encodings = {"utf-8"}
    if not href.isascii():
        encodings.add(cast(TextResponse, response).encoding)
    try:
        url = response.urljoin(href)
        return {canonicalize_url(safe_url_string(url, encoding)) for encoding in encodings}
    except ValueError:  # no request can be made for it either
        return set()


def anchors_if_any_is_nofollow(response: Response) -> list[Anchor]:
    """All the page's anchors, or none if there is no rel=nofollow to obey."""
    may_be_utf16 = b"\0" in response.body
    if not (may_be_utf16 or _NOFOLLOW.search(response.body)):
        return []
    tags = [*elements(response, "a"), *elements(response, "area")]
    links = (tag for tag in tags if "href" in tag.attrib)
    anchors = [
        Anchor(tag.attrib.get("href", ""), tag.attrib.get("rel", ""), tag.sourceline)
        for tag in links
    ]
    return anchors if any(anchor.is_nofollow for anchor in anchors) else []
