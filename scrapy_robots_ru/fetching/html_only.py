"""Downloads that are made only for a page's rules. Of anything but HTML, the headers will do."""

from dataclasses import dataclass

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers

from ..base import metakeys
from ..compat.handlers import checks_size_first
from ..compat.queries import EngineView

SMALL_BODY = 16 * 2**10  # reading so much costs less than the new connection after a stop
MISLABELLED_PAGE = 2**20  # so much is read of a type that servers also give to HTML

_MAY_BE_HTML = (b"", b"text/plain", b"text/xml", b"application/xml", b"application/octet-stream")


@dataclass
class _Body:
    """How much of one body is read."""

    maxsize: int  # DOWNLOAD_MAXSIZE for its request
    limit: int = 0  # none, if 0
    is_html: bool = False
    received: int = 0


class HtmlOnly:
    """Stops the download of each request with `meta[HTML_ONLY]`, unless its body is HTML."""

    def __init__(self, crawler: Crawler) -> None:
        self._engine = EngineView(crawler)
        self._maxsize = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._bodies: dict[Request, _Body] = {}
        connect = crawler.signals.connect
        connect(self._on_departure, signals.request_reached_downloader, weak=False)
        connect(self._on_headers, signals.headers_received, weak=False)
        connect(self._on_bytes, signals.bytes_received, weak=False)
        connect(self._on_return, signals.request_left_downloader, weak=False)

    def _on_departure(self, request: Request) -> None:
        if not request.meta.get(metakeys.HTML_ONLY):
            return
        self._bodies[request] = _Body(request.meta.get("download_maxsize", self._maxsize))
        # Such a handler would refuse a large file before we see its headers, so we keep the limit.
        if checks_size_first(self._engine, request):
            request.meta["download_maxsize"] = 0
            request.meta["download_warnsize"] = 0

    def _on_headers(self, request: Request, headers: Headers, body_length: object) -> None:
        body = self._bodies.get(request)
        if not body:
            return
        kind = (headers.get("Content-Type") or b"").partition(b";")[0].strip().lower()
        body.is_html = b"html" in kind
        if not body.is_html:
            body.limit = MISLABELLED_PAGE if kind in _MAY_BE_HTML else SMALL_BODY
        elif request.meta.get("download_maxsize") == 0:
            body.limit = body.maxsize
        if isinstance(body_length, int):  # each handler has its own way to say that it is unknown
            _stop_past_limit(body, body_length)

    def _on_bytes(self, request: Request, data: bytes) -> None:
        body = self._bodies.get(request)
        if body:
            body.received += len(data)
            _stop_past_limit(body, body.received)

    def _on_return(self, request: Request) -> None:
        body = self._bodies.pop(request, None)
        if body:
            request.meta["download_maxsize"] = body.maxsize  # it bounds decompression too


def _stop_past_limit(body: _Body, size: int) -> None:
    if body.limit and size > body.limit:
        raise StopDownload(fail=body.is_html)  # a part of a page may lack its tags
