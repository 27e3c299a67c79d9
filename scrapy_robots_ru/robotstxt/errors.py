"""Which network errors are worth waiting out."""

import asyncio
import ssl
from collections.abc import Iterator

import scrapy.exceptions
from OpenSSL import SSL
from twisted.internet import defer, error
from twisted.web.client import RequestTransmissionFailed, ResponseFailed

from ..rules.text import excerpt
from .body import BrokenBody
from .outcome import Failed

_REASON_LENGTH = 300

_PASSING = (
    BrokenBody,
    TimeoutError,
    asyncio.TimeoutError,
    defer.TimeoutError,
    error.TimeoutError,
    error.TCPTimedOutError,
    ResponseFailed,
    RequestTransmissionFailed,
    # Newer Scrapy versions wrap Twisted's errors in these.
    *(
        getattr(scrapy.exceptions, name)
        for name in ("DownloadTimeoutError", "DownloadFailedError", "ResponseDataLossError")
        if hasattr(scrapy.exceptions, name)
    ),
)
_TLS = (SSL.Error, ssl.SSLError)
_CONNECTION_CUT = (SSL.SysCallError, SSL.ZeroReturnError)


def failure_of(exception: Exception) -> Failed:
    chain = list(_chain(exception))
    # Twisted reports a failed handshake as a response that never came.
    is_tls = any(isinstance(e, _TLS) and not isinstance(e, _CONNECTION_CUT) for e in chain)
    for each in chain:
        each.__traceback__ = None  # the store keeps the error, and must not keep its frames
    if isinstance(exception, BrokenBody):
        reason = str(exception)
    else:
        reason = f"{type(exception).__name__}: {exception}".removesuffix(": ")
    is_transient = isinstance(exception, _PASSING) and not is_tls
    return Failed(excerpt(reason, _REASON_LENGTH), is_transient, exception)


def _chain(exception: BaseException) -> Iterator[BaseException]:
    yield exception
    if exception.__cause__:
        yield from _chain(exception.__cause__)
    if isinstance(exception, ResponseFailed | RequestTransmissionFailed):
        for reason in exception.reasons:
            yield from _chain(reason.value)
