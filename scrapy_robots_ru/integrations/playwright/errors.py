"""The errors of Playwright, whose request context fetches our files through a SOCKS proxy.

They are all of one class. Only their text, which is Node's, tells them apart.
"""

import re

from ...fetching.faults import Fault, loaded

_BY_TEXT = {
    "ECONNRESET|EPIPE|socket hang up|socket disconnected|Socket closed|aborted": Fault.CUT,
    "ETIMEDOUT|timed out|Timeout|TTLExpired|Parse Error|decompress": Fault.NO_WHOLE_ANSWER,
    "ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ConnectionRefused|HostUnreachable": Fault.DEAD_HOST,
    "EPROTO|SSL routines": Fault.TLS,
}


def playwright_fault(error: BaseException) -> Fault | None:
    if not isinstance(error, loaded("playwright.async_api", "Error")):
        return None
    for pattern, fault in _BY_TEXT.items():
        if re.search(pattern, str(error)):
            return fault
    return None
