"""Scrapy's default queue looks at every slot for each request. This finds its pick sooner.

The queue picks the slot with the fewest active requests. Among equals it takes the first in sorted
order; since Scrapy 2.15, the first after its last pick. Most slots have no active request, so a
short walk through the sorted names finds the same slot.
"""

from bisect import bisect_left, bisect_right, insort
from typing import Any

from scrapy import pqueues

from .internals import is_newer_than_tested


class _SortedSlots(dict[str, Any]):
    """The queue's dict of slots, with their names kept in order."""

    def __init__(self, slots: dict[str, Any]) -> None:
        super().__init__(slots)
        self.names = sorted(slots)

    def __setitem__(self, name: str, queue: Any) -> None:
        if name not in self:
            insort(self.names, name)
        super().__setitem__(name, queue)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        del self.names[bisect_left(self.names, name)]

    def clear(self) -> None:
        super().clear()
        self.names.clear()


def _is_unmodified(kind: type) -> bool:
    """Whether nobody has patched a method of this class of Scrapy's."""
    methods = [getattr(each, "__func__", each) for each in vars(kind).values()]
    return all(
        getattr(each, "__module__", "") == "scrapy.pqueues" for each in methods if callable(each)
    )


def speed_up(queue: Any) -> bool:
    """Show the queue only the slot that it would pick. False if the queue is left as it is."""
    interface: Any = getattr(queue, "_downloader_interface", None)
    is_scrapys = interface and type(queue) is pqueues.DownloaderAwarePriorityQueue
    if not is_scrapys or is_newer_than_tested():
        return False
    interface_class = getattr(pqueues, "DownloaderInterface", object)
    if not _is_unmodified(type(queue)) or not _is_unmodified(interface_class):
        return False
    slots = _SortedSlots(queue.pqueues)
    stats_of = interface.stats
    names = slots.names

    def first_idle_or_all(_: object) -> Any:
        last = getattr(queue, "_last_selected_slot", None)
        start = 0 if last is None else bisect_right(names, last)
        for step in range(len(names)):
            name = names[(start + step) % len(names)]
            if not interface._active_downloads(name):
                return [(0, name)]
        return stats_of(slots)

    queue.pqueues = slots
    interface.stats = first_idle_or_all
    return True
