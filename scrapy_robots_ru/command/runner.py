"""Runs `scrapy robots check` over many URLs: all sites side by side, and the rows in order."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from twisted.internet.defer import Deferred

from ..base.clock import wake
from ..crawl import RobotsCrawl
from ..fetching.html_only import HtmlOnly
from .check import Check
from .check_output import CheckOutput
from .lines import Batch, origin_in
from .reader import Reader
from .sites import SiteChooser
from .spool import Entry, Spool

READ_AHEAD = 5_000_000  # URLs past the last row printed; an endless pipe must not fill the disk
_AT_ONCE = 1000  # tasks started, or rows unpacked, in one go: downloads stand still meanwhile
_WITHOUT_PAGES = 100  # URLs in one task, which waits for nothing but their robots.txt
_LOOK_INTERVAL = 0.02  # seconds between polls: no event tells of the threads' progress


class Runner:
    """Starts each URL when there is room for it, and prints its row after those before it."""

    def __init__(self, check: Check, batches: Iterable[Batch], output: CheckOutput) -> None:
        self._check = check
        self._output = output
        self._reader = Reader(batches)
        self._spool = Spool()
        # A pager that stops reading must not stop the downloads, which would then time out.
        self._printer = ThreadPoolExecutor(max_workers=1)
        self._printing: Future[None] | None = None
        self._read = 0
        self._running = 0
        self._error: Exception | None = None  # of a task
        self._has_news: Deferred[None] = Deferred()

    async def run(self, crawl: RobotsCrawl) -> None:
        """Check the whole input. If part of it cannot be read, raise after the rows before that."""
        HtmlOnly(crawl.context.crawler)
        concurrency = crawl.config.concurrency
        per_site = crawl.context.crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        sites = SiteChooser(per_site or concurrency)
        while not self._reader.has_ended or self._output.count < self._read:
            self._has_news = Deferred()
            has_read = self._read_more(sites)
            # As in a crawl, what waits for a turn or for a slow robots.txt takes no room.
            self._start_more(crawl, sites, concurrency + crawl.downloading.tickets.extra.room)
            self._print_more()
            self._output.count_done(0)  # redraws the bar, with the time that has passed
            pause = 0 if has_read else _LOOK_INTERVAL
            await crawl.context.clock.sleep(pause, or_until=self._has_news)
            if self._error:
                raise self._error
        if self._reader.error:
            raise self._reader.error

    def show_the_rest(self) -> str:
        """After a stop, print every row that is done. Returns what was left, in words."""
        if self._printing:
            self._printing.result()
        while rows := self._spool.next_rows(_AT_ONCE, skips_gaps=True):
            self._output.show(rows)
        left = f"{self._read - self._output.count:,} of {self._read:,} URLs left"
        return left if self._reader.has_ended else f"{left}, and the rest of the input unread"

    def close(self) -> None:
        self._printer.shutdown()
        self._spool.close()

    def _read_more(self, sites: SiteChooser) -> bool:
        """Spool a batch of the input, and return whether there was one."""
        if self._read - self._spool.next_number >= READ_AHEAD:
            return False
        batch = self._reader.take()
        numbered = enumerate(batch, self._read)
        entries = [Entry(origin_in(line), number, line) for number, line in numbered]
        for entry in entries:
            sites.add(entry.site, entry.number)
        if entries:
            self._spool.add(entries)
            self._read += len(entries)
            self._output.expect(batch)
        return bool(entries)

    def _print_more(self) -> None:
        """Hand the next rows to the printer, if it is free."""
        if self._printing:
            if not self._printing.done():
                return
            self._printing.result()  # raises if the pipe is broken
        rows = self._spool.next_rows(_AT_ONCE)
        self._printing = self._printer.submit(self._output.show, rows) if rows else None

    def _start_more(self, crawl: RobotsCrawl, sites: SiteChooser, room: int) -> None:
        for _ in range(min(room - self._running, _AT_ONCE)):
            site = sites.choose()
            if site is None:
                return
            entries = self._spool.take(site, 1 if self._check.with_pages else _WITHOUT_PAGES)
            sites.started(site, entries[-1].number, len(entries))
            self._running += 1
            crawl.context.clock.spawn(self._check_some(crawl, sites, entries))

    async def _check_some(
        self, crawl: RobotsCrawl, sites: SiteChooser, entries: list[Entry]
    ) -> None:
        try:
            for entry in entries:
                row = await self._check.row(entry.line, crawl)
                if crawl.context.clock.stopped:  # the row's error may be due to the stop
                    return
                self._spool.finish(entry.number, row)
            self._output.count_done(len(entries))
            sites.finished(entry.site, has_delay=bool(row.crawl_delay))
        except Exception as error:
            self._error = error
        self._running -= 1
        wake(self._has_news)
