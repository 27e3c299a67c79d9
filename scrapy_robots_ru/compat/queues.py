"""Scrapy's priority queues, and the way into the scheduler that builds them."""

import copy
from collections.abc import Callable
from typing import Any

from scrapy import pqueues
from scrapy.core.scheduler import Scheduler
from scrapy.crawler import Crawler
from scrapy.squeues import FifoMemoryQueue
from scrapy.utils.misc import build_from_crawler, load_object

from .slot_choice import speed_up

_SETTING = "SCHEDULER_PRIORITY_QUEUE"


def slot_folder(folder: str, slot: str) -> str:
    """Where DownloaderAwarePriorityQueue keeps the requests of a slot."""
    return f"{folder}/{pqueues._path_safe(slot)}"


def head_priority(queue: Any) -> int | None:
    """The priority of the queue's next request. None if it is empty, or of another class."""
    if type(queue) is not pqueues.ScrapyPriorityQueue or queue.curprio is None:
        return None
    return -queue.curprio


class QueueFactory:
    """Builds queues as the scheduler asked for one."""

    def __init__(self, crawler: Crawler, own_class: type, arguments: dict[str, Any]) -> None:
        self._crawler = crawler
        self._own_class = own_class
        self._arguments = arguments
        self.is_by_slot = own_class is pqueues.DownloaderAwarePriorityQueue
        self.is_scrapys = self.is_by_slot or own_class is pqueues.ScrapyPriorityQueue

    @classmethod
    def first_in_first_out(cls, crawler: Crawler) -> "QueueFactory":
        return cls(crawler, pqueues.ScrapyPriorityQueue, {"downstream_queue_cls": FifoMemoryQueue})

    def own(self, folder: str, state: Any) -> Any:
        """The queue that the scheduler would have had without us."""
        queue = self._build(self._own_class, folder, state)
        speed_up(queue)
        return queue

    def for_backlog(self, folder: str, state: Any) -> Any:
        """A queue for the requests of one site, which needs no choice among slots."""
        kind = pqueues.ScrapyPriorityQueue if self.is_by_slot else self._own_class
        return self._build(kind, folder, state)

    def _build(self, kind: type, folder: str, state: Any) -> Any:
        resumed = {} if state is None else {"startprios": state}
        return build_from_crawler(kind, self._crawler, key=folder, **self._arguments, **resumed)


_Build = Callable[[QueueFactory, str, Any], object]  # from a folder and a saved state


class _StandIn:
    """Takes the place of the queue's class in the settings, until the scheduler has read it."""

    def __init__(self, crawler: Crawler, build: _Build) -> None:
        self._attribute = crawler.settings.attributes[_SETTING]
        self._own = self._attribute.value
        self._build = build
        self._attribute.value = self

    def restore(self) -> None:
        """Give the setting the user's own value again."""
        self._attribute.value = self._own

    def from_crawler(
        self, crawler: Crawler, key: str, startprios: Any = None, **rest: Any
    ) -> object:
        self.restore()
        return self._build(QueueFactory(crawler, load_object(self._own), rest), key, startprios)

    __call__ = from_crawler  # `load_object` takes only what can be called

    def __reduce__(self) -> tuple[object, ...]:
        """A copy or a pickle of the settings gets the user's own value."""
        return copy.copy, (self._own,)


def replace_priority_queue(crawler: Crawler, build: _Build) -> Callable[[], None]:
    """Have Scrapy's scheduler call `build` for its queues. Returns what puts the setting back, in
    case a subclass of the scheduler builds other queues.

    The scheduler is built after the middlewares, and a frozen setting's value can still be set.
    """
    # Not `issubclass`: to that, every scheduler is a Scheduler.
    is_scrapys = Scheduler in load_object(crawler.settings["SCHEDULER"]).__mro__
    if not is_scrapys or not hasattr(pqueues, "_path_safe"):
        return lambda: None
    return _StandIn(crawler, build).restore
