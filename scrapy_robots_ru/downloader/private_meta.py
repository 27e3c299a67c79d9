"""Keeps our private meta keys from callbacks and errbacks: spiders export `meta`."""

from scrapy import Request
from scrapy.http import Response

from ..backlog.returning import restore_filter
from ..base import metakeys

# The keys that we put on a spider's request. SERVICE_FOR alone stays: if the callback retries a
# request to a service, the retry must still take the turn of its page's site.
SPENT = frozenset(
    {
        metakeys.CACHED,
        metakeys.OWN_DONT_FILTER,
        metakeys.REFUNDS,
        metakeys.SOURCE_PAGE,
        metakeys.UNCLEANABLE,
        "_robots_would_be_dropped",  # in the JOBDIR of a dry run by 0.3.0 or older
    }
)


def remove_private_meta(result: object, request: Request) -> object:
    """Remove the keys once a request has its response or its failure."""
    if isinstance(result, Request):  # a redirect or a retry still needs them
        return result
    _remove_from(request)
    if isinstance(result, Response) and result.request:  # a middleware may have set another
        _remove_from(result.request)
    return result


def _remove_from(request: Request) -> None:
    if not SPENT.isdisjoint(request.meta):
        restore_filter(request)  # if a middleware before ours has answered
        for key in SPENT:
            request.meta.pop(key, None)
