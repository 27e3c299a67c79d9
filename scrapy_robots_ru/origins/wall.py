"""Notices a site that has served pages, and then answers 403 to everything."""

from ..pacing.refusal import FORBIDDEN

URLS_IN_A_ROW = 50


class Wall:
    """One origin's 403s in a row. It is a guess, so it only leads to a report."""

    __slots__ = ("_has_served", "_urls")

    def __init__(self) -> None:
        self._has_served = False
        self._urls: set[str] | None = None  # most origins never need one

    def is_met(self, url: str, status: int) -> bool:
        """Count an answer. True if it is the one that makes the wall likely."""
        if status != FORBIDDEN:
            self._has_served = self._has_served or status < 400
            self._urls = None
            return False
        urls = self._urls or set()
        if not self._has_served or len(urls) >= URLS_IN_A_ROW:
            return False
        urls.add(url)
        self._urls = urls
        return len(urls) == URLS_IN_A_ROW
