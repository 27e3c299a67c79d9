"""Gets a page's rule headers through Zyte API, which gives headers only when it is asked.

The other headers would change the response: its class, its cookies, and the charset in which
HTTPCACHE replays `browserHtml`. So they are taken out again.
"""

from collections.abc import Awaitable, Mapping
from importlib import import_module
from typing import Protocol, TypedDict, cast

from scrapy import Request
from scrapy.http import Headers, Response, TextResponse

from ..compat.patches import Download
from ..pages.response import RULE_HEADERS
from .zyte_api import AUTOMAP, ZyteApi

_HEADERS = "httpResponseHeaders"


class _Header(TypedDict):
    name: str
    value: str


class _Answer(TypedDict, total=False):
    """What we read of the API's answer."""

    browserHtml: str
    httpResponseBody: str
    httpResponseHeaders: list[_Header]
    experimental: Mapping[str, object]


class _ZyteResponse(Protocol):
    raw_api_response: _Answer


class ZyteHeaders:
    """Asks for headers where the spider does not."""

    def __init__(self, zyte_api: ZyteApi) -> None:
        self._zyte_api = zyte_api

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        call = self._zyte_api.call_of(request)
        # The API allows headers beside every output but `serp`.
        if not call or call.params.get(_HEADERS) is not None or call.params.get("serp"):
            return download(request)
        return _download(request, call.meta_key, download)


async def _download(request: Request, meta_key: str, download: Download) -> Response:
    """Ask for headers during the download alone, so that the request's fingerprint stays."""
    own = request.meta.get(meta_key)
    own_params = own if isinstance(own, Mapping) else {}
    request.meta[meta_key] = {**own_params, _HEADERS: True}
    try:
        response = await download(request)
    finally:
        if own is None:
            del request.meta[meta_key]
        else:
            request.meta[meta_key] = own
    if not getattr(response, "raw_api_response", None):  # another handler has taken it
        return response
    answer = cast(_ZyteResponse, response).raw_api_response
    if meta_key == AUTOMAP and "httpResponseBody" in answer:  # automap adds headers to a body
        return response
    return _as_without_headers(response, answer)


def _as_without_headers(response: Response, answer: _Answer) -> Response:
    """The response that the spider has asked for, and just the headers that the rules need."""
    headers = _needed_headers(answer)
    answer.pop("httpResponseHeaders", None)
    if answer.get("experimental", {}).get("responseCookies"):  # these came with the spider's call
        headers.setlist("Set-Cookie", response.headers.getlist("Set-Cookie"))
    if answer.get("browserHtml") or not isinstance(response, TextResponse):
        response.headers.clear()
        response.headers.update(headers)
        return response
    # Without headers, scrapy-zyte-api does not take a body for text.
    plain: Response = import_module("scrapy_zyte_api.responses").ZyteAPIResponse(
        response.url,
        status=response.status,
        headers=headers,
        body=response.body,
        flags=response.flags,
        request=response.request,
        raw_api_response=answer,
    )
    return plain


def _needed_headers(answer: _Answer) -> Headers:
    """Those of a page that asks for something. They stay on the response, for HTTPCACHE to keep."""
    given = Headers()
    for header in answer.get("httpResponseHeaders") or ():
        given.appendlist(header["name"], header["value"])
    names = [name for name in RULE_HEADERS if name in given]
    if names and answer.get("httpResponseBody"):  # the rules for data are not those for pages
        names.append("Content-Type")
    names.append("Retry-After")
    return Headers({name: given.getlist(name) for name in names if name in given})
