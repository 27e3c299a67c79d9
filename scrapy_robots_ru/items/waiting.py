"""Takes an item aside between the spider middlewares and the pipelines, until its page is judged.

Meanwhile it travels in the meta of the request for that page.
"""

from collections.abc import Callable
from itertools import count
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import DeferredSemaphore
from twisted.python.failure import Failure

from ..base import metakeys
from ..base.events import Dropped
from ..compat.rescheduling import is_scheduled
from ..compat.scraper import Pipelines, Source
from ..context import Context
from ..origins.own_requests import stranger
from ..rules.text import excerpt
from .pages import ItemPages
from .requests import FORMAT, WaitingItem, request_for
from .urls import ItemUrls, NoPage
from .verdicts import Judged

_UNJUDGED = "robotstxt/items_unjudged"
_UNSERIALIZABLE = "scheduler/unserializable"  # Scrapy's count of what a JOBDIR could not take
_LOST = "Robots rules: the crawl closes while %d item(s) wait for their pages, so they are lost. %s"
_NO_STORAGE = "With a JOBDIR, the next run would get them."
_NOT_STORABLE = "The JOBDIR could not store them: SCHEDULER_DEBUG = True logs why."


class WaitingItems:
    """Sends items off with their requests, and keeps or drops those that come back.

    They come back whether the option is on or not: a resumed job may hold some.
    """

    def __init__(self, context: Context, pages: ItemPages) -> None:
        self._context = context
        self._crawler = context.crawler
        self._engine = context.engine
        self._events = context.events
        self._stats = context.stats
        self._pages = pages
        self.is_queue_durable: Callable[[], bool] = lambda: False
        self._concurrent_items = max(context.crawler.settings.getint("CONCURRENT_ITEMS"), 1)
        self._room_by_list: WeakValueDictionary[str | None, DeferredSemaphore] = (
            WeakValueDictionary()
        )
        self._ids = count()
        self._away = 0  # items that this run has sent off, and that have not come back
        self._unstored: set[str] = set()  # the ids of those that a JOBDIR has left in memory
        self.pipelines = Pipelines(context.crawler)

    async def passes_now(self, urls: ItemUrls, item: object, source: Source) -> bool:
        """Whether the item may go on at once. If not, it is dropped, or waits for its page."""
        url = urls.page_of(item, source)
        if isinstance(url, NoPage):
            if url is not NoPage.IS_ITS_SOURCE:
                self._stats.inc_value(_UNJUDGED)
            return True
        list_rules = urls.rules_of(source)
        waiting = WaitingItem(
            version=FORMAT,
            id=f"{self._context.run}-{next(self._ids)}",
            item=item,
            url=url,
            list_url=source.url if isinstance(source, Response) else None,
            list_noindex_rule=list_rules.noindex_rule and excerpt(list_rules.noindex_rule),
            list_noindex_line=list_rules.noindex_line,
        )
        judged = self._pages.known(url) or await self._send_off(waiting, source)
        return judged is not None and self._keeps(waiting, judged)

    def left(self, result: object, request: Request) -> object:
        """End the request for an item's page with a failure, whose errback takes up the item."""
        if metakeys.ITEM not in request.meta:
            return result
        outcome = self._pages.outcome(result, request)
        if isinstance(outcome, Request):
            return outcome
        request.errback = self._come_back  # only now, since a queue could not store it
        return Failure(outcome)  # type: ignore[no-untyped-call]

    def sum_up(self) -> None:
        """Count and tell the items that were kept unjudged, that still wait, and that are lost."""
        unjudged = self._stats.get_value(_UNJUDGED)
        if unjudged:
            line = f"Items not judged by their own page (no URL, offsite or a 4xx): {unjudged}"
            self._context.add_to_summary(line)
        is_durable = self.is_queue_durable()
        lost = len(self._unstored) if is_durable else self._away
        waiting = self._away - len(self._unstored)
        # With a shared queue, other workers may have finished them.
        if waiting and (not is_durable or self._engine.scheduler.has_pending_requests()):
            self._stats.set_value("robotstxt/items_left_waiting", waiting)
            self._context.add_to_summary(f"Items left waiting for their pages: {waiting}")
        if lost:
            self._stats.set_value("robotstxt/items_lost", lost)
            self._context.add_to_summary(f"Items lost, since they waited in memory: {lost}")
            self._context.log.warning(_LOST, lost, _NOT_STORABLE if is_durable else _NO_STORAGE)

    async def _send_off(self, waiting: WaitingItem, source: Source) -> Judged | None:
        """Schedule the item's request. If the queue does not take it, wait here for the verdict."""
        engine = self._crawler.engine
        assert engine
        request = request_for(waiting, request_behind(source) or stranger(waiting["url"]))
        unserializable = self._stats.get_value(_UNSERIALIZABLE)
        try:
            if is_scheduled(self._crawler, request):
                self._away += 1
                if self._stats.get_value(_UNSERIALIZABLE) != unserializable:
                    self._unstored.add(waiting["id"])
                return None
        except Exception as error:  # scrapy-redis passes on whatever its serializer raises
            self._warn_of_unstored(error)
        try:
            await engine.download_async(request)
        except Judged as judged:
            return judged
        raise RuntimeError(f"A middleware has replaced {request}, and lost the item in its meta")

    def _warn_of_unstored(self, error: Exception) -> None:
        if self._context.is_first("unstored item"):
            self._context.log.warning(
                "The scheduler cannot store an item with the request for its page (%s). Such "
                "items wait in memory, and a stop drops them.",
                type(error).__name__,
            )

    async def _come_back(self, failure: Failure) -> None:
        """The errback of the request for an item's page: drop the item, or pass it on."""
        request: Request = failure.request  # type: ignore[attr-defined]
        waiting: WaitingItem = request.meta[metakeys.ITEM]
        if waiting["version"] != FORMAT:
            message = "The item that waits for %s is lost: a later release has stored it"
            self._context.log.error(message, excerpt(request.url))
            return
        if waiting["id"].startswith(self._context.run):
            self._away -= 1
            self._unstored.discard(waiting["id"])
        assert isinstance(failure.value, Judged)
        if self._keeps(waiting, failure.value):
            # The list itself is gone, but `item_scraped` and the log should still name it.
            list_url = waiting["list_url"]
            response = Response(list_url, request=request) if list_url else None
            await self._process(waiting, response)

    async def _process(self, waiting: WaitingItem, response: Response | None) -> None:
        """Take the item through the pipelines, among at most CONCURRENT_ITEMS of its list."""
        room = DeferredSemaphore(self._concurrent_items)
        room = self._room_by_list.setdefault(waiting["list_url"], room)
        await maybe_deferred_to_future(room.acquire())  # also as the crawl closes
        try:
            await self.pipelines.process(waiting["item"], response)
        finally:
            room.release()

    def _keeps(self, waiting: WaitingItem, judged: Judged) -> bool:
        """Whether the item goes on. Records the objection, if there is one."""
        if not judged.objection:
            if judged.is_by_list:
                self._stats.inc_value(_UNJUDGED)
            return True
        list_url = waiting["list_url"]
        url = list_url if judged.is_by_list and list_url else waiting["url"]
        item = waiting["item"]
        self._events.publish(Dropped(judged.objection, url, list_url, item=item, file=judged.file))
        return self._context.config.dry_run


def request_behind(source: Source) -> Request | None:
    """The request whose callback or errback gave an item."""
    return source.request if isinstance(source, Response) else source
