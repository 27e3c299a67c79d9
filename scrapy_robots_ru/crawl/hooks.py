"""What of ours runs at each point of Scrapy's downloader, in the order that a request meets it.

`RobotsTxtMiddleware.process_request` comes first, and calls `Gate.admit`. Scrapy has no hooks for
the places after that, so each is patched, once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ..compat import patches
from ..context import Context
from ..downloader.clean_param import allow_uncleaned_url
from ..downloader.private_meta import remove_private_meta
from ..downloader.replacements import fail_replaced_fetch, note_replacement
from ..integrations.plugins import header_transfers
from ..reporting.drops import DropReporter
from ..reporting.emptied import EmptiedCrawl
from ..reporting.sites import SiteTallies
from ..reporting.waiting import sum_up_waiting
from .downloading import Downloading
from .dry_run import Observer
from .enforcing import Enforcing


@dataclass
class DownloaderHooks:
    """The parts that a request meets. Those that the crawl's settings leave out are None."""

    context: Context
    drops: DropReporter
    emptied: EmptiedCrawl
    downloading: Downloading | None = None  # None if only page rules are on
    enforcing: Enforcing | None = None
    observer: Observer | None = None  # in place of `enforcing`, in a dry run
    strip_blocks: patches.ResponseStep | None = None
    tallies: SiteTallies | None = None  # with ROBOTS_SUMMARY, and in a dry run

    def hook_in(self) -> None:
        crawler = self.context.crawler
        patches.wrap_transfers(crawler, list(self._to_the_handler()))
        patches.process_responses(
            crawler, first=list(self._before_middlewares()), last=list(self._after_middlewares())
        )
        patches.on_leaving(crawler, list(self._leaving()))
        patches.before_spider_closed(crawler, list(self._after_the_last_download()))

    def _to_the_handler(self) -> Iterator[patches.Transfer]:
        """1. From its slot's queue to the download handler. Each step calls the next."""
        if self.downloading:
            yield self.downloading.strangers.transfer
        mode = self.enforcing or self.observer
        if mode and mode.browser:
            yield mode.browser.transfer
        if self.enforcing:
            yield self.enforcing.sending.transfer
        if self.tallies:
            yield self.tallies.transfer
        if self.downloading:
            yield self.downloading.files.transfer
        if self.downloading and self.downloading.socks:
            yield self.downloading.socks.transfer
        yield from header_transfers(self.context.crawler.settings)

    def _before_middlewares(self) -> Iterator[patches.ResponseStep]:
        """2. Its response, before RetryMiddleware or any other can take that away."""
        if self.enforcing:
            yield self.enforcing.sending.process_response
        if self.observer:
            yield self.observer.note_sent

    def _after_middlewares(self) -> Iterator[patches.ResponseStep]:
        """3. Its response, after decompression and HTTPCACHE, whatever our priority is."""
        if self.enforcing:
            yield self.enforcing.gate.process_response
        if self.observer:
            yield self.observer.process_response
        if self.downloading and self.downloading.audit:
            yield self.downloading.audit.process_response
        if self.strip_blocks:
            yield self.strip_blocks

    def _leaving(self) -> Iterator[patches.LeavingStep]:
        """4. It leaves the downloader, with a response, another request or a failure."""
        if self.downloading:
            yield partial(note_replacement, self.downloading.tickets)
            if self.enforcing:
                yield self.enforcing.sending.left
            yield self.downloading.tickets.left
            yield partial(fail_replaced_fetch, self.context)
            if self.enforcing:
                yield self.downloading.errors.as_in_scrapy
            if self.enforcing and self.context.config.clean_param:
                yield partial(allow_uncleaned_url, self.context.config, self.downloading.origins)
            if self.downloading.items:
                yield self.downloading.items.left
        yield remove_private_meta

    def _after_the_last_download(self) -> Iterator[Callable[[], None]]:
        """5. The downloader has closed, and the scheduler and the stats are still open."""
        yield self.drops.name_given_up
        yield self.emptied.warn
        if self.downloading and self.enforcing:
            yield partial(sum_up_waiting, self.context, self.downloading.origins)
        if self.downloading and self.tallies:
            yield partial(self.tallies.count_waiting, self.downloading.origins)
        if self.downloading and self.downloading.items:
            yield self.downloading.items.sum_up
