"""Notices a site that has served pages, and then answers 403 to everything."""

from ..pacing.refusal import FORBIDDEN

URLS_IN_A_ROW = 50


class Wall:
    """Counts an origin's 403s in a row. A block is only a guess, so it is just reported."""

    __slots__ = ("_has_served", "_urls")

    def __init__(self) -> None:
        self._has_served = False
        self._urls: set[str] | None = None  # made at the first 403, to save memory

    def is_met(self, url: str, status: int) -> bool:
        """Count an answer, and return whether it has just made URLS_IN_A_ROW forbidden URLs."""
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
