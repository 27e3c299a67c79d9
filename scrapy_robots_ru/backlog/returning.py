"""Getting a request past the duplicate filter once, without changing it for good."""

from scrapy import Request

from ..base import metakeys


def skip_filter_once(request: Request) -> None:
    request.meta.setdefault(metakeys.OWN_DONT_FILTER, request.dont_filter)
    request.dont_filter = True


def restore_filter(request: Request) -> None:
    """Or the request's redirects would inherit our `dont_filter`."""
    if metakeys.OWN_DONT_FILTER in request.meta:
        request.dont_filter = request.meta.pop(metakeys.OWN_DONT_FILTER)
