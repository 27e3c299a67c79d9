"""What a refusal is: an answer by which a site asks us to slow down."""

import time
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz

from scrapy.http import Response

FORBIDDEN = 403
_EARLIEST_UNIX_TIME = 1e9  # no site asks for a wait of 31 years


def is_refusal(response: Response, statuses: Collection[int]) -> bool:
    """Whether a response says "slow down": by one of `statuses`, or as a 403 with Retry-After."""
    if response.status == FORBIDDEN and "Retry-After" in response.headers:  # even one in the past
        return True
    return response.status in statuses


def retry_after(response: Response, statuses: Collection[int]) -> float:
    """The seconds that a refusal asks us to wait: the longest, if it names several.

    On a 404 or a 500 the header is a framework's habit, and asks for nothing.
    """
    if response.status != FORBIDDEN and response.status not in statuses:
        return 0
    # A proxy joins header lines with commas. A date has one too, after a weekday that it can spare.
    lines = response.headers.getlist("Retry-After")
    values = {*lines, *b",".join(lines).split(b",")}
    return max(_seconds_in(value, response) for value in values)


def _seconds_in(value: bytes, response: Response) -> float:
    """The wait that one value asks for, as seconds, a date or a Unix time. 0 for anything else."""
    try:
        seconds = float(value)
    except ValueError:
        seconds = _seconds_until(_parse_date(value), response)
    else:
        if seconds >= 1000 * _EARLIEST_UNIX_TIME:  # JavaScript counts in milliseconds
            seconds /= 1000
        if seconds >= _EARLIEST_UNIX_TIME:
            seconds = _seconds_until(seconds, response)
    return seconds if seconds > 0 else 0


def _seconds_until(moment: float, response: Response) -> float:
    return moment - (date_in(response, "Date") or time.time())  # the server's clock may differ


def date_in(response: Response, header: str) -> float:
    """The header's date in seconds since the epoch, or 0."""
    return _parse_date(response.headers.get(header) or b"")


def _parse_date(value: bytes) -> float:
    try:
        parsed = parsedate_tz(value.decode("latin-1"))
        return mktime_tz(parsed) if parsed else 0
    except (ValueError, OverflowError):
        return 0
