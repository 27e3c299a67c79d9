"""Which network errors look like an outage, and which look final."""

import re
import ssl
from collections.abc import Iterator
from contextlib import suppress

from OpenSSL import SSL
from scrapy import Request
from twisted.python.failure import Failure
from twisted.web.client import RequestTransmissionFailed, ResponseFailed

from ..base import metakeys
from ..exceptions import RobotsUnreachable
from ..origins.outcome import Failed
from ..rules.text import excerpt
from .body import BrokenBody

_REASON_LENGTH = 300

# By the names of classes: handlers' libraries are optional, and Scrapy's own vary by version.
_CONNECTION_CUT = (
    r"Connection(Reset|Aborted)Error|BrokenPipeError|BrokenResourceError|EndOfStream"
    r"|SysCallError|SSLEOFError|(SSL)?ZeroReturnError"
)
_TRANSIENT = (
    r"BrokenBody|(Download)?TimeoutError|TCPTimedOutError"
    r"|ResponseFailed|RequestTransmissionFailed|DownloadFailedError|ResponseDataLossError"
)
_PROXY = r"TunnelError|(ClientHttp)?ProxyError"
_DEAD_HOST = r"DNSLookupError|CannotResolveHostError|gaierror|(Download)?ConnectionRefusedError"
_TLS = (SSL.Error, ssl.SSLError)
_OUTAGE_STATUS = re.compile(r"(?:^|'status': )(?:5\d\d|408|429)\b")


def failure_of(exception: Exception) -> Failed:
    chain = list(_chain(exception, set()))
    if isinstance(exception, BrokenBody):
        reason = str(exception)
    else:
        reason = type(exception).__name__
        with suppress(Exception):  # those of HTTP/2 cannot all be printed
            reason = f"{reason}: {exception}".removesuffix(": ")
    for each in chain:
        each.__traceback__ = None  # the cache keeps the error, and must not keep its frames
    return Failed(excerpt(reason, _REASON_LENGTH), _is_transient(chain), exception)


def as_in_scrapy(result: object, request: Request) -> object:
    """Give the errback of a request to a dead host the network's error. This comes after all
    middlewares, or RetryMiddleware would send the request round again."""
    if isinstance(result, Failure) and isinstance(result.value, RobotsUnreachable):
        chain = list(_chain(result.value.__cause__, set()))
        is_dead = any(_is(it, _DEAD_HOST) or isinstance(it, _TLS) for it in chain)
        is_dead &= not any(_is(it, _PROXY) for it in chain)
        if is_dead and not _is_transient(chain) and metakeys.FETCH_ID not in request.meta:
            return Failure(chain[0].with_traceback(None))  # type: ignore[no-untyped-call,unused-ignore]
    return result


def _is(error: BaseException, names: str) -> bool:
    return any(re.fullmatch(names, kind.__name__) for kind in type(error).__mro__)


def _is_transient(chain: list[BaseException]) -> bool:
    """Handlers wrap the same fault in different errors, so the inner ones decide first."""
    for each in reversed(chain):
        if _is(each, _CONNECTION_CUT):
            return True
        if _is(each, _PROXY):
            return bool(_OUTAGE_STATUS.search(str(each)))
    return _is(chain[0], _TRANSIENT) and not any(isinstance(each, _TLS) for each in chain)


def _chain(exception: object, seen: set[int]) -> Iterator[BaseException]:
    if not isinstance(exception, BaseException) or id(exception) in seen:
        return
    seen.add(id(exception))
    yield exception
    yield from _chain(exception.__cause__ or exception.__context__, seen)
    if isinstance(exception, ResponseFailed | RequestTransmissionFailed):
        for reason in exception.reasons:  # Failures, or with HTTP/2 bare exceptions
            yield from _chain(getattr(reason, "value", reason), seen)
