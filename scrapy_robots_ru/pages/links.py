"""Which of a page's requests are its links, and which links have rel=nofollow."""

import re
from functools import cached_property
from typing import cast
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

Anchor = tuple[str, str, int]  # href, rel, line


class Links:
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

    def nofollow_anchor(self, request: Request) -> tuple[str, int] | None:
        """If every link to the request's URL has rel=nofollow, the first one and its line."""
        anchor = self._by_url.get(canonicalize_url(request.url)) if self._anchors else None
        return (f'<a rel="{anchor[1]}">', anchor[2]) if anchor else None

    @cached_property
    def _by_url(self) -> dict[str, Anchor | None]:
        by_url: dict[str, Anchor | None] = {}
        spellings: dict[str, set[str]] = {}
        for anchor in self._anchors:
            href, rel, _ = anchor
            if href not in spellings:
                spellings[href] = _resolve(self._response, href)
            for url in spellings[href]:
                if _NOFOLLOW_WORD.search(rel):
                    by_url.setdefault(url, anchor)
                else:
                    by_url[url] = None
        return by_url

    def _is_form(self, url: str) -> bool:
        """Whether it submits one of the page's GET forms, as form2request does."""
        is_action = bool(self._actions) and _without_query(url) in self._actions
        return is_action and canonicalize_url(url) not in self._linked

    @cached_property
    def _actions(self) -> set[str]:
        return {
            _without_query(url)
            for form in elements(self._response, "form")
            if form.get("method", "").strip().lower() != "post"
            for url in _resolve(self._response, form.get("action", ""))
        }

    @cached_property
    def _linked(self) -> set[str]:
        tags = (tag for name in ("a", "area", "link") for tag in elements(self._response, name))
        hrefs = {tag.get("href", "") for tag in tags}
        return {url for href in hrefs for url in _resolve(self._response, href)}

    @cached_property
    def _own_urls(self) -> set[str]:
        """A retry asks for one of these. `retry_times` proves nothing: copied meta has it too."""
        response = self._response
        urls = [response.url]
        if response.request:
            urls += response.request.url, *response.meta.get("redirect_urls", ())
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
    encodings = {"utf-8"} if href.isascii() else {"utf-8", cast(TextResponse, response).encoding}
    try:
        return {canonicalize_url(safe_url_string(response.urljoin(href), it)) for it in encodings}
    except ValueError:  # no request can be made for it either
        return set()


def anchors_if_any_is_nofollow(response: Response) -> list[Anchor]:
    if not (0 in response.body or _NOFOLLOW.search(response.body)):
        return []
    tags = [*elements(response, "a"), *elements(response, "area")]
    links = (tag for tag in tags if "href" in tag.attrib)
    anchors = [(tag.get("href"), tag.get("rel", ""), tag.sourceline) for tag in links]
    return anchors if any(_NOFOLLOW_WORD.search(rel) for _, rel, _ in anchors) else []
