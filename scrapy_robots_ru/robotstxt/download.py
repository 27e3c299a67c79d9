"""One HTTP request for a robots.txt: on the page's road, and with a bounded body."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response
from scrapy.http.request import NO_CALLBACK
from w3lib.http import basic_auth_header

from .. import metakeys
from ..compat import queries
from ..rules.origin import origin_of
from .body import READ_LIMIT, BrokenBody, Inflater, inflater_for

PRIORITY = 1000
AUTHORIZED = "authorized"  # a response flag

_MAX_ENCODED_BYTES = 2 * READ_LIMIT
_MAX_INFLATED_BYTES = 16 * 2**20  # for the rare encodings that we leave to Scrapy
_COMPRESSED = (b"br", b"deflate", b"zstd", b"compress", b"gzip", b"x-gzip")
_OWN_ORIGIN_META = ("http_user", "http_pass", "http_auth_domain", "cookiejar", "dont_merge_cookies")


def robots_request(url: str, page: Request, timeout: float) -> Request:
    """Ask for `url` by the road of `page`. No other meta is taken: it may call for a browser."""
    meta, headers = queries.proxy_of(page)
    is_own_origin = origin_of(url) == origin_of(page.url)
    meta_keys = ["bindaddress", *(_OWN_ORIGIN_META if is_own_origin else ())]
    meta |= {key: page.meta[key] for key in meta_keys if key in page.meta}
    page_url = urlsplit(page.url)
    if is_own_origin and page_url.username is not None:
        user, password = unquote(page_url.username), unquote(page_url.password or "")
        headers["Authorization"] = basic_auth_header(user, password, "utf-8")
    for name in ("User-Agent", *(("Authorization", "Host") if is_own_origin else ())):
        if value := page.headers.get(name):
            headers[name] = value
    if not is_own_origin:
        meta["dont_merge_cookies"] = True
    parts = urlsplit(url)
    return Request(
        urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")),
        callback=NO_CALLBACK,
        priority=PRIORITY,
        headers={**headers, "Accept-Encoding": "gzip"},
        meta={
            **meta,
            metakeys.DONT_OBEY_ROBOTSTXT: True,
            "allow_offsite": True,
            "dont_cache": True,
            "dont_redirect": True,
            "dont_retry": True,
            "download_timeout": timeout,
            "download_maxsize": 0,  # it would discard the first part too
            "download_warnsize": 0,
            "download_fail_on_dataloss": False,  # a 404 counts even if its body breaks off
        },
    )


def has_credentials(crawler: Crawler, origin: str, page: Request) -> bool:
    """Whether the request for robots.txt will log in, as far as can be told beforehand."""
    defaults = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
    if any(str(name).lower() == "authorization" for name in defaults):
        return True
    return queries.gets_http_auth(crawler, robots_request(f"{origin}/robots.txt", page, 0))


@dataclass(slots=True)
class _Progress:
    is_own_origin: bool
    encoding: bytes = b""
    inflater: Inflater | None = None
    received: int = 0
    is_authorized: bool = False


class Downloader:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._ids = count()
        self._running: dict[int, _Progress] = {}

    async def get(self, url: str, page: Request, timeout: float) -> Response:
        """The response, its body as `with_plain_body` leaves it."""
        assert self._crawler.engine
        request = robots_request(url, page, timeout)
        progress = _Progress(origin_of(url) == origin_of(page.url))
        with self._followed(request, progress):
            response = await self._crawler.engine.download_async(request)
        if progress.encoding:
            response.headers["Content-Encoding"] = progress.encoding
        plain = self.with_plain_body(response)
        if progress.is_authorized:
            plain.flags.append(AUTHORIZED)
        return plain

    def with_plain_body(self, response: Response) -> Response:
        """Decompress and cut the body of a 2xx. No other body is read."""
        body = self._plain_body(response) if 200 <= response.status < 300 else b""
        headers = response.headers.copy()
        headers.pop("Content-Encoding", None)
        return Response(response.url, status=response.status, headers=headers, body=body)

    def _plain_body(self, response: Response) -> bytes:
        is_whole = not {"dataloss", "download_stopped"}.intersection(response.flags)
        body, encoding = response.body, _encoding(response.headers)
        if body and (inflater := inflater_for(encoding)):
            inflater.feed(body)
            body, is_whole = bytes(inflater.output), is_whole and inflater.has_ended
        elif body and encoding:
            plain = queries.decompressed(self._crawler, response, _MAX_INFLATED_BYTES)
            if any(name.strip() in _COMPRESSED for name in _encoding(plain.headers).split(b",")):
                raise BrokenBody("the body has a Content-Encoding that cannot be read")
            body = plain.body
        if not is_whole and len(body) < READ_LIMIT:
            raise BrokenBody("the body broke off")
        return body[:READ_LIMIT]

    @contextmanager
    def _followed(self, request: Request, progress: _Progress) -> Iterator[None]:
        """Listen only while a fetch runs, so that pages do not pay for four more handlers."""
        handlers: dict[Callable[..., None], Any] = {
            self._on_departure: signals.request_reached_downloader,
            self._on_headers: signals.headers_received,
            self._on_bytes: signals.bytes_received,
            self._on_response: signals.response_downloaded,
        }
        if not self._running:
            for handler, signal in handlers.items():
                self._crawler.signals.connect(handler, signal)
        # In meta, since a middleware may replace the request with a copy.
        fetch_id = request.meta[metakeys.FETCH_ID] = next(self._ids)
        self._running[fetch_id] = progress
        try:
            yield
        finally:
            del self._running[fetch_id]
            if not self._running:
                for handler, signal in handlers.items():
                    self._crawler.signals.disconnect(handler, signal)

    def _progress(self, request: Request) -> _Progress | None:
        return self._running.get(request.meta.get(metakeys.FETCH_ID, -1))

    def _on_departure(self, request: Request) -> None:
        if not (progress := self._progress(request)):
            return
        # By now HttpAuthMiddleware or DEFAULT_REQUEST_HEADERS may have added them.
        if not progress.is_own_origin:
            request.headers.pop("Authorization", None)
            request.headers.pop("Cookie", None)
        progress.is_authorized = "Authorization" in request.headers

    def _on_headers(self, request: Request, headers: Headers) -> None:
        if progress := self._progress(request):
            progress.received, progress.encoding = 0, _encoding(headers)
            progress.inflater = inflater_for(progress.encoding)

    def _on_bytes(self, request: Request, data: bytes) -> None:
        if not (progress := self._progress(request)):
            return
        progress.received += len(data)
        if progress.inflater:
            try:
                progress.inflater.feed(data)
            except BrokenBody:
                raise StopDownload(fail=False) from None
            if len(progress.inflater.output) >= READ_LIMIT:
                raise StopDownload(fail=False)
        if progress.received >= (_MAX_ENCODED_BYTES if progress.encoding else READ_LIMIT):
            raise StopDownload(fail=False)

    def _on_response(self, request: Request, response: Response) -> None:
        # Hidden from HttpCompressionMiddleware, which would inflate all of the body.
        if progress := self._progress(request):
            progress.encoding = _encoding(response.headers)
            response.headers.pop("Content-Encoding", None)


def _encoding(headers: Headers) -> bytes:
    return b",".join(headers.getlist("Content-Encoding")).strip().lower()
