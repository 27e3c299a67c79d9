"""What the errors of download handlers mean. Each handler has its own classes for one fault."""

import asyncio
import re
import socket
import ssl
import sys
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from types import ModuleType

from OpenSSL import SSL
from twisted.internet import defer
from twisted.internet import error as twisted_error
from twisted.web.client import RequestTransmissionFailed, ResponseFailed

from .body import BrokenBody


class Fault(Enum):
    CUT = auto()  # the connection was there, and ended early
    NO_WHOLE_ANSWER = auto()  # a timeout, or an answer that cannot be read
    DEAD_HOST = auto()  # its name does not resolve, or it does not listen
    TLS = auto()  # a bad certificate, or a port that does not speak TLS
    PROXY_OUTAGE = auto()
    PROXY_ERROR = auto()  # one that will not pass, such as a wrong password


FaultOf = Callable[[BaseException], Fault | None]
"""A function that gives the meaning of one library's errors, and None for any other error."""

_CUT = (
    ConnectionResetError,
    ConnectionAbortedError,
    BrokenPipeError,
    SSL.SysCallError,
    SSL.ZeroReturnError,
    ssl.SSLEOFError,
    ssl.SSLZeroReturnError,
)
_NO_WHOLE_ANSWER = (
    BrokenBody,
    TimeoutError,
    asyncio.TimeoutError,  # a class of its own on Python 3.10
    defer.TimeoutError,
    twisted_error.TimeoutError,
    twisted_error.TCPTimedOutError,
    RequestTransmissionFailed,
    ResponseFailed,
)
_DEAD_HOST = (
    ConnectionRefusedError,
    socket.gaierror,
    twisted_error.ConnectionRefusedError,
    twisted_error.DNSLookupError,
)
# These came with Scrapy 2.15.
_SCRAPYS_NO_WHOLE_ANSWER = ("DownloadTimeoutError", "DownloadFailedError", "ResponseDataLossError")
_SCRAPYS_DEAD_HOST = ("CannotResolveHostError", "DownloadConnectionRefusedError")
_OUTAGE_STATUS = re.compile(r"(?:^|'status': |, response )(?:5\d\d|408|429)\b")


def common_fault(error: BaseException) -> Fault | None:
    """The meaning of an error of Python, Twisted or Scrapy."""
    if isinstance(error, _CUT):
        return Fault.CUT
    if isinstance(error, loaded("scrapy.core.downloader.handlers.http11", "TunnelError")):
        return proxy_fault(error)
    if isinstance(error, SSL.Error | ssl.SSLError):
        return Fault.TLS
    if isinstance(error, _NO_WHOLE_ANSWER + loaded("scrapy.exceptions", *_SCRAPYS_NO_WHOLE_ANSWER)):
        return Fault.NO_WHOLE_ANSWER
    if isinstance(error, _DEAD_HOST + loaded("scrapy.exceptions", *_SCRAPYS_DEAD_HOST)):
        return Fault.DEAD_HOST
    return None


def proxy_fault(error: BaseException) -> Fault:
    """The meaning of a proxy's answer to CONNECT, whose status is only in the error's text."""
    return Fault.PROXY_OUTAGE if _OUTAGE_STATUS.search(str(error)) else Fault.PROXY_ERROR


@cache
def _classes(module: ModuleType | None, names: tuple[str, ...]) -> tuple[type[BaseException], ...]:
    return tuple(getattr(module, name) for name in names if hasattr(module, name))


def loaded(module: str, *names: str) -> tuple[type[BaseException], ...]:
    """The error classes of these names in a module. A module that is not imported yet has raised
    nothing, so it is left alone."""
    return _classes(sys.modules.get(module), names)
