"""URLs from the command line and from standard input, a batch at a time."""

import json
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

LONGEST_URL = 2**16
LONGEST_ROW = 2**26  # a feed's row may hold a whole page
_BATCH_BYTES = 2**18
_SHOWN = 80


class BadLine(NamedTuple):
    start: str
    error: str


def batches(arguments: list[str]) -> Iterator[list[str | BadLine]]:
    """Each holds what has come so far, so that a slow pipe gets its answers as it goes."""
    batch: list[str | BadLine] = []
    for argument in arguments:
        if argument != "-":
            batch.append(argument)
            continue
        for lines in lines_of(sys.stdin.buffer):
            if batch := batch + list(filter(None, map(_url_in, lines))):
                yield batch
            batch = []
    if batch:
        yield batch


def lines_of(stream: Any) -> Iterator[list[bytes]]:
    """With their ends, as they come. One that is too long loses its middle."""
    rest = bytearray()
    while chunk := stream.read1(_BATCH_BYTES):
        lines = chunk.splitlines(keepends=True)
        unfinished = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines:
            yield [bytes(rest) + lines[0], *lines[1:]]
            rest.clear()
        if len(rest) <= LONGEST_ROW:
            rest += unfinished
    yield [bytes(rest)]


def _url_in(line: bytes) -> str | BadLine:
    def bad(fault: str) -> BadLine:
        start = line[:_SHOWN].decode(errors="replace").strip() + "…" * (len(line) > _SHOWN)
        return BadLine(start, f"a line of standard input {fault}")

    if len(line) > LONGEST_ROW:
        return bad(f"is over {LONGEST_ROW} bytes long")
    try:
        text = line.decode("utf-8-sig").strip()
        url = json.loads(text).get("url") if text.startswith("{") else text
    except UnicodeDecodeError:
        return bad("is not UTF-8")
    except (ValueError, RecursionError):
        return bad("is not one JSON object")
    if not isinstance(url, str) or (text and not url):
        return bad('has no "url" that is a string')
    return url if len(url) <= LONGEST_URL else bad(f"has a URL of over {LONGEST_URL} characters")
