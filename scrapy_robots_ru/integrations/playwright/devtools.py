"""What we read of the messages of the DevTools protocol."""

from collections.abc import Iterable
from typing import TypedDict

from scrapy.http import Headers


class Header(TypedDict):
    name: str
    value: str


class _Request(TypedDict):
    url: str
    headers: dict[str, str]


class _Paused(TypedDict):
    requestId: str
    request: _Request
    resourceType: str


class RequestPaused(_Paused, total=False):
    """`Fetch.requestPaused`. With a status or an error, it is the response that is paused."""

    frameId: str
    responseErrorReason: str
    responseHeaders: list[Header]
    responseStatusCode: int
    responseStatusText: str


def headers_of(listed: Iterable[Header]) -> Headers:
    """Scrapy's form of headers that DevTools or Playwright lists one by one."""
    headers = Headers()
    for header in listed:
        headers.appendlist(header["name"], header["value"])
    return headers
