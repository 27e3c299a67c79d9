"""Getting a request past the duplicate filter once, without changing it for good."""

from weakref import WeakSet

from scrapy import Request

from ..base import metakeys
from ..exceptions import CrawlClosing


def skip_filter_once(request: Request) -> None:
    request.meta.setdefault(metakeys.OWN_DONT_FILTER, request.dont_filter)
    request.dont_filter = True


def restore_filter(request: Request) -> None:
    """Or the request's redirects would inherit our `dont_filter`."""
    if metakeys.OWN_DONT_FILTER in request.meta:
        request.dont_filter = request.meta.pop(metakeys.OWN_DONT_FILTER)


class Rescheduler:
    """Returns a request to the scheduler: to wait there, or for good as the crawl closes.

    A request that a middleware returns is scheduled, and a closing engine takes no more from
    the scheduler. So one that comes straight back belongs to a caller of `download_async`.
    """

    def __init__(self) -> None:
        self._returned: WeakSet[Request] = WeakSet()

    def __call__(self, request: Request, is_final: bool = True) -> Request:
        if request in self._returned:
            raise CrawlClosing
        copy = request.copy()
        skip_filter_once(copy)
        if is_final:
            self._returned.add(copy)
        return copy
