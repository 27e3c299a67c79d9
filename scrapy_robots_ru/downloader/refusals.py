"""Tells a site's rate rule of each answer, and refunds the retry of a request that was refused."""

from collections.abc import Callable
from functools import partial

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.events import Blocked
from ..context import Context
from ..fetching.loader import Loader
from ..pacing.patience import Refusal
from ..pacing.rate import Refund
from ..pacing.refunds import counted_refunds, note_refusal, was_refused
from ..pacing.refusal import is_refusal, retry_after
from .ticket import Ticket

MAX_REFUNDS = 6  # counted ones, for one request; a closed URL must not be tried for ever
BACK_OF_THE_QUEUE = -1000  # a priority


class Refusals:
    """Hears every answer that a site gives to a request with a ticket."""

    def __init__(
        self, context: Context, loader: Loader, is_proxied: Callable[[Request], bool]
    ) -> None:
        self._clock = context.clock
        self._events = context.events
        self._stats = context.stats
        self._statuses = context.config.backoff_statuses
        self._retry_times = context.config.retry_times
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
            is_retry = was_refused(ticket.request)
            origin.pace.backoff.served(origin.name, url, departed, was_refused=is_retry)
        if origin.wall.is_met(url, response.status):
            self._events.publish(Blocked(origin.name))

    def _refused(self, ticket: Ticket, response: Response, departed: float) -> None:
        origin = ticket.origin
        request = ticket.request
        retries = request.meta.get("retry_times", 0)
        most_retries = request.meta.get("max_retry_times")
        refusal = Refusal(
            url=ticket.page.url,
            departed=departed,
            arrived=self._clock.now(),
            status=response.status,
            retry_after=retry_after(response, self._statuses),
            body_hash=hash(request.body),
            refunds=counted_refunds(request),
            is_new=not was_refused(request),
            is_last_try=retries >= (self._retry_times if most_retries is None else most_retries),
            is_proxied=self._is_proxied(request),
        )
        refund = origin.pace.backoff.refused(origin.name, refusal)
        if origin.only_refuses and not ticket.position:  # no queue is going to keep it
            refund = Refund.NONE
        if refund is Refund.COUNTED and refusal.refunds >= MAX_REFUNDS:
            refund = Refund.NONE
        if retries and refund is not Refund.NONE:
            # RetryMiddleware sees it next, and would give it up if this was its last try.
            request.meta["retry_times"] = retries - 1
        is_paused = origin.pace.backoff.is_probing
        ticket.on_retry = partial(self._refund, refund, retries, is_paused=is_paused)

    def _refund(self, refund: Refund, retries: int, retry: Request, *, is_paused: bool) -> None:
        """Keep a retry at its request's count. Whether to retry at all stays Scrapy's choice."""
        note_refusal(retry, is_counted=refund is Refund.COUNTED)
        if refund is Refund.NONE:
            return
        retry.meta["retry_times"] = retries
        self._stats.inc_value("robotstxt/refunded_retries")
        if is_paused:  # it may be a dead page, so other requests try the site first
            retry.priority = min(retry.priority, BACK_OF_THE_QUEUE)
