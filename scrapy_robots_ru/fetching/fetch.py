"""One attempt to get a robots.txt, with its redirects (RFC 9309, 2.3.1)."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urljoin

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from w3lib.url import safe_url_string

from ..base.config import USUAL_BACKOFF_STATUSES
from ..context import Context
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.outcome import NO_FILE, Attempt, Failed, Fetched, Outcome
from ..pacing.refusal import FORBIDDEN, date_in, is_refusal, retry_after
from ..rules.doubts import may_hold_rules
from ..rules.origin import origin_of
from ..rules.text import excerpt, printable
from .body import BrokenBody
from .download import AUTHORIZED, FileDownloads, MiddlewareError, with_plain_body
from .errors import DownloadErrors

MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
_PROXY_AUTHENTICATION_REQUIRED = 407  # it comes from a proxy, and says nothing of the site
TRY_AGAIN = (408, 421, 425, 429, 499)  # the last is Scrapy's for a cancelled HTTP/2 stream
_FETCH_TIME = "X-Robots-Fetch-Time"  # added in HTTPCACHE, since Date is by the server's clock
_CUT_OFF = "dataloss"  # Scrapy's flag for such a response
_READ_CUT_OFF = (
    "%s broke off twice after the same bytes. Those are read as the whole file, since "
    "DOWNLOAD_FAIL_ON_DATALOSS is False"
)
_MIDDLEWARE_FAILED = (
    "A downloader middleware has failed on our request for %s, so that file cannot be read. Make "
    'its process_request and process_response leave requests with meta["robots_fetch"] alone.'
)


class Hop(NamedTuple):
    """A URL that was asked for, and its answer."""

    url: str
    response: Response


class Fetcher:
    """Gets a site's file from HTTPCACHE or from the site, and says what the answer means."""

    def __init__(self, context: Context, downloader: FileDownloads, errors: DownloadErrors) -> None:
        self._announce = context.announce
        self._config = context.config
        self._fails_on_dataloss = context.crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._engine = context.engine
        self._is_first = context.is_first
        self._log = context.log
        self._stats = context.stats
        self._downloader = downloader
        # A bare 403 is what S3 answers for a file that is missing.
        statuses = {*USUAL_BACKOFF_STATUSES, *context.config.backoff_statuses}
        self._refusing = statuses - {FORBIDDEN}
        self._errors = errors

    async def fetch(self, attempt: Attempt) -> Outcome:
        cache = self._engine.http_cache
        # We use HTTPCACHE's storage ourselves: its default policy replays a 503 for ever.
        stored = await self._stored(attempt.url)
        is_offline = cache is not None and cache.is_only_source
        if stored and (is_offline or time.time() - stored.time < self._config.cache_ttl):
            self._count(attempt, "robotstxt/request_count")
            self._count_answer(attempt, stored.status)
            return stored
        if is_offline:
            reason = "it is not in HTTPCACHE, and HTTPCACHE_IGNORE_MISSING is on"
            return Failed(reason, is_transient=False)
        for _ in range(1 + self._config.retry_times):
            outcome, hops = await self._downloaded(attempt)
            if not self._is_retried_at_once(attempt, outcome):
                break
        if isinstance(outcome, Failed):
            if stored:
                return replace(stored, renewal_error=outcome.reason)
            asked = min(outcome.retry_after, self._config.max_crawl_delay)
            return replace(outcome, retry_after=asked)
        unreadable = attempt.unreadable(outcome)
        if unreadable and stored and not attempt.unreadable(stored):
            return replace(stored, renewal_error=unreadable)
        self._store(hops, outcome.time)
        return outcome

    def _is_retried_at_once(self, attempt: Attempt, outcome: Outcome) -> bool:
        if isinstance(outcome, Fetched):  # with rotating proxies, the next one may not be banned
            return outcome.status in self._config.retry_statuses
        if outcome.is_transient:  # our caller waits out an outage, with a backoff
            return False
        return attempt.is_first and not isinstance(outcome.cause, RobotsForbidden)

    async def _downloaded(self, attempt: Attempt) -> tuple[Outcome, list[Hop]]:
        """Download the file once. Returns the outcome, and the hops to store for it."""
        self._count(attempt, "robotstxt/request_count")
        try:
            hops = await follow(attempt.url, lambda url: self._get(url, attempt))
        except CrawlClosing:
            raise
        except MiddlewareError as wrapper:
            return self._failure_in_middleware(attempt, wrapper.error), []
        except Exception as error:
            return self._failure(attempt, error), []
        self._count_answer(attempt, hops[-1].response.status)
        return _outcome(hops, time.time(), self._refusing), hops

    async def _get(self, url: str, attempt: Attempt) -> Response:
        """Download one URL. Under DOWNLOAD_FAIL_ON_DATALOSS = False, a body that breaks off twice
        after the same bytes counts as whole: some servers never send the last chunk."""
        try:
            return await self._downloader.get(url, attempt)
        except BrokenBody as error:
            if self._fails_on_dataloss or not error.before_the_cut:
                raise
            body = error.before_the_cut
        self._count(attempt, "robotstxt/request_count")
        try:
            return await self._downloader.get(url, attempt)
        except BrokenBody as error:
            if error.before_the_cut != body:
                raise
        self._announce(_READ_CUT_OFF, url, level=logging.WARNING)
        return Response(url, body=body, flags=[_CUT_OFF])

    def _failure(self, attempt: Attempt, error: Exception) -> Failed:
        if not isinstance(error, IgnoreRequest):
            self._count(attempt, f"robotstxt/exception_count/{type(error)}")
        return self._errors.failure_of(error)

    def _failure_in_middleware(self, attempt: Attempt, error: Exception) -> Failed:
        """Blame the middleware, not the site, unless it has fetched the file by itself."""
        if self._errors.is_of_the_network(error):
            return self._failure(attempt, error)
        if self._is_first("error in a middleware", type(error).__name__):
            self._log.error(_MIDDLEWARE_FAILED, printable(attempt.url), exc_info=error)
        failure = self._failure(attempt, error)
        return replace(failure, reason=f"a downloader middleware raised {failure.reason}")

    def _count_answer(self, attempt: Attempt, status: int) -> None:
        self._count(attempt, "robotstxt/response_count")
        self._count(attempt, f"robotstxt/response_status_count/{status}")

    def _count(self, attempt: Attempt, stat: str) -> None:
        if attempt.is_robots_txt:
            self._stats.inc_value(stat)

    async def _stored(self, url: str) -> Fetched | None:
        """The copy in HTTPCACHE, however old, unless it is a failure."""
        cache = self._engine.http_cache
        if not cache:
            return None

        async def retrieve(url: str) -> Response:
            response = cache.retrieve(Request(url))
            if response is None:
                raise LookupError(url)
            return with_plain_body(response)

        try:
            hops = await follow(url, retrieve)
            outcome = _outcome(hops, min(_stored_at(hop.response) for hop in hops), self._refusing)
        except Exception:  # missing or damaged
            return None
        if isinstance(outcome, Failed):
            return None
        is_in_doubt = outcome.status in self._config.retry_statuses and not cache.is_only_source
        return None if is_in_doubt else outcome

    def _store(self, hops: list[Hop], fetched_at: float) -> None:
        cache = self._engine.http_cache
        if not cache:
            return
        for url, response in hops:
            response.headers[_FETCH_TIME] = repr(fetched_at)
            try:
                cache.store(Request(url), response)
            except OSError as error:
                self._log.warning("HTTPCACHE could not store %s: %s", excerpt(url), error)


async def follow(url: str, get: Callable[[str], Awaitable[Response]]) -> list[Hop]:
    """Get `url`, and the target of each redirect up to the limit."""
    # A URL may come twice, since a site may redirect to itself to set a cookie. So only the
    # count ends a loop.
    hops = [Hop(url, await get(url))]
    while len(hops) <= MAX_REDIRECTS:
        target = redirect_target(hops[-1].url, hops[-1].response)
        if not target:
            break
        hops.append(Hop(target, await get(target)))
    return hops


def _is_redirect(response: Response) -> bool:
    return response.status in _REDIRECTS and bool(response.headers.get("Location"))


def redirect_target(url: str, response: Response) -> str | None:
    """The http or https URL that the response redirects to, if it does."""
    if not _is_redirect(response):
        return None
    try:
        target = urljoin(url, safe_url_string(response.headers["Location"] or b""))
        return target if origin_of(target) else None
    except ValueError:
        return None


def _outcome(hops: list[Hop], fetched_at: float, refusing: Collection[int]) -> Outcome:
    """What the last hop says of the file. The `refusing` statuses mean "slow down"."""
    response = hops[-1].response
    status = response.status
    is_missing = 400 <= status < 500 and status not in (*TRY_AGAIN, _PROXY_AUTHENTICATION_REQUIRED)
    is_missing = is_missing and not is_refusal(response, refusing)
    if 200 <= status < 300 or is_missing or _is_redirect(response):
        used_credentials = any(AUTHORIZED in hop.response.flags for hop in hops)
        is_private = used_credentials or _CUT_OFF in response.flags
        fetched = Fetched(status, response.body, fetched_at, is_private=is_private)
        if status in NO_FILE:
            error_page = response.body if may_hold_rules(response.body) else b""
            return replace(fetched, body=b"", error_page=error_page)
        return fetched
    is_transient = status != _PROXY_AUTHENTICATION_REQUIRED
    return Failed(
        f"HTTP {status}",
        is_transient=is_transient,
        retry_after=retry_after(response, refusing),
        status=status,
    )


def _stored_at(response: Response) -> float:
    return float(response.headers.get(_FETCH_TIME) or date_in(response, "Date"))
