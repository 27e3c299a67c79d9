"""URLs from the command line and from standard input, a batch at a time."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

LONGEST_LINE = 2**16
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
        for lines in _standard_input():
            if batch := batch + list(filter(None, map(_decoded, lines))):
                yield batch
            batch = []
    if batch:
        yield batch


def _standard_input() -> Iterator[list[bytes]]:
    stream: Any = sys.stdin.buffer
    rest = b""
    while chunk := stream.read1(_BATCH_BYTES):
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        rest = rest[: LONGEST_LINE + 1]
        yield lines
    yield [rest]


def _decoded(line: bytes) -> str | BadLine:
    start = line[:_SHOWN].decode(errors="replace")
    if len(line) > LONGEST_LINE:
        return BadLine(start + "…", f"a line of standard input is over {LONGEST_LINE} bytes long")
    try:
        return line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return BadLine(start, "a line of standard input is not UTF-8")
