"""One HTTP request for a site's file, sent as its page would be, with a bounded body."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol
from urllib.parse import urlsplit, urlunsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response

from ..base import metakeys
from ..compat import handlers, patches, queries
from ..context import Context
from ..origins.outcome import Attempt
from ..origins.own_requests import follow_redirect, remove_conditions
from .body import ENCODED_LIMIT, encodings_of, plain_body

PRIORITY = 1000
AUTHORIZED = "authorized"  # a response flag
LONGEST_IN_MIDDLEWARES = 30.0

_HANDLERS_OWN_TIMEOUT_FIRST = 0.25  # seconds added to our limit, so that its error comes first
_ZERO_WEIGHT = re.compile(rb";\s*q=0(\.0*)?$", re.IGNORECASE)  # "not acceptable", RFC 9110, 12.4.2


def robots_request(url: str, page: Request, timeout: float) -> Request:
    """The request for a site's file. Redirects, retries, HTTPCACHE and limits are left to us."""
    parts = urlsplit(url)
    bare_url = urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment=""))
    request = follow_redirect(bare_url, page)
    request.priority = PRIORITY
    request.headers["Accept-Encoding"] = "gzip"
    request.meta.update(
        {
            metakeys.ROBOTS_FETCH: True,
            metakeys.FILE_URL: request.url,
            "allow_offsite": True,
            "dont_cache": True,
            "dont_redirect": True,
            "dont_retry": True,
            "download_timeout": timeout,
            "download_maxsize": 0,  # it would discard the first part too
            "download_warnsize": 0,
            "download_fail_on_dataloss": False,  # a 404 counts even if its body breaks off
        }
    )
    return request


def has_credentials(crawler: Crawler, url: str, page: Request) -> bool:
    """Whether the request for robots.txt will log in, as far as can be told beforehand."""
    defaults = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
    if any(str(name).lower() == "authorization" for name in defaults):
        return True
    return queries.gets_http_auth(crawler, robots_request(url, page, 0))


@dataclass(slots=True)
class _Progress:
    """What Scrapy's signals have told of one of our downloads."""

    page: Request
    encodings: list[bytes] = field(default_factory=list)
    received: int = 0  # bytes of the download that is running
    is_authorized: bool = False
    in_slot: Request | None = None  # the request, as it last reached a downloader slot
    handlers_error: Exception | None = None


class MiddlewareError(Exception):
    """Wraps an error that ended one of our downloads, and that the handler did not raise."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Uncounted(IgnoreRequest):
    """Carries a response as an exception, so that CLOSESPIDER_PAGECOUNT does not count it."""

    def __init__(self, response: Response) -> None:
        self.response = response


def hand_over(request: Request, response: Response) -> Response:
    """Pass on the response for a site's file, or raise it past the engine's count of pages.

    As with Scrapy's middleware, only one response for each site is counted.
    """
    if request.meta.get(metakeys.UNCOUNTED):
        raise _Uncounted(response)
    return response


class FetchPlugins(Protocol):
    """Sends our request the way of its page through the crawl's plug-ins."""

    def before_middlewares(self, request: Request, page: Request) -> None: ...

    def after_middlewares(self, request: Request, page: Request) -> None: ...


class ExtraRoom(Protocol):
    """Keeps a slow fetch from counting against CONCURRENT_REQUESTS."""

    def __call__(self, fetch_id: int, *, is_first: bool) -> AbstractContextManager[None]: ...


class FileDownloads:
    """Sends our requests for a site's files through the engine, and watches them on their way."""

    def __init__(
        self,
        context: Context,
        plugins: FetchPlugins,
        is_held_by_us: Callable[[int], bool],
        extra_room: ExtraRoom,
    ) -> None:
        self._clock = context.clock
        self._crawler = context.crawler
        self._engine = context.engine
        self._is_held_by_us = is_held_by_us
        self._extra_room = extra_room
        self._let_others_stop: Callable[[], None] = lambda: None
        self._plugins = plugins
        self.counts_responses = True  # one for each site, against CLOSESPIDER_PAGECOUNT
        self._ids = count()
        self._running: dict[int, _Progress] = {}

    async def get(self, url: str, attempt: Attempt) -> Response:
        """The response, its body as `with_plain_body` leaves it."""
        page = attempt.page
        request = robots_request(url, page, attempt.timeout)
        request.meta[metakeys.DONT_OBEY_ROBOTSTXT] = attempt.is_robots_txt
        request.meta[metakeys.UNCOUNTED] = not (attempt.is_counted and self.counts_responses)
        self._plugins.before_middlewares(request, page)
        progress = _Progress(page)
        with (
            self._followed(request, progress) as fetch_id,
            self._extra_room(fetch_id, is_first=attempt.is_first),
        ):
            response = await self._download(request, progress)
        attempt.is_counted = False
        if progress.encodings:
            response.headers["Content-Encoding"] = b",".join(progress.encodings)
        plain = with_plain_body(response)
        if progress.is_authorized:
            plain.flags.append(AUTHORIZED)
        return plain

    def transfer(self, request: Request, download: patches.Download) -> Awaitable[Response]:
        """Make any request of ours unconditional, and put a time limit on one for a site's file.

        Not every handler has a limit of its own, and the engine would wait for ever.
        """
        if metakeys.OWN in request.meta:
            remove_conditions(request)
        if metakeys.FETCH_ID not in request.meta:
            return download(request)
        return self._transfer_file(request, download)

    async def _transfer_file(self, request: Request, download: patches.Download) -> Response:
        _accept_any_type(request)
        self._engine.handler(request.url.partition(":")[0])  # they are imported on first use
        handlers.limit_http2_bodies(metakeys.FETCH_ID, ENCODED_LIMIT)
        timeout = request.meta["download_timeout"] + _HANDLERS_OWN_TIMEOUT_FIRST
        progress = self._progress(request)
        if progress:
            progress.is_authorized = "Authorization" in request.headers
        try:
            response = await self._clock.unless_closing(lambda: download(request), timeout)
        except Exception as error:
            if progress:
                progress.handlers_error = error
            raise
        self._on_response(request, response)
        return response

    async def _download(self, request: Request, progress: _Progress) -> Response:
        """Send the request through the engine, with a limit on its time in the middlewares.

        A middleware may hold it until a request of its own is done, which waits for this file.
        """
        engine = self._crawler.engine
        assert engine

        def is_excused() -> bool:
            is_in_slot = progress.in_slot and self._engine.is_in_slot(progress.in_slot)
            return is_in_slot or self._is_held_by_us(request.meta[metakeys.FETCH_ID])

        try:
            return await self._clock.unless_closing(
                lambda: engine.download_async(request), LONGEST_IN_MIDDLEWARES, is_excused
            )
        except _Uncounted as uncounted:
            return uncounted.response
        except Exception as error:
            if isinstance(error, IgnoreRequest) or error is progress.handlers_error:
                raise
            raise MiddlewareError(error) from None

    @contextmanager
    def _followed(self, request: Request, progress: _Progress) -> Iterator[int]:
        """Keep `progress` up to date, and give the fetch an id. We listen only while a fetch
        runs, so that pages do not pay for two more handlers."""
        listeners: dict[Callable[..., None], object] = {
            self._on_departure: signals.request_reached_downloader,
            self._on_bytes: signals.bytes_received,
        }
        if not self._running:
            for handler, signal in listeners.items():
                self._crawler.signals.connect(handler, signal)
            self._let_others_stop = patches.let_only_us_stop(
                self._crawler, lambda each: bool(self._progress(each)), self._on_bytes
            )
        # In meta, since a middleware may replace the request with a copy.
        fetch_id = next(self._ids)
        request.meta[metakeys.FETCH_ID] = fetch_id
        self._running[fetch_id] = progress
        try:
            yield fetch_id
        finally:
            del self._running[fetch_id]
            if not self._running:
                for handler, signal in listeners.items():
                    self._crawler.signals.disconnect(handler, signal)
                self._let_others_stop()

    def _progress(self, request: Request) -> _Progress | None:
        return self._running.get(request.meta.get(metakeys.FETCH_ID, -1))

    def _on_departure(self, request: Request) -> None:
        progress = self._progress(request)
        if not progress:
            return
        progress.in_slot = request
        self._plugins.after_middlewares(request, progress.page)

    def _on_bytes(self, request: Request, data: bytes) -> None:
        if progress := self._progress(request):
            progress.received += len(data)
            if progress.received >= ENCODED_LIMIT:
                raise StopDownload(fail=False)

    def _on_response(self, request: Request, response: Response) -> None:
        progress = self._progress(request)
        if not progress:
            return
        progress.received = 0
        # Hidden from HttpCompressionMiddleware, which would inflate all of the body.
        progress.encodings = encodings_of(response.headers)
        response.headers.pop("Content-Encoding", None)


def _accept_any_type(request: Request) -> None:
    """Add */* to the project's Accept header. A strict server's 406 would open the site."""
    accepted = b",".join(request.headers.getlist("Accept")).split(b",")
    ranges = [each.strip() for each in accepted if each.strip()]
    wildcards = [each for each in ranges if each.startswith(b"*/*")]
    if ranges and all(_ZERO_WEIGHT.search(each) for each in wildcards):
        others = [each for each in ranges if each not in wildcards]
        request.headers["Accept"] = b", ".join([*others, b"*/*"])


def with_plain_body(response: Response) -> Response:
    """A copy whose body is decoded and cut to the limit. BrokenBody if that is not whole."""
    headers = response.headers.copy()
    for name in ("Content-Encoding", "Content-Length", "Content-Range"):
        headers.pop(name, None)
    status = 200 if response.status == 206 else response.status  # `plain_body` raises if it is cut
    return Response(response.url, status=status, headers=headers, body=plain_body(response))
