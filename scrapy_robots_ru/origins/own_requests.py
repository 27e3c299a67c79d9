"""Builds every request of our own, from what the spider's request says of how to get there.

Each thing that is passed on is named, here or in `plugin_meta`. The rest may be a body, a query
or a secret.
"""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.http.request import NO_CALLBACK
from w3lib.http import basic_auth_header

from ..base import metakeys
from ..compat.queries import proxy_of
from ..rules.origin import origin_of
from .chosen import given_headers, goes_to_a_service, is_for_stranger, target_of
from .plugin_meta import curl_login, header_in_meta, only, plugin_meta

_WAY = (
    "bindaddress",
    "cookiejar",
    "dont_merge_cookies",
    "dont_proxy",
    "impersonate",
    "zyte_api_default_params",
    "zyte_api_session_enabled",
)
_HTTP_AUTH = ("http_user", "http_pass")

_CONDITIONS = {
    b"if-match",
    b"if-modified-since",
    b"if-none-match",
    b"if-range",
    b"if-unmodified-since",
    b"range",
}


def own_request(url: str, like: Request, *, renders: bool = False) -> Request:
    """A plain GET for `url` through the proxy, service and cookie jar of `like`.

    It has the credentials of `like` only at the same origin, and is for a stranger at any other.
    If it `renders`, it takes the browser too.
    """
    is_same_origin = _is_same_origin(url, like.url)
    if is_for_stranger(like):
        is_chosen = is_same_origin and goes_to_a_service(like)  # the project's own service
    else:
        is_chosen = is_same_origin or _is_same_origin(url, target_of(like))
    takes_login = is_same_origin and is_chosen
    meta, headers = proxy_of(like)
    meta |= only(like.meta, _WAY)
    meta |= plugin_meta(like, renders=renders, takes_login=takes_login)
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
    """Like `own_request`, for a URL to which the site of `like` may have redirected.

    A chosen site stays chosen if it has only moved to https, a subdomain or a parent domain.
    """
    request = own_request(url, like, renders=renders)
    if not is_for_stranger(like):
        request.meta.setdefault(metakeys.CHOSEN_ORIGIN, origin_of(target_of(like)))
    elif metakeys.GIVEN_HEADERS in like.meta:
        request.meta.setdefault(metakeys.GIVEN_HEADERS, like.meta[metakeys.GIVEN_HEADERS])
    return request


def remove_conditions(request: Request) -> None:
    """Remove the headers that could bring a 304 or a part of the body.

    A project may add them to every request, so this must come after the middlewares.
    """
    for name in list(request.headers):
        if name.lower() in _CONDITIONS:
            del request.headers[name]


def _is_same_origin(url: str, other: str) -> bool:
    try:
        origin = origin_of(url)
        return origin is not None and origin == origin_of(other)
    except ValueError:  # a bad host
        return False


def _header(like: Request, name: str) -> bytes | None:
    """A header of `like`. One among a plug-in's parameters comes first, as it does when sent."""
    return header_in_meta(like, name) or like.headers.get(name)


def _authorization(like: Request) -> bytes | None:
    """The credentials of `like` as a header, which Scrapy removes on a redirect to another site."""
    if header := _header(like, "Authorization"):
        return header
    if login := curl_login(like):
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
    meta = only(like.meta, _HTTP_AUTH)
    if meta:
        meta["http_auth_domain"] = like.meta.get("http_auth_domain") or urlsplit(like.url).hostname
    return meta
