"""The errors of curl_cffi, which scrapy-impersonate passes on as they are."""

from ..fetching.faults import Fault, loaded, proxy_fault


def curl_fault(error: BaseException) -> Fault | None:
    if isinstance(error, loaded("curl_cffi.requests.exceptions", "ProxyError")):
        return proxy_fault(error)
    return None
