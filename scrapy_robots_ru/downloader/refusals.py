"""Tells a site's rate rule of each answer, and refunds the retry of a request that was refused."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.events import Blocked
from ..context import Context
from ..fetching.loader import Loader
from ..pacing.rate import Refund, Refusal
from ..pacing.refusal import is_refusal, is_vague, retry_after
from .ticket import Ticket

MAX_REFUNDS = 18  # counted ones, for one request; a closed URL must not be tried for ever


class _Refunds(NamedTuple):
    """What a refused request carries in its meta, as a list."""

    url: str = ""
    counted: int = 0
    run: str = ""  # that met its last refusal; releases before 0.5.0 did not store it


class Refusals:
    """Hears every answer that a site gives to a request with a ticket."""

    def __init__(
        self, context: Context, loader: Loader, is_proxied: Callable[[Request], bool]
    ) -> None:
        self._clock = context.clock
        self._run = context.run
        self._events = context.events
        self._stats = context.stats
        self._statuses = context.config.backoff_statuses
        self._loader = loader
        self._is_proxied = is_proxied

    def hear(self, ticket: Ticket, response: Response, departed: float) -> None:
        """Tell the site's pace of an answer, and the loader that our network works."""
        self._loader.note_answer()
        origin = ticket.origin
        if origin.backs_off and is_refusal(response, self._statuses):
            self._refused(ticket, response, departed)
            return
        if metakeys.FETCH_ID in ticket.request.meta:  # tdmrep.json is no page
            return
        url = ticket.page.url
        if origin.backs_off and response.status < 500:
            origin.pace.backoff.served(origin.name, url, departed)
        if origin.wall.is_met(url, response.status):
            self._events.publish(Blocked(origin.name))

    def _refused(self, ticket: Ticket, response: Response, departed: float) -> None:
        origin = ticket.origin
        request = ticket.request
        refunds = _refunds_of(request)
        refusal = Refusal(
            url=ticket.page.url,
            departed=departed,
            arrived=self._clock.now(),
            retry_after=retry_after(response, self._statuses),
            body_hash=hash(request.body),
            refunds=refunds.counted,
            is_first=refunds.run != self._run,
            is_proxied=self._is_proxied(request),
            is_vague=is_vague(response),
        )
        refund = origin.pace.backoff.refused(origin.name, response.status, refusal)
        if origin.only_refuses and not ticket.position:  # no queue is going to keep it
            refund = Refund.NONE
        ticket.on_retry = partial(self._refund, refund)

    def _refund(self, refund: Refund, retry: Request) -> None:
        """Take a retry off the request's count. Whether to retry at all stays Scrapy's choice."""
        count = _refunds_of(retry).counted
        is_counted = refund is Refund.COUNTED and count < MAX_REFUNDS
        retry.meta[metakeys.REFUNDS] = [retry.url, count + 1 if is_counted else count, self._run]
        if is_counted or refund is Refund.FREE:
            retry.meta["retry_times"] -= 1
            self._stats.inc_value("robotstxt/refunded_retries")


def _refunds_of(request: Request) -> _Refunds:
    stored = _Refunds(*request.meta.get(metakeys.REFUNDS, ()))
    return stored if stored.url == request.url else _Refunds()  # spiders copy meta
