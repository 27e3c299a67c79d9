"""What the retry of a refused request carries in its meta: its URL, and its counted refunds."""

from scrapy import Request

from ..base import metakeys


def was_refused(request: Request) -> bool:
    """Whether the request was refused before. The URL must match, since spiders copy meta."""
    note = request.meta.get(metakeys.REFUNDS)
    return note is not None and note[0] == request.url


def counted_refunds(request: Request) -> int:
    count: int = request.meta[metakeys.REFUNDS][1] if was_refused(request) else 0
    return count


def note_refusal(retry: Request, *, is_counted: bool) -> None:
    count = counted_refunds(retry)
    retry.meta[metakeys.REFUNDS] = [retry.url, count + 1 if is_counted else count]
