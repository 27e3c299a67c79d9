"""What all parts of one crawl have: its settings, clock, events and log, its opening and close."""

import logging
import uuid
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from .base.clock import Clock, Timer
from .base.config import Config
from .base.events import Events
from .compat import internals
from .compat.queries import EngineView, is_shell_or_fetch
from .rules.text import printable

_T = TypeVar("_T")

UPKEEP_INTERVAL = 1.0  # for work that is repeated all through a crawl
MAX_ANNOUNCED = 10  # origins, for each kind of line

_NOT_ENFORCED = "The crawl stops, since the rules could not be enforced."


class Context:
    """What the parts of one crawl share. A part takes from it just what it uses."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.stats
        self.crawler = crawler
        self.stats = crawler.stats
        self.engine = EngineView(crawler)
        self.config = Config(crawler.settings)
        if is_shell_or_fetch(crawler):  # a person waits for the page
            self.config.unreachable_wait = 0
            self.config.backoff = False
        self.events = Events()
        self.clock = Clock(lambda: self.engine.closing)
        self.run = uuid.uuid4().hex[:12]
        self.log = logging.LoggerAdapter(logging.getLogger(__package__), {"spider": crawler.spider})
        self._summary: list[str] = []
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._opening: deque[Callable[[], object]] = deque()
        self._is_aborted = False
        self._closing: list[Callable[[], None]] = []
        self._after_tasks: list[Callable[[], Awaitable[None] | None]] = []
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)

    def is_first(self, kind: str, name: str = "") -> bool:
        """Whether this kind of thing happens to `name` for the first time in the crawl."""
        is_new = name not in self._seen[kind]
        self._seen[kind].add(name)
        return is_new

    def announce(self, message: str, origin: str, *rest: object, level: int = logging.INFO) -> None:
        """Log a line about an origin: once for each, and for a few origins only."""
        announced = self._seen[message]
        if len(announced) >= MAX_ANNOUNCED or origin in announced:
            return
        announced.add(origin)
        if len(announced) == MAX_ANNOUNCED:
            message += ". Further such sites are not announced"
        self.log.log(level, message, printable(origin), *rest)

    def add_to_summary(self, line: str) -> None:
        """Add a line to the summary that is logged at the close."""
        self._summary.append(line)

    def summary_lines(self) -> list[str]:
        return list(self._summary)

    def on_open(self, step: Callable[[], object]) -> None:
        """Run `step` as the crawl opens, when its engine exists. Steps run in the order given."""
        self._opening.append(step)

    def on_close(self, step: Callable[[], None]) -> None:
        """Run `step` when the spider has closed, before our tasks are ended."""
        self._closing.append(step)

    def after_tasks(self, step: Callable[[], Awaitable[None] | None]) -> None:
        """Run `step` at the close, once our background tasks have ended. The last runs first."""
        self._after_tasks.append(step)

    def patch(self, apply: Callable[[Crawler, _T], object], hook: _T) -> None:
        """Call `apply`, a function of `compat`, as the crawl opens, to put `hook` into Scrapy."""
        self.on_open(partial(apply, self.crawler, hook))

    def every(self, seconds: float, function: Callable[[], object]) -> None:
        """Call `function` at this interval, from the crawl's opening to its close."""
        self.on_open(partial(self.clock.every, seconds, function))

    def require(self, needs: dict[str, str]) -> None:
        """Stop at start if Scrapy lacks one of these internals."""

        def check() -> None:
            lacking = internals.missing(self.crawler, needs)
            if lacking:
                self.abort(f"{_NOT_ENFORCED} {lacking}")

        self.on_open(check)

    def open(self) -> None:
        """Make sure that the crawl is open, and raise IgnoreRequest if that has failed.

        Each request calls this, since a pipeline may download before `spider_opened`.
        """
        if self._opening:
            self._open()
        if self._is_aborted:
            raise IgnoreRequest(_NOT_ENFORCED)

    def _open(self) -> None:
        """Run the steps that are left. Scrapy would only log an error in one, and crawl on."""
        while self._opening:
            step = self._opening.popleft()
            try:
                step()
            except Exception as error:
                self.abort(f"{_NOT_ENFORCED} Setting them up has failed.", error)

    def abort(self, message: str, error: Exception | None = None) -> None:
        """Log an error as the crawl opens, and close it as `robots_error` with nothing sent."""
        engine = self.crawler.engine
        assert engine
        self.log.error("%s", message, exc_info=error)
        self._opening.clear()
        self._is_aborted = True
        engine.pause()  # what a JOBDIR holds stays there

        def stop_soon() -> None:
            Timer(self.clock, partial(self.stop, "robots_error")).set(0)

        if engine.running:  # as in `scrapy shell`
            stop_soon()
        else:  # other components may still be opening, and must not be closed under way
            self.crawler.signals.connect(stop_soon, signals.engine_started, weak=False)

    def stop(self, reason: str) -> None:
        """Close the spider with this reason."""
        assert self.crawler.engine
        self.clock.start(self.crawler.engine.close_spider_async(reason=reason))

    async def _close(self) -> None:
        for step in self._closing:
            step()
        await self.clock.close()  # its tasks may still report
        for last_step in reversed(self._after_tasks):
            pending = last_step()
            if pending:
                await pending
