"""Builds every request of our own, from what the spider's request says of how to get there.

Each thing that is passed on is named here. The rest may be a body, a query or a secret.

A request of ours is for a stranger, unless we know that the user chose its origin: the spider has
asked for a page there, or the URL was an argument of the command. A stranger gets no secret.
"""

from collections.abc import Mapping
from typing import TypedDict
from urllib.parse import unquote, urlsplit

from scrapy import Request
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
_CONTEXT_LOGIN = ("client_certificates", "extra_http_headers", "http_credentials", "storage_state")
_CONTEXT_WAY = ("ignore_https_errors", "java_script_enabled", "locale", "proxy", "user_agent")
WITHOUT_LOGIN = ", without its login"  # ends the name of a browser context of our own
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

# The headers that say who asks, for what, and by which way. Any other may be a key.
_HARMLESS_HEADERS = {
    b"accept",
    b"accept-charset",
    b"accept-encoding",
    b"accept-language",
    b"cache-control",
    b"connection",
    b"content-type",
    b"dnt",
    b"from",
    b"host",
    b"pragma",
    b"priority",
    b"upgrade-insecure-requests",
    b"user-agent",
}
# The families that browsers add, and those that steer Zyte's proxies.
_HARMLESS_PREFIXES = (b"sec-ch-", b"sec-fetch-", b"x-crawlera-", b"zyte-")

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
    is_chosen = _is_same_origin(url, target_of(like)) and not is_for_stranger(like)
    takes_login = is_same_origin and is_chosen
    meta, headers = proxy_of(like)
    meta |= _only(like.meta, _WAY)
    if renders:
        meta |= _browser_meta(like, takes_login=takes_login)
    meta |= _curl_meta(like, takes_login=takes_login)
    meta |= _zyte_meta(like, renders=renders, takes_login=takes_login)
    meta[metakeys.OWN] = True
    if is_chosen:
        meta[metakeys.CHOSEN_ORIGIN] = origin_of(url)
    else:  # a new session would be opened with ZYTE_API_SESSION_PARAMS, which may log in
        meta["zyte_api_session_enabled"] = False
    if agent := _header(like, "User-Agent"):
        headers["User-Agent"] = agent
    if is_same_origin and (host := like.headers.get("Host")):
        headers["Host"] = host
    if takes_login:
        meta |= _http_auth_meta(like)
        if authorization := _authorization(like):
            headers["Authorization"] = authorization
    elif is_same_origin and (given := given_headers(like) | _login_in_url(like)):
        meta[metakeys.GIVEN_HEADERS] = (origin_of(url), given)
        headers |= given
    return Request(url, callback=NO_CALLBACK, headers=headers, meta=meta)


def stranger(url: str, headers: Mapping[str, bytes] | None = None) -> Request:
    """What `own_request` takes as `like` for a URL that no request of the spider has led to.

    The user means these `headers` for it all the same.
    """
    meta = {metakeys.OWN: True, metakeys.GIVEN_HEADERS: (origin_of(url), dict(headers or {}))}
    return Request(url, callback=NO_CALLBACK, meta=meta)


def follow_redirect(url: str, like: Request, *, renders: bool = False) -> Request:
    """`own_request` for a URL that the site of `like` may have redirected to."""
    request = own_request(url, like, renders=renders)
    if not is_for_stranger(like):
        chosen = like.meta.get(metakeys.CHOSEN_ORIGIN) if metakeys.OWN in like.meta else None
        request.meta[metakeys.CHOSEN_ORIGIN] = chosen or origin_of(target_of(like))
    elif metakeys.GIVEN_HEADERS in like.meta:
        request.meta.setdefault(metakeys.GIVEN_HEADERS, like.meta[metakeys.GIVEN_HEADERS])
    return request


def target_of(request: Request) -> str:
    """The URL that a request is to get. It is not its own URL if a service fetches that."""
    page_url, service_url = request.meta.get(metakeys.SERVICE_FOR) or (None, None)
    target: str = request.meta.get(metakeys.FILE_URL, request.url)
    return page_url if page_url and service_url == request.url else target


def is_for_stranger(request: Request) -> bool:
    """Whether it is a request of ours, for a site that the user is not known to have chosen."""
    if metakeys.OWN not in request.meta:
        return False
    chosen = request.meta.get(metakeys.CHOSEN_ORIGIN)
    return not chosen or not _is_own_site(target_of(request), chosen)


def given_headers(request: Request) -> dict[str, bytes]:
    """The headers that are meant for the request's site, although that is a stranger."""
    origin, headers = request.meta.get(metakeys.GIVEN_HEADERS, (None, {}))
    return dict(headers) if origin and _is_own_site(request.url, origin) else {}


def is_harmless(header_name: str | bytes) -> bool:
    """Whether a stranger may get this header."""
    name = to_bytes(header_name).lower()
    return name in _HARMLESS_HEADERS or name.startswith(_HARMLESS_PREFIXES)


def remove_plugin_logins(request: Request) -> None:
    """Remove the logins that a redirect has carried along, or a middleware has put, in meta."""
    request.meta.update(_curl_meta(request, takes_login=False))
    request.meta.update(_zyte_meta(request, renders=True, takes_login=False))


def has_login(context_options: Mapping[str, object]) -> bool:
    """Whether a browser context with these options is logged in."""
    return any(context_options.get(name) for name in _CONTEXT_LOGIN)


def context_without_login(name: object, options: Mapping[str, object]) -> dict[str, object]:
    """The meta that names a browser context of our own, which goes the way of the given one."""
    return {
        "playwright_context": f"{name}{WITHOUT_LOGIN}",
        "playwright_context_kwargs": _only(options, _CONTEXT_WAY),
    }


def remove_conditions(request: Request) -> None:
    """Remove the headers that could bring a 304 or a part of the body.

    A project may add them to every request, so this must come after the middlewares.
    """
    for name in list(request.headers):
        if name.lower() in _CONDITIONS:
            del request.headers[name]


def _is_own_site(url: str, own: str) -> bool:
    """Whether a redirect to `url` stays with the origin `own`: a site may move to https, or www."""
    try:
        origin = origin_of(url) or ""
    except ValueError:  # a bad host
        return False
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
    return _login_in_url(like).get("Authorization")


def _login_in_url(request: Request) -> dict[str, bytes]:
    """The header for the user and password in the request's URL, if that has them."""
    url = urlsplit(request.url)
    if url.username is None:
        return {}
    login = basic_auth_header(unquote(url.username), unquote(url.password or ""), "utf-8")
    return {"Authorization": login}


def _http_auth_meta(like: Request) -> dict[str, object]:
    """HttpAuthMiddleware's keys. Without a domain, they would hold after any redirect."""
    meta = _only(like.meta, _HTTP_AUTH)
    if meta:
        meta["http_auth_domain"] = like.meta.get("http_auth_domain") or urlsplit(like.url).hostname
    return meta


def _browser_meta(like: Request, *, takes_login: bool) -> dict[str, object]:
    """The browser context of `like`, or for another origin one without its login.

    The spider's context keeps all its options: whichever request names it first creates it.
    """
    meta = _only(like.meta, _BROWSER)
    options = like.meta.get("playwright_context_kwargs") or {}
    if not takes_login and has_login(options):
        meta |= context_without_login(meta.get("playwright_context", "default"), options)
    return meta


def _curl_args(like: Request) -> _CurlArgs:
    return like.meta.get("impersonate_args") or _CurlArgs()


def _curl_meta(like: Request, *, takes_login: bool) -> dict[str, object]:
    """The options of scrapy-impersonate that choose a way, with all that concern a proxy."""
    names: tuple[str, ...] = _CURL_WAY
    if takes_login:
        names += _CURL_LOGIN
    meta: dict[str, object] = {}
    for meta_key in _CURL_META:
        if options := like.meta.get(meta_key):
            meta[meta_key] = {key: value for key, value in options.items() if _is_in(key, names)}
    return meta


def _is_in(option: object, names: tuple[str, ...]) -> bool:
    name = str(getattr(option, "name", option)).lower()  # a string or a CurlOpt
    return "prox" in name or name in names


def _zyte_meta(like: Request, *, renders: bool, takes_login: bool) -> dict[str, object]:
    """The parameters of Zyte API that choose a way, and that ask for the page itself."""
    names: tuple[str, ...] = _ZYTE_WAY
    if renders:
        names += _ZYTE_BROWSER
    if renders and takes_login:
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
