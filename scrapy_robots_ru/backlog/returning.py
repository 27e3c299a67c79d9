"""Getting a request past the duplicate filter once, without changing it for good."""

from scrapy import Request

from ..base import metakeys


def skip_filter_once(request: Request) -> None:
    """Let the request be scheduled again, and note its own `dont_filter` for later."""
    request.meta.setdefault(metakeys.OWN_DONT_FILTER, request.dont_filter)
    request.dont_filter = True


def restore_filter(request: Request) -> None:
    """Restore the request's own `dont_filter`, so that its redirects do not inherit ours."""
    if metakeys.OWN_DONT_FILTER in request.meta:
        request.dont_filter = request.meta.pop(metakeys.OWN_DONT_FILTER)
