"""What our own requests take of the meta for scrapy-playwright, scrapy-impersonate and Zyte API.

A plug-in's dict mixes the way to a site with logins and bodies, so none is copied whole.
"""

from collections.abc import Mapping
from typing import TypedDict

from scrapy import Request
from scrapy.utils.python import to_bytes

_BROWSER = ("playwright", "playwright_context", "playwright_context_kwargs")
_CONTEXT_LOGIN = ("client_certificates", "extra_http_headers", "http_credentials", "storage_state")
_CONTEXT_WAY = ("ignore_https_errors", "java_script_enabled", "locale", "proxy", "user_agent")
WITHOUT_LOGIN = ", without its login"  # ends the name of a browser context of our own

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


class _CurlArgs(TypedDict, total=False):
    """What we read of `impersonate_args`."""

    auth: tuple[str, str]
    headers: Mapping[str, str]


def plugin_meta(like: Request, *, renders: bool, takes_login: bool) -> dict[str, object]:
    """The meta that sends another request through the plug-ins of `like`."""
    meta = _curl_meta(like, takes_login=takes_login)
    meta |= _zyte_meta(like, renders=renders, takes_login=takes_login)
    if renders:
        meta |= _browser_meta(like, takes_login=takes_login)
    return meta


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
        "playwright_context_kwargs": only(options, _CONTEXT_WAY),
    }


def header_in_meta(like: Request, name: str) -> bytes | None:
    """A header that the request gives among a plug-in's parameters."""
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
    return None


def curl_login(like: Request) -> tuple[str, str] | None:
    """The user and password that the request gives to curl."""
    return _curl_args(like).get("auth")


def only(mapping: Mapping[str, object], keys: tuple[str, ...]) -> dict[str, object]:
    """The part of the mapping that has these keys."""
    return {key: mapping[key] for key in keys if key in mapping}


def _browser_meta(like: Request, *, takes_login: bool) -> dict[str, object]:
    """The browser context of `like`, or else one of our own that lacks its login.

    With the spider's context go all its options, since the first request to name it creates it.
    """
    meta = only(like.meta, _BROWSER)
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
    meta = only(like.meta, ("zyte_api", "zyte_api_automap"))
    for meta_key, params in list(meta.items()):
        if not isinstance(params, dict):
            continue
        kept = only(params, names)
        meta[meta_key] = kept
        # If the only output was one such as `productList`, ask for the page, as automap would.
        loses_output = any(value is True for name, value in params.items() if name not in names)
        has_page = kept.get("browserHtml") or kept.get("httpResponseBody")
        if meta_key == "zyte_api" and loses_output and not has_page:
            kept.pop("javascript", None)
            kept.update(httpResponseBody=True, httpResponseHeaders=True)
            meta["zyte_api_default_params"] = False  # they may ask for a browser
    return meta
