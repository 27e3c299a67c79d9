"""ROBOTS_ITEM_URL_FIELD: an item is judged by the page that it names.

An item is taken aside between the spider middlewares and the pipelines (`waiting`). It travels
through the scheduler in the meta of a request for its page (`requests`), which is judged in the
downloader (`pages`). If that page has nothing against it, the item goes on to the pipelines.
"""

from collections.abc import Callable, Container
from functools import partial

from scrapy import Request
from scrapy.settings import default_settings
from scrapy.signals import response_received

from ..base import metakeys
from ..compat import internals
from ..compat.own_requests import cache_apart
from ..context import Context
from ..downloader.gate import Check, Steps
from ..fetching.errors import DownloadErrors
from ..pages.filter import PageFilter
from .dry_run import ObservedItems
from .pages import ItemPages
from .urls import ItemUrls
from .waiting import WaitingItems


def may_have_items(context: Context) -> bool:
    """Whether the option is on, or the scheduler may hold items from a run in which it was."""
    settings = context.crawler.settings
    is_in_memory = settings["SCHEDULER"] == default_settings.SCHEDULER and not settings["JOBDIR"]
    return bool(context.config.item_url_field) or not is_in_memory


class Items:
    """All of the option. Without a field to read, it only finishes the items that were stored."""

    def __init__(self, context: Context, pages: PageFilter, errors: DownloadErrors) -> None:
        self._context = context
        self._pages = ItemPages(context, pages, errors)
        self._waiting = WaitingItems(context, self._pages)
        self.left = self._waiting.left
        # The spider may ask for the same URL with other headers, and expect another answer.
        context.patch(cache_apart, metakeys.ITEM)
        self._urls: ItemUrls | None = None
        if context.config.item_url_field:
            context.require(internals.FOR_ITEM_URLS)
            self._urls = ItemUrls(context, context.config.item_url_field)
            pages.own_pages = self._urls

    def enforce(self, is_queue_durable: Callable[[], bool]) -> None:
        """Make each new item wait for its own page."""
        if self._urls:
            self._waiting.is_queue_durable = is_queue_durable
            self._context.crawler.signals.connect(self._pages.note_spiders_page, response_received)
            passes = partial(self._waiting.passes_now, self._urls)
            self._context.on_open(partial(self._waiting.pipelines.guard, passes))

    def observe(self, check: Check, forbidden: Container[Request]) -> None:
        """In a dry run, have `check` report what robots.txt says of each new item's page."""
        if self._urls:
            observed = ObservedItems(self._context.events, self._urls, check, forbidden)
            self._context.on_open(partial(self._waiting.pipelines.guard, observed.passes))

    async def admit(self, steps: Steps, request: Request) -> Request | None:
        """Take a request through `steps`, unless it is for an item's page that is judged by now."""
        if metakeys.ITEM in request.meta:
            await self._pages.prepare(request)
        return await steps(request)

    def sum_up(self) -> None:
        """Tell, as the crawl closes, of the items that no page of their own has judged."""
        if self._urls:
            self._urls.warn_if_no_item_had_the_field()
        self._waiting.sum_up()
