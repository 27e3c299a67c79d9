"""Where Scrapy's download handlers differ."""

import re
import sys
from importlib import import_module
from typing import Any
from urllib.parse import urlparse

import scrapy
from scrapy import Request

from .queries import EngineView

# The parts of a URL that some download handler rewrites before it sends the request.
_MAY_CHANGE = re.compile(r"%(?:2[6BFbf]|3[BDFbdf])|[;\t\r\n]|\?(?:#|$)").search


def handler_names(engine: EngineView, scheme: str) -> set[str]:
    """The names of the classes and bases of a scheme's handler, and of its fallback, if any."""
    handler = engine.handler(scheme)
    fallback = getattr(handler, "_fallback_handler", None)
    return {kind.__name__ for each in (handler, fallback) for kind in type(each).__mro__}


def checks_size_first(engine: EngineView, request: Request) -> bool:
    """Whether its handler applies DOWNLOAD_MAXSIZE before it sends `headers_received`."""
    names = handler_names(engine, request.url.partition(":")[0])
    return "HttpxDownloadHandler" in names or "AiohttpDownloadHandler" in names


def url_on_the_wire(engine: EngineView, request: Request) -> str:
    """The URL as the download handler will send it. Rules may match that spelling differently."""
    url = request.url
    if not _MAY_CHANGE(url):
        return url
    parts = urlparse(url)
    names = handler_names(engine, parts.scheme)
    if "HttpxDownloadHandler" in names:
        return url
    if "AiohttpDownloadHandler" in names:
        as_is = bool(request.meta.get("verbatim_url"))
        path = import_module("yarl").URL(url, encoded=as_is).raw_path_qs
        return f"{parts.scheme}://{parts.netloc}{path}"
    if "H2DownloadHandler" in names:
        parts = parts._replace(params="")
    return parts.geturl()


def limit_http2_bodies(meta_key: str, limit: int) -> None:
    """End the body of requests with `meta_key` at `limit`. Before Scrapy 2.18, the HTTP/2
    handler sends no `bytes_received`, and its own limit throws the first part away too."""
    module: Any = sys.modules.get("scrapy.core.http2.stream")
    if scrapy.version_info >= (2, 18) or not module or hasattr(module.Stream, meta_key):
        return
    receive_data = module.Stream.receive_data

    def receive_within_limit(stream: Any, data: bytes, length: int) -> None:
        receive_data(stream, data, length)
        if meta_key in stream._request.meta and stream._response["body"].tell() >= limit:
            if not stream._protocol.conn.streams[stream.stream_id].closed:
                stream._protocol.conn.reset_stream(stream.stream_id)
            stream.close(module.StreamCloseReason.ENDED)

    module.Stream.receive_data = receive_within_limit
    setattr(module.Stream, meta_key, True)
