"""The first 500 KiB of a body, if they are whole.

Scrapy inflates all of a body or none of it, and takes one that broke off for complete.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from scrapy.http import Headers, Response

from ..rules.lines import MAX_BYTES

# A little more, so that the parser can tell whether the limit cuts a line.
READ_LIMIT = MAX_BYTES + 4
ENCODED_LIMIT = 2 * READ_LIMIT

_PIECE = 128  # bytes; not every library can limit its output, so we limit its input
_WHOLE_RANGE = re.compile(rb"(?i)bytes 0-(\d{1,18})/(\d{1,18}|\*)")


class BrokenBody(Exception):
    """A part of the rules is not a shorter set of rules."""


def encodings_of(headers: Headers) -> list[bytes]:
    """Other names, such as a charset that has strayed there, mean no compression."""
    names = b",".join(headers.getlist("Content-Encoding")).lower().split(b",")
    return [name.strip() for name in names if name.strip() in _DECODERS]


def decoded_prefix(data: bytes, encodings: list[bytes]) -> tuple[bytes, bool]:
    """What can be read of `data`, up to about the limit, and whether every layer has ended."""
    has_ended = True
    for name in reversed(encodings):
        try:
            data, layer_has_ended = _DECODERS[name](data)
        except ImportError:
            raise BrokenBody("the body has a Content-Encoding that cannot be read") from None
        except Exception as error:  # each library has its own
            raise BrokenBody("the compressed body is damaged") from error
        has_ended &= layer_has_ended
    return data, has_ended


def plain_body(response: Response) -> bytes:
    """That of a 2xx. No other is read."""
    if not 200 <= response.status < 300 or response.status == 204:
        return b""
    body, is_whole = response.body, not {"dataloss", "download_stopped"} & set(response.flags)
    if response.status == 206:
        part = _WHOLE_RANGE.fullmatch(response.headers.get("Content-Range") or b"")
        if not part:
            raise BrokenBody("the body is only a part of the file")
        is_whole &= part[2] == b"%d" % len(body)
    if body or response.headers.get("Content-Length") != b"0":
        body, has_ended = decoded_prefix(body, encodings_of(response.headers))
        is_whole &= has_ended
    if not is_whole and len(body) < READ_LIMIT:
        raise BrokenBody("the body broke off")
    return body[:READ_LIMIT]


def _frames(start: Callable[[], Any], magic: bytes | None, data: bytes) -> tuple[bytes, bool]:
    """Frames may follow each other, and padding may follow the last."""
    frame, output, at = start(), bytearray(), 0
    while at < len(data) and len(output) < ENCODED_LIMIT:
        if frame.eof:
            if not magic or not magic.startswith(data[at : at + len(magic)]):
                break
            frame = start()
        piece = data[at : at + _PIECE]
        output += frame.decompress(piece)
        at += len(piece) - len(frame.unused_data)
    return bytes(output), frame.eof


def _deflate(data: bytes) -> tuple[bytes, bool]:
    """Many servers leave the zlib header out."""
    try:
        return _frames(zlib.decompressobj, None, data)
    except zlib.error:
        return _frames(partial(zlib.decompressobj, -15), None, data)


def _zstd_frame() -> Any:
    """Scrapy's versions bring different libraries."""
    for name in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return import_module(name).ZstdDecompressor()
    return import_module("zstandard").ZstdDecompressor().decompressobj()


def _brotli(data: bytes) -> tuple[bytes, bool]:
    stream = import_module("brotli").Decompressor()
    output = chunk = stream.process(data, output_buffer_limit=ENCODED_LIMIT)
    while chunk and len(output) < ENCODED_LIMIT and not stream.is_finished():
        output += (chunk := stream.process(b"", output_buffer_limit=ENCODED_LIMIT))
    return output, stream.is_finished()


def _no_library(data: bytes) -> tuple[bytes, bool]:
    raise ImportError


_gzip = partial(_frames, partial(zlib.decompressobj, 31), b"\x1f\x8b")
_DECODERS: dict[bytes, Callable[[bytes], tuple[bytes, bool]]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"zstd": partial(_frames, _zstd_frame, b"\x28\xb5\x2f\xfd"),
    b"br": _brotli,
    b"compress": _no_library,
}
