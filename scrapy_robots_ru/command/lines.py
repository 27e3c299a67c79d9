"""URLs from the command line, standard input and feeds, a batch at a time."""

import csv
import gzip
import json
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase, TextIOWrapper
from itertools import islice
from typing import NamedTuple

from ..rules.origin import origin_of
from .csv_feed import DELIMITERS, column_of
from .session import CommandError

LONGEST_URL = 2**16
LONGEST_ROW = 2**26  # a feed's row may hold a whole page
_BATCH_BYTES = 2**18
_BATCH_ROWS = 2000
_SHOWN = 80


class BadLine(NamedTuple):
    """A line or a row of the input that gives no URL."""

    start: str
    error: str


Batch = list[str | BadLine]


def origin_in(line: str | BadLine) -> str:
    """The line's origin, or "" if it is no URL."""
    if isinstance(line, str):
        with suppress(ValueError):
            return origin_of(line) or ""
    return ""


def batches(arguments: list[str], feed: str | None, field: str) -> Iterator[Batch]:
    """Yield the URLs in batches of what has come so far, so that a slow pipe gets its answers."""
    batch: Batch = []
    for argument in arguments:
        if argument != "-":
            batch.append(argument)
            continue
        if batch:
            yield batch
            batch = []
        # Not sys.stdin itself: Python aborts if it exits while another thread waits in that.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
            yield from _from_lines(stdin, field, "standard input")
    if batch:
        yield batch
    if feed is not None:
        yield from _from_feed(feed, field)


def _from_feed(name: str, field: str) -> Iterator[Batch]:
    kind = name.lower().removesuffix(".gz").rpartition(".")[2]
    if kind not in ("jsonl", "jl", "jsonlines", "json", "csv"):
        raise CommandError(f"--feed {name}: expected a .jsonl, .jl, .json or .csv file, or its .gz")
    try:
        with gzip.open(name) if name.lower().endswith(".gz") else open(name, "rb") as file:
            if kind not in ("json", "csv"):
                yield from _from_lines(file, field, name)
                return
            # Other columns of a CSV may be in any encoding that keeps ASCII.
            with TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="") as text:
                rows = _csv_rows(text, field) if kind == "csv" else _json_rows(file)
                urls = (_url_of(row, field, f"row {at}", name) for at, row in enumerate(rows, 1))
                while batch := list(islice(urls, _BATCH_ROWS)):
                    yield batch
    except (OSError, EOFError, ValueError, RecursionError, csv.Error, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CommandError(f"cannot read {name}: {cause}") from None


def _json_rows(file: BufferedIOBase) -> Iterable[object]:
    rows = json.load(file)
    if not isinstance(rows, list):
        raise ValueError("it is not a JSON array")
    return rows


def _csv_rows(text: TextIOWrapper, field: str) -> Iterator[dict[str, str]]:
    csv.field_size_limit(LONGEST_ROW)
    return ({field: value} for value in column_of(text, field))


def _from_lines(stream: BufferedIOBase, field: str, source: str) -> Iterator[Batch]:
    """Read a URL or a JSON object from each line that is not blank."""
    is_first = True
    for chunk in lines_of(stream):
        lines = [line for line in chunk if line.removeprefix(BOM_UTF8).strip()]
        if not lines:
            continue
        if is_first and _is_another_format(_text(lines[0]), field):
            raise CommandError(f"{source} is CSV or a JSON array; give --feed a .csv or .json file")
        is_first = False
        yield [_url_in(line, field, source) for line in lines]


def _text(line: bytes) -> str:
    return line.decode("utf-8-sig", "surrogateescape").strip()


def _is_another_format(line: str, field: str) -> bool:
    """Whether a first line opens a JSON array, or is the header of a CSV file."""
    is_header = line == field or ("/" not in line and any(mark in line for mark in DELIMITERS))
    return line.startswith("[") or (is_header and not line.startswith("{"))


def lines_of(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    """Yield the lines that have come, with their ends. One that is too long loses its middle."""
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


def _url_in(line: bytes, field: str, source: str) -> str | BadLine:
    start = line[:_SHOWN].decode(errors="replace").strip()
    if len(line) > _SHOWN:
        start += "…"
    if len(line) > LONGEST_ROW:
        return BadLine(start, f"a line of {source} is over {LONGEST_ROW} bytes long")
    text = _text(line)
    try:
        row = json.loads(text) if text.startswith("{") else {field: text}
    except (ValueError, RecursionError):
        return BadLine(start, f"a line of {source} is not one JSON object")
    return _url_of(row, field, start, source)


def _url_of(row: object, field: str, start: str, source: str) -> str | BadLine:
    """The URL in a row's field, or what is wrong with it."""
    url = row.get(field) if isinstance(row, dict) else None
    url = url[0] if isinstance(url, list) and len(url) == 1 else url  # as a loader gives it
    if not isinstance(url, str) or not url:
        fault = f'has no "{field}" that is a string'
    elif len(url) > LONGEST_URL:
        fault = f"has a URL of over {LONGEST_URL} characters"
    elif url.encode(errors="replace").decode() != url:
        fault = "has a URL that is not UTF-8"
    else:
        return url
    return BadLine(start, f"a row of {source} {fault}")
