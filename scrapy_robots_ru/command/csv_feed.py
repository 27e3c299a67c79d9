"""One column of a CSV feed, to which later runs may have appended rows under other headers."""

import csv
from collections.abc import Iterator
from typing import TextIO

from ..rules.text import quoted

_LONGEST_HEADER = 2**16
DELIMITERS = ",;\t"  # a spreadsheet may save any of them


def column_of(text: TextIO, field: str) -> Iterator[str]:
    """Yield each row's value for `field`, or "" if it has none. ValueError for a bad file."""
    first = text.readline(_LONGEST_HEADER)
    if not first:
        return
    if "\0" in first:
        raise ValueError("it is not in UTF-8")
    name = field.lower()
    delimiter = _delimiter_of(first, name)
    if delimiter is None:
        start = quoted(first.strip())
        raise ValueError(f'its first line, {start}, has no column "{field}" (see --field)')
    header = _names(_split(first, delimiter))
    known_names = set(header)
    while (row := next(csv.reader(text, delimiter=delimiter, strict=True), None)) is not None:
        if not any(cell.strip() for cell in row):
            continue
        # If a spreadsheet has saved the file with its own delimiter, the next run has another.
        if len(row) == 1 and "/" not in row[0] and _names(row) != [name]:
            delimiter = _delimiter_of(row[0], name) or delimiter
            row = _split(row[0], delimiter)
        if _is_header(row, header, known_names):
            header = _names(row)
            known_names.update(header)
        elif name in header and header.index(name) < len(row):
            yield row[header.index(name)].strip()
        else:
            yield ""


def _is_header(row: list[str], last_header: list[str], known_names: set[str]) -> bool:
    """Whether a row repeats the header, or has a known column's name and no URL or empty cell."""
    if any("://" in cell or cell.startswith("/") for cell in row):
        return False
    names = _names(row)
    return names == last_header or (all(names) and not known_names.isdisjoint(names))


def _delimiter_of(line: str, name: str) -> str | None:
    """The delimiter with which the line has a column of that name."""
    return next((each for each in DELIMITERS if name in _names(_split(line, each))), None)


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader(line.splitlines(), delimiter=delimiter), [])


def _names(row: list[str]) -> list[str]:
    return [cell.removeprefix("\ufeff").strip().lower() for cell in row]
