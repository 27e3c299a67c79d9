"""Why a request was not sent, or a crawl did not start."""

from scrapy.exceptions import IgnoreRequest

from .rules.robotstxt import Verdict
from .rules.text import printable

_CLOSED = "The crawl closed while the request waited for robots.txt or its turn"


class RobotsForbidden(IgnoreRequest):
    """robots.txt disallows the request. `verdict` has the rule and its line."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__("Forbidden by robots.txt")  # Scrapy's own words: errbacks look for them
        self.verdict = verdict

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.verdict,)


class RobotsUnreachable(IgnoreRequest):
    """The origin's robots.txt could not be read. A network error is the `__cause__`."""

    def __init__(self, origin: str, reason: str) -> None:
        super().__init__(f"robots.txt of {origin} is unreachable: {reason}")
        self.origin = origin
        self.reason = reason

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.origin, self.reason)


class CrawlClosing(IgnoreRequest):
    """Ends every wait when the crawl closes."""

    def __init__(self, message: str = _CLOSED) -> None:
        super().__init__(message)


class SettingError(ValueError):
    def __init__(self, name: str, value: object, valid: str) -> None:
        super().__init__(f"{name} = {printable(repr(value))} is not valid: expected {valid}")
