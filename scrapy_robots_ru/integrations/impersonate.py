"""scrapy-impersonate hands options to curl, which may then ask for URLs that Scrapy never saw."""

from importlib import import_module
from typing import Any

from scrapy import Request
from scrapy.http import Response

from ..compat.patches import Download

HANDLER = "ImpersonateDownloadHandler"
ARGS = "impersonate_args"
CURL = "impersonate_curl_options"

# Those that choose a way to the site. Others would change the request, or carry credentials.
_WAY = (
    *("akamai", "default_headers", "doh_url", "extra_fp", "http_version", "interface", "ja3"),
    *("verify", "connect_to", "dns_servers", "ipresolve", "resolve"),
)
_FOLLOWING = ("allow_redirects", "followlocation")


def _name(option: object) -> str:
    return str(getattr(option, "name", option)).lower()  # a string or a CurlOpt


def _options(request: Request) -> dict[str, dict[Any, Any]]:
    return {key: request.meta[key] for key in (ARGS, CURL) if request.meta.get(key)}


def way_of(page: Request) -> dict[str, Any]:
    """The meta that sends another request the same way."""
    way: dict[str, Any] = {
        key: {k: v for k, v in options.items() if "prox" in _name(k) or _name(k) in _WAY}
        for key, options in _options(page).items()
    }
    browser = page.meta.get("impersonate")
    return way | {"impersonate": browser} if browser else way


def has_proxy(request: Request) -> bool:
    names = (_name(option) for options in _options(request).values() for option in options)
    return any(name in ("proxy", "proxies") for name in names)


def url_with_params(request: Request) -> str:
    if not (params := (request.meta.get(ARGS) or {}).get("params")):
        return request.url
    url: str = import_module("curl_cffi.requests.utils").update_url_params(request.url, params)
    return url


def follows_redirects(request: Request) -> bool:
    options = (each for options in _options(request).values() for each in options.items())
    return any(value and _name(option) in _FOLLOWING for option, value in options)


async def without_following(download: Download, request: Request) -> Response:
    """Scrapy follows the redirect instead, and so its target is judged."""
    own = _options(request)
    for key, options in own.items():
        request.meta[key] = {k: v for k, v in options.items() if _name(k) not in _FOLLOWING}
    try:
        response = await download(request)
    finally:
        request.meta.update(own)
    if ARGS in own and 300 <= response.status < 400:  # curl would not add them to the target
        request.meta[ARGS] = {k: v for k, v in own[ARGS].items() if k != "params"}
    return response
