"""Builds every request of our own, from what the spider's request says of how to get there.

Each thing that is passed on is named here. The rest may be a body, a query or a secret.
"""

from collections.abc import Mapping
from typing import TypedDict
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.http import Headers
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.python import to_bytes
from w3lib.http import basic_auth_header

from ..base import metakeys
from ..compat.queries import proxy_of
from ..rules.origin import host_of, origin_of

_WAY = (
    "bindaddress",
    "cookiejar",
    "dont_merge_cookies",
    "dont_proxy",
    "impersonate",
    "zyte_api_default_params",
    "zyte_api_session_enabled",
)
_BROWSER = ("playwright", "playwright_context", "playwright_context_kwargs")
_CONTEXT_LOGIN = ("extra_http_headers", "http_credentials")  # a browser gives them to any site
_HTTP_AUTH = ("http_user", "http_pass")

_CURL_META = ("impersonate_args", "impersonate_curl_options")
_CURL_WAY = (
    "akamai",
    "connect_to",
    "default_headers",
    "dns_servers",
    "doh_url",
    "extra_fp",
    "http_version",
    "impersonate",
    "interface",
    "ipresolve",
    "ja3",
    "resolve",
    "verify",
)
_CURL_LOGIN = ("cert",)  # not its `cookies`, which would follow a redirect to any site

_ZYTE_WAY = ("device", "geolocation", "httpResponseBody", "httpResponseHeaders", "ipType")
_ZYTE_BROWSER = ("browserHtml", "javascript")
_ZYTE_SESSION = ("session", "sessionContext", "sessionContextParameters")

# The starts of the names that say who asks, for what, and by which way.
_HARMLESS_HEADERS = (b"accept", b"from", b"host", b"proxy-", b"sec-", b"user-agent")

_CONDITIONS = {
    b"if-match",
    b"if-modified-since",
    b"if-none-match",
    b"if-range",
    b"if-unmodified-since",
    b"range",
}


class _CurlArgs(TypedDict, total=False):
    """What we read of `impersonate_args`."""

    auth: tuple[str, str]
    headers: Mapping[str, str]


def own_request(url: str, like: Request, *, renders: bool = False) -> Request:
    """A plain GET for `url` through the proxy, service and cookie jar of `like`.

    It has the credentials of `like` only at the same origin. If it `renders`, it takes the
    browser too.
    """
    is_same_origin = _is_same_origin(url, like.url)
    meta, headers = proxy_of(like)
    meta |= _only(like.meta, _WAY)
    if renders:
        meta |= _browser_meta(like, is_same_origin=is_same_origin)
    meta |= _curl_meta(like, is_same_origin=is_same_origin)
    meta |= _zyte_meta(like, renders=renders, is_same_origin=is_same_origin)
    meta[metakeys.OWN] = True
    meta |= _only(like.meta, (metakeys.LIST_ORIGIN,))
    if agent := _header(like, "User-Agent"):
        headers["User-Agent"] = agent
    if is_same_origin:
        meta |= _http_auth_meta(like)
        if authorization := _authorization(like):
            headers["Authorization"] = authorization
        if host := like.headers.get("Host"):
            headers["Host"] = host
    return Request(url, callback=NO_CALLBACK, headers=headers, meta=meta)


def remove_conditions(request: Request) -> None:
    """Remove the headers that could bring a 304 or a part of the body.

    A project may add them to every request, so this must come after the middlewares.
    """
    for name in list(request.headers):
        if name.lower() in _CONDITIONS:
            del request.headers[name]


def remove_default_logins(request: Request, defaults: Headers) -> None:
    """Remove what DEFAULT_REQUEST_HEADERS has added, if only a list has led us to this site.

    The spider may never send those headers there. Any of them may be a key, whatever its name.
    """
    list_origin = request.meta.get(metakeys.LIST_ORIGIN)
    if not list_origin or is_own_site(request.url, list_origin):
        return
    for name in defaults:
        is_default = request.headers.get(name) == defaults.get(name)
        if is_default and not name.lower().startswith(_HARMLESS_HEADERS):
            request.headers.pop(name, None)


def is_own_site(url: str, page_url: str) -> bool:
    """Whether the project's middlewares may log in there: a site may move to https, or to www."""
    origin = origin_of(url) or ""
    own = origin_of(page_url) or ""
    shorter, longer = sorted((f".{host_of(origin)}", f".{host_of(own)}"), key=len)
    return origin == own or (origin.startswith("https:") and longer.endswith(shorter))


def _is_same_origin(url: str, other: str) -> bool:
    try:
        origin = origin_of(url)
        return origin is not None and origin == origin_of(other)
    except ValueError:  # a bad host
        return False


def _only(mapping: Mapping[str, object], keys: tuple[str, ...]) -> dict[str, object]:
    return {key: mapping[key] for key in keys if key in mapping}


def _header(like: Request, name: str) -> bytes | None:
    """A header of `like`, in any of the places where a plug-in takes one. Theirs come first."""
    of_curl = _curl_args(like).get("headers")
    given = list(of_curl.items()) if isinstance(of_curl, Mapping) else []
    for meta_key in ("zyte_api", "zyte_api_automap"):
        params = like.meta.get(meta_key)
        custom = params.get("customHttpRequestHeaders") if isinstance(params, dict) else None
        if isinstance(custom, list):
            given += [(each.get("name"), each.get("value")) for each in custom]
    for key, value in given:
        if value and to_bytes(key).lower() == name.lower().encode():
            return to_bytes(value)
    return like.headers.get(name)


def _authorization(like: Request) -> bytes | None:
    """The credentials of `like` as a header, which Scrapy removes on a redirect to another site."""
    if header := _header(like, "Authorization"):
        return header
    if login := _curl_args(like).get("auth"):
        user, password = login
        return basic_auth_header(user, password, "utf-8")
    url = urlsplit(like.url)
    if url.username is not None:
        return basic_auth_header(unquote(url.username), unquote(url.password or ""), "utf-8")
    return None


def _http_auth_meta(like: Request) -> dict[str, object]:
    """HttpAuthMiddleware's keys. Without a domain, they would hold after any redirect."""
    meta = _only(like.meta, _HTTP_AUTH)
    if meta:
        meta["http_auth_domain"] = like.meta.get("http_auth_domain") or urlsplit(like.url).hostname
    return meta


def _browser_meta(like: Request, *, is_same_origin: bool) -> dict[str, object]:
    """The browser context of `like`, or for another origin one without its login.

    The spider's context keeps all its options: whichever request names it first creates it.
    """
    meta = _only(like.meta, _BROWSER)
    options = like.meta.get("playwright_context_kwargs") or {}
    if not is_same_origin and _only(options, _CONTEXT_LOGIN):
        name = meta.get("playwright_context", "default")
        meta["playwright_context"] = f"{name}, without its login"
        meta["playwright_context_kwargs"] = _only(options, ("proxy",))
    return meta


def _curl_args(like: Request) -> _CurlArgs:
    return like.meta.get("impersonate_args") or _CurlArgs()


def _curl_meta(like: Request, *, is_same_origin: bool) -> dict[str, object]:
    """The options of scrapy-impersonate that choose a way, with all that concern a proxy."""
    names: tuple[str, ...] = _CURL_WAY
    if is_same_origin:
        names += _CURL_LOGIN
    meta: dict[str, object] = {}
    for meta_key in _CURL_META:
        if options := like.meta.get(meta_key):
            meta[meta_key] = {key: value for key, value in options.items() if _is_in(key, names)}
    return meta


def _is_in(option: object, names: tuple[str, ...]) -> bool:
    name = str(getattr(option, "name", option)).lower()  # a string or a CurlOpt
    return "prox" in name or name in names


def _zyte_meta(like: Request, *, renders: bool, is_same_origin: bool) -> dict[str, object]:
    """The parameters of Zyte API that choose a way, and that ask for the page itself."""
    names: tuple[str, ...] = _ZYTE_WAY
    if renders:
        names += _ZYTE_BROWSER
    if renders and is_same_origin:
        names += _ZYTE_SESSION
    meta = _only(like.meta, ("zyte_api", "zyte_api_automap"))
    for meta_key, params in list(meta.items()):
        if not isinstance(params, dict):
            continue
        kept = _only(params, names)
        meta[meta_key] = kept
        # Such as `productList`. Only automap would ask for the page by itself.
        loses_output = any(value is True for name, value in params.items() if name not in names)
        has_page = kept.get("browserHtml") or kept.get("httpResponseBody")
        if meta_key == "zyte_api" and loses_output and not has_page:
            kept.pop("javascript", None)
            kept.update(httpResponseBody=True, httpResponseHeaders=True)
            meta["zyte_api_default_params"] = False  # they may ask for a browser
    return meta
