"""What a site's answers say of its rate: who hears them, the refund of a retry, and the control."""

from collections.abc import Callable
from functools import partial

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..context import Context, Part
from ..exceptions import CrawlClosing, RobotsUnreachable
from ..fetching.download import FileDownloads
from ..fetching.fetch import is_refusal, retry_after
from ..fetching.loader import FIRST_TIMEOUT, Loader
from ..origins.origin import Origin
from ..origins.outcome import Attempt
from ..origins.targets import ServedPage
from ..pacing.rate import Answer
from ..rules.origin import address_of
from .ticket import Ticket

MAX_REFUNDS = 6  # for one request

_IsProxied = Callable[[Request], bool]


class Refusals(Part):
    def __init__(
        self, context: Context, loader: Loader, files: FileDownloads, is_proxied: _IsProxied
    ) -> None:
        super().__init__(context)
        self._loader = loader
        self._files = files
        self._is_proxied = is_proxied

    def hear(self, ticket: Ticket, response: Response, departed: float) -> None:
        """Tell the site's pace of an answer, and the loader that our network works."""
        self._loader.note_answer()
        origin, request, status = ticket.origin, ticket.request, response.status
        if not origin.backs_off:
            return
        backoff, meta = origin.pace.backoff, request.meta
        if status >= 400:
            is_first, is_proxied = "retry_times" not in meta, self._is_proxied(request)
            asked = retry_after(response)
            answer = Answer(request.url, status, asked, departed, is_first, is_proxied)
            if backoff.rate.is_refusal(answer):
                self._refused(ticket, answer)
                return
        if status < 500 and metakeys.FETCH_ID not in meta:
            backoff.served(origin.name, departed)
            if status < 300 and request.method == "GET" and metakeys.SERVICE_FOR not in meta:
                backoff.served_page = ServedPage.of(request)

    def _refund(self, is_free: bool, retry: Request) -> None:
        """Take a retry off the request's count. Whether to retry at all stays Scrapy's choice.

        It `is_free` while the site refuses everything, which ends by itself.
        """
        url, count = retry.meta.get(metakeys.REFUNDS) or ("", 0)
        count = count if url == retry.url else 0  # spiders copy meta
        if is_free or count < MAX_REFUNDS:
            retry.meta[metakeys.REFUNDS] = [retry.url, count + (not is_free)]
            retry.meta["retry_times"] -= 1
            self._stats.inc_value("robotstxt/refunded_retries")

    def _refused(self, ticket: Ticket, answer: Answer) -> None:
        origin, backoff = ticket.origin, ticket.origin.pace.backoff
        if backoff.refused(origin.name, answer):
            self._clock.spawn(self._control(origin, ticket.request))
        rate = backoff.rate
        is_bare_503 = answer.status == 503 and not answer.retry_after
        is_broken_page = is_bare_503 and not (rate.has_slowed or rate.evidence.is_one_of_several)
        if not rate.evidence.has_closed_urls and not is_broken_page:
            ticket.on_retry = partial(self._refund, backoff.refuses_all)

    async def _control(self, origin: Origin, refused: Request) -> None:
        """Ask for the last page that the site served, or else for its home page."""
        backoff = origin.pace.backoff
        home = ServedPage.of(refused)._replace(url=address_of(origin.name) + "/")
        url, headers, meta = backoff.served_page or home
        page = Request(url, headers=headers, meta=meta)
        timeout = refused.meta.get("download_timeout") or FIRST_TIMEOUT
        attempt = Attempt(origin.name, url, page, timeout, False, False, False)
        way, delay = {}, self._engine.slot_delay(refused)
        if backoff.pause_left:  # in the site's slot, it would wait a pause for each request ahead
            way = {"download_slot": f"control of {origin.name}", metakeys.SPACING: delay}
            backoff.pause(delay, is_told=False)
        try:
            backoff.controlled(is_refusal(await self._files.get(url, attempt, headers, **way)))
        except (CrawlClosing, RobotsUnreachable):  # it was not sent
            pass
        except Exception:  # without a control there is no telling, so each request gets its try
            backoff.controlled(is_refused=False)
        finally:
            backoff.is_controlling = False
