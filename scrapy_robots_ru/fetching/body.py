"""The first 500 KiB of a body, if they are whole.

Scrapy inflates all of a body or none of it, and takes one that broke off for complete. So we
decode it ourselves. We ask for gzip alone, but servers and HTTPCACHE may give any coding.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from scrapy.http import Headers, Response

from ..compat.compression import unzstd
from ..origins.outcome import NO_FILE
from ..rules.lines import MAX_BYTES

# A little more, so that the parser can tell whether the limit cuts a line.
READ_LIMIT = MAX_BYTES + 4
ENCODED_LIMIT = 2 * READ_LIMIT

_ZSTD_LIMIT = 8 * 2**20  # higher, since the zstd decoder cannot return only the start
_EMPTY_ZSTD = 13  # bytes; an empty file needs no more
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_GZIP_MEMBERS = 100  # decoding each one copies the remaining data
_WHOLE_RANGE = re.compile(rb"(?i)bytes 0-(\d{1,18})/(\d{1,18}|\*)")


class BrokenBody(Exception):
    """The body did not come whole. A part of the rules is not a shorter set of rules."""

    def __init__(self, message: str, before_the_cut: bytes = b"") -> None:
        super().__init__(message)
        self.before_the_cut = before_the_cut  # decoded; only where Scrapy has flagged "dataloss"


class _Decoded(NamedTuple):
    data: bytes
    has_ended: bool  # whether the stream's end was reached


def encodings_of(headers: Headers) -> list[bytes]:
    """The codings in Content-Encoding. Unknown names, such as a stray charset, are ignored."""
    names = b",".join(headers.getlist("Content-Encoding")).lower().split(b",")
    return [name.strip() for name in names if name.strip() in _DECODERS]


def plain_body(response: Response) -> bytes:
    """The decoded start of a 2xx's body, or of a 404's or 410's if it can be read."""
    if response.status in NO_FILE:
        with suppress(BrokenBody):  # the status has said all that counts
            return _whole_start(response)
    if not 200 <= response.status < 300 or response.status == 204:
        return b""
    return _whole_start(response)


def _whole_start(response: Response) -> bytes:
    body = response.body
    is_whole = "dataloss" not in response.flags and "download_stopped" not in response.flags
    if response.status == 206:
        part = _WHOLE_RANGE.fullmatch(response.headers.get("Content-Range") or b"")
        if not part:
            raise BrokenBody("the body is only a part of the file")
        is_whole &= part[2] == b"%d" % len(body)
    if body or response.headers.get("Content-Length") != b"0":
        for name in reversed(encodings_of(response.headers)):
            decoded = _decode(name, body)
            body = decoded.data
            is_whole &= decoded.has_ended
    if not is_whole and len(body) < READ_LIMIT:
        is_cut = "dataloss" in response.flags and response.status != 206
        raise BrokenBody("the body broke off", before_the_cut=body if is_cut else b"")
    return body[:READ_LIMIT]


def _decode(name: bytes, data: bytes) -> _Decoded:
    try:
        return _DECODERS[name](data)
    except Exception as error:  # each library has its own errors, and one may not be installed
        raise BrokenBody(f"the body cannot be read as {name.decode()}") from error


def _gzip(data: bytes) -> _Decoded:
    """Decode one member after another. Anything else after a member, such as a newline, is left."""
    body = b""
    for _ in range(_MAX_GZIP_MEMBERS):
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        body += member.decompress(data, ENCODED_LIMIT - len(body))
        data = member.unused_data
        if len(body) >= ENCODED_LIMIT or not data.startswith(_GZIP_MAGIC):
            return _Decoded(body, has_ended=member.eof)
    return _Decoded(body, has_ended=False)


def _deflate(data: bytes) -> _Decoded:
    """Decode deflate with or without its zlib header, as Scrapy does: many servers omit it."""
    has_header = data[0] & 0x0F == zlib.DEFLATED  # RFC 1950, 2.2
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    return _Decoded(stream.decompress(data, ENCODED_LIMIT), has_ended=stream.eof)


def _brotli(data: bytes) -> _Decoded:
    stream = import_module("brotli").Decompressor()
    body = stream.process(data, output_buffer_limit=ENCODED_LIMIT)
    return _Decoded(body, has_ended=stream.is_finished())


def _zstd(data: bytes) -> _Decoded:
    """Decode zstd. The decoder does not say whether the stream ended, so any output counts as
    whole: a block that is cut off gives none."""
    body = unzstd(data, _ZSTD_LIMIT)
    return _Decoded(body, has_ended=bool(body) or 0 < len(data) <= _EMPTY_ZSTD)


def _compress(data: bytes) -> _Decoded:
    raise NotImplementedError("Python has no decoder for it")


_DECODERS: dict[bytes, Callable[[bytes], _Decoded]] = {
    b"br": _brotli,
    b"compress": _compress,
    b"deflate": _deflate,
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"zstd": _zstd,
}
