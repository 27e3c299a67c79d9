"""Raises Scrapy's limit for responses whose callback or pipeline waits for a request we hold.

They count against SCRAPER_SLOT_MAX_ACTIVE_SIZE, and would stop the crawl of every other site.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from scrapy import Request

from ..compat.scraper import Scraped, being_scraped, size_in_scraper

MAX_EXTRA_BYTES = 128 * 2**20


@dataclass
class AwaitedDownload:
    """A download that a callback or a pipeline waits for, with its redirects and retries."""

    waiters: Counter[Scraped] = field(default_factory=Counter)
    held: int = 0  # how many of its requests we hold


_file: ContextVar[AwaitedDownload | None] = ContextVar("file", default=None)


def current_awaited_download() -> AwaitedDownload | None:
    """The download that the running callback or pipeline is about to wait for, if any."""
    scraped = being_scraped()
    return _file.get() or (AwaitedDownload(Counter([scraped])) if scraped is not None else None)


class ScraperRoom:
    """Adds up the sizes of the responses that wait, each once."""

    def __init__(self, raise_limit_by: Callable[[int], None]) -> None:
        self._raise_limit_by = raise_limit_by
        self._files: WeakValueDictionary[str, AwaitedDownload] = WeakValueDictionary()  # by URL
        self._waits: Counter[Scraped] = Counter()
        self._bytes = 0

    def hold(self, download: AwaitedDownload, more: int) -> None:
        """Count more held requests of the download, or fewer."""
        download.held += more
        for scraped, times in download.waiters.items():
            self._count(scraped, more * times)

    @contextmanager
    def needing_file(self, request: Request) -> Iterator[None]:
        """Let the response that is being scraped share the download for a media pipeline's file."""
        scraped = being_scraped()
        if scraped is None:
            yield
            return
        download = self._files.setdefault(request.url, AwaitedDownload())
        download.waiters[scraped] += 1
        self._count(scraped, download.held)
        token = _file.set(download)
        try:
            yield
        finally:
            _file.reset(token)
            self._count(scraped, -download.held)
            _add(download.waiters, scraped, -1)

    def _count(self, scraped: Scraped, more: int) -> None:
        """Count more waits of a response, or fewer, and set the limit to match."""
        if scraped in self._waits:
            self._bytes -= size_in_scraper(scraped)
        _add(self._waits, scraped, more)
        if scraped in self._waits:
            self._bytes += size_in_scraper(scraped)
        self._raise_limit_by(min(self._bytes, MAX_EXTRA_BYTES))


def _add(counts: Counter[Scraped], scraped: Scraped, more: int) -> None:
    """Change a count. At 0 the response is let go."""
    counts[scraped] += more
    if not counts[scraped]:
        del counts[scraped]
