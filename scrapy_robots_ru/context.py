"""What all parts of one crawl have: its settings, clock, events and log, its opening and close."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from scrapy import signals
from scrapy.crawler import Crawler

from .base.clock import Clock, Timer
from .base.config import Config
from .base.events import Events
from .compat import internals
from .compat.queries import EngineView, is_shell_or_fetch
from .rules.text import printable

_T = TypeVar("_T")

TICK = 1.0
MAX_ANNOUNCED = 10  # origins, for each kind of line


class Context:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.engine = engine = EngineView(crawler)
        self.config = Config(crawler.settings)
        if is_shell_or_fetch(crawler):
            self.config.unreachable_wait, self.config.backoff = 0, False
        assert crawler.stats
        self.stats = crawler.stats
        self.events = Events()
        self.clock = Clock(lambda: engine.closing)
        self.run = uuid.uuid4().hex[:12]
        self.log = logging.LoggerAdapter(logging.getLogger(__package__), {"spider": crawler.spider})
        self.summary: list[str] = []  # lines that parts add to the one logged at the close
        self._seen: dict[str, set[str]] = defaultdict(set)
        self.on_open: list[Callable[[], object]] = []
        self.on_close: list[Callable[[], None]] = []
        self.after_tasks: list[Callable[[], Awaitable[None] | None]] = []  # the last runs first
        crawler.signals.connect(self.open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)

    def is_first(self, kind: str, name: str = "") -> bool:
        """Whether this kind of thing happens to `name` for the first time in the crawl."""
        is_new = name not in self._seen[kind]
        self._seen[kind].add(name)
        return is_new

    def announce(self, message: str, origin: str, *rest: object, level: int = logging.INFO) -> None:
        """Log a line about an origin: once for each, and for a few origins only."""
        if len(origins := self._seen[message]) < MAX_ANNOUNCED and self.is_first(message, origin):
            message += ". Further such sites are not announced" * (len(origins) == MAX_ANNOUNCED)
            self.log.log(level, message, printable(origin), *rest)

    def patch(self, apply: Callable[[Crawler, _T], object], hook: _T) -> None:
        """Hook into Scrapy as the crawl opens, when its engine exists."""
        self.on_open.append(partial(apply, self.crawler, hook))

    def every(self, seconds: float, function: Callable[[], object]) -> None:
        self.on_open.append(partial(self.clock.every, seconds, function))

    def require(self, needs: dict[str, str]) -> None:
        """Stop at start if Scrapy lacks one of these internals."""

        def check() -> None:
            if lacking := internals.missing(self.crawler, needs):
                self.abort(f"The crawl stops, since the rules could not be enforced. {lacking}")

        self.on_open.append(check)

    def open(self) -> None:
        """Open it, once. The first request calls this too: a pipeline may download very early."""
        while self.on_open:
            self.on_open.pop(0)()

    def abort(self, message: str) -> None:
        """Stop before anything is sent. Scrapy may only log what `open` raises."""
        self.log.error("%s", message)
        self.on_open.clear()
        Timer(self.clock, partial(self.stop, "robots_error")).set(0)

    def stop(self, reason: str) -> None:
        assert self.crawler.engine
        self.clock.start(self.crawler.engine.close_spider_async(reason=reason))

    async def _close(self) -> None:
        for step in self.on_close:
            step()
        await self.clock.close()  # its tasks may still report
        for close in reversed(self.after_tasks):
            if closing := close():
                await closing


class Part:
    """Something that belongs to one crawl. Its own collaborators are passed to it by name."""

    def __init__(self, context: Context) -> None:
        self._context, self._crawler, self._config = context, context.crawler, context.config
        self._clock, self._events = context.clock, context.events
        self._engine, self._log, self._stats = context.engine, context.log, context.stats
