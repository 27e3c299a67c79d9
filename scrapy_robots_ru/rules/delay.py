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
    if match := plain_delay(value):
        return _finite(_number(match[1]))
    typed = _TYPED_DELAY.fullmatch(decoded(value[:100]).lower().strip(_AROUND_A_DELAY))
    unit = typed and next((s for name, s in _UNITS.items() if re.fullmatch(name, typed[2])), None)
    return _finite(_number(typed[1].encode()) * unit) if typed and unit else None


def request_rate_delay(value: bytes) -> float | None:
    match = _RATE.fullmatch(value)
    if not match or not (match[2] or match[3]) or not (requests := float(match[1])):
        return None
    return _finite(_number(match[2] or b"1") * _SECONDS[match[3].lower()] / requests)


def _number(text: bytes) -> float:
    return float(text.replace(b",", b"."))


def _finite(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None
