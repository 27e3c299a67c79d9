"""The errors of httpx and aiohttp, which Scrapy uses without a reactor. Zyte API uses aiohttp."""

from ..fetching.faults import Fault, loaded, proxy_fault


def httpx_fault(error: BaseException) -> Fault | None:
    if isinstance(error, loaded("anyio", "BrokenResourceError", "EndOfStream")):
        return Fault.CUT
    if isinstance(error, loaded("httpx", "ProxyError") + loaded("httpx2", "ProxyError")):
        return proxy_fault(error)
    return None


def aiohttp_fault(error: BaseException) -> Fault | None:
    if isinstance(error, loaded("aiohttp", "ClientHttpProxyError")):
        return proxy_fault(error)
    if isinstance(error, loaded("aiohttp", "ServerDisconnectedError", "ClientPayloadError")):
        return Fault.CUT
    return None
