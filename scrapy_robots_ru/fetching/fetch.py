"""One attempt to get a robots.txt, with its redirects (RFC 9309, 2.3.1)."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urljoin

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from w3lib.url import safe_url_string

from ..context import Context, Part
from ..exceptions import CrawlClosing, RobotsForbidden
from ..origins.outcome import Attempt, Failed, Fetched, Outcome
from ..rules.origin import origin_of
from ..rules.text import excerpt
from .download import AUTHORIZED, FileDownloads, with_plain_body
from .errors import DownloadErrors

MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
_PROXY_AUTHENTICATION_REQUIRED = 407  # a proxy's word, not the site's
TRY_AGAIN = (408, 421, 425, 429, 499)  # the last is Scrapy's for a cancelled HTTP/2 stream
_MAX_RETRY_AFTER = 86_400
_FETCH_TIME = "X-Robots-Fetch-Time"  # in HTTPCACHE; Date is by the server's clock

_Hops = list[tuple[str, Response]]


class Fetcher(Part):
    def __init__(self, context: Context, downloader: FileDownloads, errors: DownloadErrors) -> None:
        super().__init__(context)
        self._downloader = downloader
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
            return Failed("it is not in HTTPCACHE, and HTTPCACHE_IGNORE_MISSING is on", False)
        for _ in range(1 + self._config.retry_times):
            outcome, hops = await self._downloaded(attempt)
            if isinstance(outcome, Failed):
                is_forbidden = isinstance(outcome.cause, RobotsForbidden)
                # Our caller waits out an outage, with a backoff.
                if outcome.is_transient or not attempt.is_first or is_forbidden:
                    break
            elif outcome.status not in self._config.retry_statuses:  # the next proxy may get in
                break
        if isinstance(outcome, Failed):
            asked = min(outcome.retry_after, self._config.max_crawl_delay)
            return stored or replace(outcome, retry_after=asked)
        self._store(hops, outcome.time)
        return outcome

    async def _downloaded(self, attempt: Attempt) -> tuple[Outcome, _Hops]:
        self._count(attempt, "robotstxt/request_count")
        try:
            hops = await follow(attempt.url, lambda url: self._downloader.get(url, attempt))
        except CrawlClosing:
            raise
        except Exception as error:
            if not isinstance(error, IgnoreRequest):
                self._count(attempt, f"robotstxt/exception_count/{type(error)}")
            return self._errors.failure_of(error), []
        self._count_answer(attempt, hops[-1][1].status)
        return _outcome(hops, time.time()), hops

    def _count_answer(self, attempt: Attempt, status: int) -> None:
        self._count(attempt, "robotstxt/response_count")
        self._count(attempt, f"robotstxt/response_status_count/{status}")

    def _count(self, attempt: Attempt, stat: str) -> None:
        if attempt.is_robots_txt:
            self._stats.inc_value(stat)

    async def _stored(self, url: str) -> Fetched | None:
        if not (cache := self._engine.http_cache):
            return None

        async def retrieve(url: str) -> Response:
            response = cache.retrieve(Request(url))
            if response is None:
                raise LookupError(url)
            return with_plain_body(response)

        try:
            hops = await follow(url, retrieve)
            outcome = _outcome(hops, min(_stored_at(response) for _, response in hops))
        except Exception:  # missing or damaged
            return None
        if isinstance(outcome, Failed):
            return None
        is_in_doubt = outcome.status in self._config.retry_statuses and not cache.is_only_source
        return None if is_in_doubt else outcome

    def _store(self, hops: _Hops, fetched_at: float) -> None:
        if not (cache := self._engine.http_cache):
            return
        for url, response in hops:
            response.headers[_FETCH_TIME] = repr(fetched_at)
            try:
                cache.store(Request(url), response)
            except OSError as error:
                self._log.warning("HTTPCACHE could not store %s: %s", excerpt(url), error)


async def follow(url: str, get: Callable[[str], Awaitable[Response]]) -> _Hops:
    # A loop ends with the count too: a site may redirect to itself once, to set a cookie.
    hops = [(url, await get(url))]
    while len(hops) <= MAX_REDIRECTS and (target := redirect_target(*hops[-1])):
        hops.append((target, await get(target)))
    return hops


def _is_redirect(response: Response) -> bool:
    return response.status in _REDIRECTS and bool(response.headers.get("Location"))


def redirect_target(url: str, response: Response) -> str | None:
    if not _is_redirect(response):
        return None
    try:
        target = urljoin(url, safe_url_string(response.headers["Location"] or b""))
        return target if origin_of(target) else None
    except ValueError:
        return None


def _outcome(hops: _Hops, fetched_at: float) -> Outcome:
    response = hops[-1][1]
    status = response.status
    is_missing = 400 <= status < 500 and status not in (*TRY_AGAIN, _PROXY_AUTHENTICATION_REQUIRED)
    if 200 <= status < 300 or is_missing or _is_redirect(response):
        used_credentials = any(AUTHORIZED in each.flags for _, each in hops)
        return Fetched(status, response.body, fetched_at, used_credentials)
    is_transient = status != _PROXY_AUTHENTICATION_REQUIRED
    return Failed(f"HTTP {status}", is_transient, retry_after=retry_after(response), status=status)


def is_refusal(response: Response) -> bool:
    """Whether the site may serve the same request later."""
    return response.status in (429, 503) or bool(retry_after(response))


def retry_after(response: Response) -> float:
    """Seconds. On a 404 or a 500 the header is a framework's habit, not a request to wait."""
    if response.status not in (403, 429, 503):
        return 0
    try:
        seconds = float(response.headers.get("Retry-After") or 0)
    except ValueError:
        then = _date(response, "Retry-After")
        seconds = then - (_date(response, "Date") or time.time())
    return min(seconds, _MAX_RETRY_AFTER) if seconds > 0 else 0


def _stored_at(response: Response) -> float:
    return float(response.headers.get(_FETCH_TIME) or _date(response, "Date"))


def _date(response: Response, header: str) -> float:
    try:
        parsed = parsedate_tz((response.headers.get(header) or b"").decode("latin-1"))
        return mktime_tz(parsed) if parsed else 0
    except (ValueError, OverflowError):
        return 0
