"""scrapy-impersonate hands options to curl, which may then ask for URLs that Scrapy never saw."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module

from scrapy import Request
from scrapy.http import Response

from ..compat import handlers
from ..compat.patches import Download
from ..compat.queries import EngineView

PACKAGE = "scrapy_impersonate"

_HANDLER = "ImpersonateDownloadHandler"
_BROWSER = "impersonate"
_ARGS = "impersonate_args"
_CURL = "impersonate_curl_options"

_FOLLOWING = ("allow_redirects", "followlocation")

_Options = dict[object, object]  # a key is a string or a CurlOpt


class Spellings:
    """The URLs to judge for a request, since curl adds its `params` to the query."""

    def __init__(self, engine: EngineView) -> None:
        self._engine = engine

    def url_asked_for(self, request: Request) -> str:
        """The URL with the query that the handler is certain to add."""
        return self._with_params(request) if request.meta.get(_BROWSER) else request.url

    def url_on_the_wire(self, request: Request) -> str:
        """What may be sent in its place: a later middleware may yet name a browser."""
        url = self._with_params(request)
        return url if url != request.url else handlers.url_on_the_wire(self._engine, request)

    def _with_params(self, request: Request) -> str:
        params = (request.meta.get(_ARGS) or {}).get("params")
        if not params:
            return request.url
        scheme = request.url.partition(":")[0].lower()
        if _HANDLER not in handlers.handler_names(self._engine, scheme):
            return request.url
        url: str = import_module("curl_cffi.requests.utils").update_url_params(request.url, params)
        return url


def is_proxied(request: Request) -> bool:
    """Whether the request has a proxy, in Scrapy's meta or among curl's options."""
    if request.meta.get("proxy"):
        return True
    return any(name in ("proxy", "proxies") for name, _ in _named_options(request))


def adapt(request: Request, download: Download) -> Download:
    """A `download` that leaves redirects to Scrapy, so that their targets are judged."""
    if not request.meta.get(_BROWSER):
        return download
    if any(value and name in _FOLLOWING for name, value in _named_options(request)):
        return partial(_without_following, download)
    return download


async def _without_following(download: Download, request: Request) -> Response:
    own = _options_by_meta_key(request)
    for meta_key, options in own.items():
        request.meta[meta_key] = _without(options, _FOLLOWING)
    try:
        response = await download(request)
    finally:
        request.meta.update(own)
    if _ARGS in own and 300 <= response.status < 400:  # curl would not add them to the target
        request.meta[_ARGS] = _without(own[_ARGS], ("params",))
    return response


def _name(option: object) -> str:
    return str(getattr(option, "name", option)).lower()


def _without(options: _Options, names: tuple[str, ...]) -> _Options:
    return {option: value for option, value in options.items() if _name(option) not in names}


def _options_by_meta_key(request: Request) -> dict[str, _Options]:
    return {key: request.meta[key] for key in (_ARGS, _CURL) if request.meta.get(key)}


def _named_options(request: Request) -> Iterator[tuple[str, object]]:
    for options in _options_by_meta_key(request).values():
        for option, value in options.items():
            yield _name(option), value
