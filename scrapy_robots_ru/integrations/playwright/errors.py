"""The errors of Playwright, whose request context fetches our files through a SOCKS proxy."""

from ...fetching.faults import Fault, loaded


def playwright_fault(error: BaseException) -> Fault | None:
    if isinstance(error, loaded("playwright.async_api", "TimeoutError")):
        return Fault.NO_WHOLE_ANSWER
    return None
