"""The errors of Zyte API's client, which come once its own retries are over."""

from ..fetching.faults import Fault, loaded

_TRY_AGAIN = (408, 421, 429)  # the second says that the service could not connect to the site
_UNKNOWN_DOMAIN = b"/website/domain-unreachable"


def zyte_fault(error: BaseException) -> Fault | None:
    if not isinstance(error, loaded("zyte_api", "RequestError")):
        return None
    if _UNKNOWN_DOMAIN in (getattr(error, "response_content", None) or b""):
        return Fault.DEAD_HOST
    status = getattr(error, "status", 0)
    return Fault.PROXY_OUTAGE if status >= 500 or status in _TRY_AGAIN else Fault.PROXY_ERROR
