"""The first 500 KiB of a compressed body.

Scrapy inflates a whole body or none of it, and takes one that broke off for complete.
"""

import zlib
from abc import ABC, abstractmethod
from importlib import import_module

from ..rules.lines import MAX_BYTES

# A little more, so that the parser can tell whether the limit cuts a line.
READ_LIMIT = MAX_BYTES + 4

_GZIP_MAGIC = b"\x1f\x8b"


class BrokenBody(Exception):
    """A part of the rules is not a shorter set of rules."""


class Inflater(ABC):
    def __init__(self) -> None:
        self.output = bytearray()
        self.has_ended = False

    def feed(self, data: bytes) -> None:
        try:
            self._inflate(data)
        except Exception as error:  # each library has its own
            raise BrokenBody("the compressed body is damaged") from error

    @abstractmethod
    def _inflate(self, data: bytes) -> None: ...


class _Gzip(Inflater):
    def __init__(self) -> None:
        super().__init__()
        self._member = zlib.decompressobj(wbits=31)

    def _inflate(self, data: bytes) -> None:
        while data and len(self.output) < READ_LIMIT:
            if self.has_ended:
                if not data.startswith(_GZIP_MAGIC):  # padding after the last member
                    return
                self._member = zlib.decompressobj(wbits=31)
            self.output += self._member.decompress(data, READ_LIMIT - len(self.output))
            data, self.has_ended = self._member.unused_data, self._member.eof


class _Brotli(Inflater):
    def __init__(self) -> None:
        super().__init__()
        self._stream = import_module("brotli").Decompressor()

    def _inflate(self, data: bytes) -> None:
        while len(self.output) < READ_LIMIT and not self.has_ended:
            chunk = self._stream.process(data, output_buffer_limit=READ_LIMIT)
            self.output += chunk
            data, self.has_ended = b"", self._stream.is_finished()
            if not chunk:
                return


def inflater_for(encoding: bytes) -> Inflater | None:
    if encoding in (b"gzip", b"x-gzip"):
        return _Gzip()
    try:
        return _Brotli() if encoding == b"br" else None
    except ImportError:  # only newer Scrapy versions depend on it
        return None
