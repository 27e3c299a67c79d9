"""The request for an item's page, as a JOBDIR or Redis stores it with the item in its meta.

It holds only plain values and the user's item, so it can be read without this package.
"""

from typing import TypedDict

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..origins.own_requests import follow_redirect, own_request

FORMAT = 1
AHEAD_OF_ITS_LIST = 100  # added to the priority; retries and DEPTH_PRIORITY change it by a few


class WaitingItem(TypedDict):
    """The value of `meta[ITEM]`. docs/resuming.md describes it."""

    version: int
    id: str  # unique, since scrapy-redis's priority queue keeps only one of equal requests
    item: object
    url: str  # before any redirect
    list_url: str | None
    list_noindex_rule: str | None  # it counts if the page is withheld, or redirects offsite
    list_noindex_line: int | None


def request_for(waiting: WaitingItem, like: Request) -> Request:
    """The request for the item's page, which goes the way of `like`."""
    request = own_request(waiting["url"], like, renders=True)
    return _with_item(request, waiting, like.priority + AHEAD_OF_ITS_LIST)


def redirect_of(request: Request, url: str) -> Request:
    """The request that takes the item on to where its page redirects."""
    redirect = follow_redirect(url, request, renders=True)
    return _with_item(redirect, request.meta[metakeys.ITEM], request.priority)


def _with_item(request: Request, waiting: WaitingItem, priority: int) -> Request:
    request.priority = priority
    request.dont_filter = True
    request.meta[metakeys.ITEM] = waiting
    request.meta[metakeys.HTML_ONLY] = True
    make_storable(request)
    return request


def make_storable(request: Request) -> None:
    """Remove the two functions that the request has in the downloader: no queue can store them."""
    request.meta.pop(metakeys.ON_DROP, None)
    if request.callback is NO_CALLBACK:
        request.callback = None
