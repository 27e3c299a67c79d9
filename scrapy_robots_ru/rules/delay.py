"""Crawl-delay and Request-rate values as seconds between requests."""

import math
import re

from .text import decoded

_NUMBER = rb"(\d+(?:[.,]\d*)?|[.,]\d+)"
plain_delay = re.compile(rb"\+?" + _NUMBER).fullmatch
_TYPED_DELAY = re.compile(rf"\+?{_NUMBER.decode()}\s*(\D*)", re.ASCII)
_AROUND_A_DELAY = " \t;\"'“”«»"
_UNITS = {
    r"(?:s|secs?|seconds?|с|сек|секунд[аыу]?)?\.?": 1,
    r"(?:ms|msecs?|milliseconds?|мс)\.?": 0.001,
    r"(?:m|mins?|minutes?|мин|минут[аыу]?)\.?": 60,
    r"(?:h|hrs?|hours?|ч|час(?:а|ов)?)\.?": 3600,
}
# A time of day may follow the rate. We keep to the rate at all hours.
_RATE = re.compile(rb"(\d+) ?/ ?" + _NUMBER + rb"? ?([smhd]?)(?:\s.*)?", re.IGNORECASE)
_SECONDS = {b"": 1, b"s": 1, b"m": 60, b"h": 3600, b"d": 86400}


def crawl_delay(value: bytes) -> float | None:
    """Read a number of seconds, or a delay as people type it: "500 ms", "2 мин"."""
    if plain := plain_delay(value):
        return _finite(_number(plain[1]))
    typed = _TYPED_DELAY.fullmatch(decoded(value[:100]).lower().strip(_AROUND_A_DELAY))
    if not typed:
        return None
    number, unit = typed.groups()
    for spellings, seconds in _UNITS.items():
        if re.fullmatch(spellings, unit):
            return _finite(_number(number.encode()) * seconds)
    return None


def request_rate_delay(value: bytes) -> float | None:
    """Read a rate such as "10/1m" as the seconds between two requests."""
    match = _RATE.fullmatch(value)
    if not match:
        return None
    requests, length, unit = match.groups()
    if not (length or unit) or not float(requests):
        return None
    return _finite(_number(length or b"1") * _SECONDS[unit.lower()] / float(requests))


def _number(text: bytes) -> float:
    return float(text.replace(b",", b"."))


def _finite(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None
