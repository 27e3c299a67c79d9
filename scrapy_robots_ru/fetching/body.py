"""The first 500 KiB of a body, if they are whole.

Scrapy inflates all of a body or none of it, and takes one that broke off for complete. So we ask
for gzip alone, and read that ourselves.
"""

import gzip
import re
import zlib
from io import BytesIO

from scrapy.http import Headers, Response

from ..rules.lines import MAX_BYTES

# A little more, so that the parser can tell whether the limit cuts a line.
READ_LIMIT = MAX_BYTES + 4
ENCODED_LIMIT = 2 * READ_LIMIT
INFLATED_LIMIT = 8 * 2**20  # for a coding that Scrapy's middleware reads

_GZIP = {b"gzip", b"x-gzip"}
_CODINGS = _GZIP | {b"deflate", b"br", b"zstd", b"compress"}
_WHOLE_RANGE = re.compile(rb"(?i)bytes 0-(\d{1,18})/(\d{1,18}|\*)")


class BrokenBody(Exception):
    """The body did not come whole. A part of the rules is not a shorter set of rules."""


def encodings_of(headers: Headers) -> list[bytes]:
    """The response's codings. Other names, such as a charset that has strayed there, are none."""
    names = b",".join(headers.getlist("Content-Encoding")).lower().split(b",")
    return [name.strip() for name in names if name.strip() in _CODINGS]


def is_gzip(encodings: list[bytes]) -> bool:
    """Whether there is no coding but gzip."""
    return _GZIP.issuperset(encodings)


def plain_body(response: Response) -> bytes:
    """The decoded start of a 2xx's body. No other body is read."""
    if not 200 <= response.status < 300 or response.status == 204:
        return b""
    body = response.body
    is_whole = "dataloss" not in response.flags and "download_stopped" not in response.flags
    if response.status == 206:
        part = _WHOLE_RANGE.fullmatch(response.headers.get("Content-Range") or b"")
        if not part:
            raise BrokenBody("the body is only a part of the file")
        is_whole &= part[2] == b"%d" % len(body)
    encodings = encodings_of(response.headers)
    if not is_gzip(encodings):
        raise BrokenBody("the body has a Content-Encoding that cannot be read")
    if encodings and not body:
        is_whole &= response.headers.get("Content-Length") == b"0"
    try:
        for _ in encodings:
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(READ_LIMIT)
    except (OSError, EOFError, zlib.error) as error:
        raise BrokenBody("the compressed body is damaged, or broke off") from error
    if not is_whole and len(body) < READ_LIMIT:
        raise BrokenBody("the body broke off")
    return body[:READ_LIMIT]
