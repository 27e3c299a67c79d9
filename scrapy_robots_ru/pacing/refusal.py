"""What a refusal is: an answer by which a site asks us to slow down."""

import time
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz

from scrapy.http import Response

FORBIDDEN = 403
_UNAVAILABLE = 503
_EARLIEST_UNIX_TIME = 1e9  # no site asks for a wait of 31 years


def is_refusal(response: Response, statuses: Collection[int]) -> bool:
    """Whether it has one of the `statuses` that mean "slow down", or is a 403 with Retry-After."""
    if response.status == FORBIDDEN and "Retry-After" in response.headers:  # even if that is over
        return True
    return response.status in statuses


def is_vague(response: Response) -> bool:
    """Whether a refusal is a bare 503, which a proxy or a broken page gives too."""
    return response.status == _UNAVAILABLE and not retry_after(response, [_UNAVAILABLE])


def retry_after(response: Response, statuses: Collection[int]) -> float:
    """The seconds that a refusal asks for. On a 404 or a 500 the header is a framework's habit."""
    if response.status != FORBIDDEN and response.status not in statuses:
        return 0
    try:
        seconds = float(response.headers.get("Retry-After") or 0)
    except ValueError:
        seconds = _seconds_until(date_in(response, "Retry-After"), response)
    else:
        if seconds >= 1000 * _EARLIEST_UNIX_TIME:  # JavaScript counts in milliseconds
            seconds /= 1000
        if seconds >= _EARLIEST_UNIX_TIME:
            seconds = _seconds_until(seconds, response)
    return seconds if seconds > 0 else 0


def _seconds_until(moment: float, response: Response) -> float:
    return moment - (date_in(response, "Date") or time.time())  # its clock may not be ours


def date_in(response: Response, header: str) -> float:
    """The header's date in seconds since the epoch, or 0."""
    try:
        parsed = parsedate_tz((response.headers.get(header) or b"").decode("latin-1"))
        return mktime_tz(parsed) if parsed else 0
    except (ValueError, OverflowError):
        return 0
