"""Which failed downloads look like an outage, and which look final."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from scrapy import Request
from twisted.python.failure import Failure
from twisted.web.client import RequestTransmissionFailed, ResponseFailed

from ..base import metakeys
from ..exceptions import RobotsUnreachable
from ..origins.outcome import Failed
from ..rules.text import excerpt
from .body import BrokenBody
from .faults import Fault, FaultOf, common_fault

_REASON_LENGTH = 300


def describe(error: Exception) -> str:
    """One short line that says why a download failed."""
    if isinstance(error, BrokenBody):
        return str(error)
    reason = type(error).__name__
    with suppress(Exception):  # those of HTTP/2 cannot all be printed
        reason = f"{reason}: {error}".removesuffix(": ")
    return excerpt(reason, _REASON_LENGTH)


class DownloadErrors:
    """Judges an error by its own meaning and by that of the errors which it wraps."""

    def __init__(self, of_optional_handlers: Sequence[FaultOf]) -> None:
        self._meanings = [*of_optional_handlers, common_fault]

    def failure_of(self, error: Exception) -> Failed:
        """The outcome of an attempt that has raised `error`."""
        for each in _chain(error, set()):
            each.__traceback__ = None  # the cache keeps the error, and must not keep its frames
        if isinstance(error, BrokenBody):
            error.before_the_cut = b""  # nor up to 500 KiB of a file
        return Failed(describe(error), is_transient=_is_transient(self._faults(error)), cause=error)

    def is_of_the_network(self, error: Exception) -> bool:
        """Whether `error` is, or wraps, an error that we know a download to raise."""
        return any(self._faults(error))

    def as_in_scrapy(self, result: object, request: Request) -> object:
        """Give the errback of a request to a dead host the network's error.

        This comes after all middlewares, or RetryMiddleware would send the request round again.
        """
        if not isinstance(result, Failure) or not isinstance(result.value, RobotsUnreachable):
            return result
        cause = result.value.__cause__
        if cause is None or metakeys.FETCH_ID in request.meta:
            return result
        if not _is_dead_host(self._faults(cause)):
            return result
        return Failure(cause.with_traceback(None))  # type: ignore[no-untyped-call,unused-ignore]

    def _faults(self, error: BaseException) -> list[Fault | None]:
        """The meaning of `error` and of each that it wraps, the outermost first."""
        return [self._fault(each) for each in _chain(error, set())]

    def _fault(self, error: BaseException) -> Fault | None:
        for fault_of in self._meanings:
            if fault := fault_of(error):
                return fault
        return None


def _is_transient(faults: list[Fault | None]) -> bool:
    """Whether an error is worth waiting out. Its innermost fault counts first, as most precise."""
    for fault in reversed(faults):
        if fault in (Fault.CUT, Fault.PROXY_OUTAGE):
            return True
        if fault is Fault.PROXY_ERROR:
            return False
    return faults[0] is Fault.NO_WHOLE_ANSWER and Fault.TLS not in faults


def _is_dead_host(faults: list[Fault | None]) -> bool:
    if _is_transient(faults) or Fault.PROXY_ERROR in faults:
        return False
    return Fault.DEAD_HOST in faults or Fault.TLS in faults


def _chain(error: object, seen: set[int]) -> Iterator[BaseException]:
    """The error and all that it wraps."""
    if not isinstance(error, BaseException) or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    yield from _chain(error.__cause__ or error.__context__, seen)
    if isinstance(error, ResponseFailed | RequestTransmissionFailed):
        for reason in error.reasons:  # Failures, or with HTTP/2 bare exceptions
            yield from _chain(getattr(reason, "value", reason), seen)
