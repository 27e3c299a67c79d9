"""The lines that wait for their site, and the rows that wait for an earlier one, on disk."""

import pickle
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from .lines import BadLine
from .row import Row

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE waiting (site TEXT, number INTEGER, line BLOB, PRIMARY KEY (site, number))
    WITHOUT ROWID;
CREATE TABLE done (number INTEGER PRIMARY KEY, row BLOB);
"""


class Entry(NamedTuple):
    site: str
    number: int  # its place in the input
    line: str | BadLine


class Spool:
    """Gives out lines site by site, and their rows back in the input's order.

    An index may be sorted by site, so no window in memory would reach past a slow one.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file, which SQLite itself deletes
        self._database.executescript(_SCHEMA)
        self.next_number = 0  # of the first row that has not been given back

    def add(self, entries: Iterable[Entry]) -> None:
        values = ((each.site, each.number, pickle.dumps(each.line)) for each in entries)
        self._database.executemany("INSERT INTO waiting VALUES (?, ?, ?)", values)

    def take(self, site: str, most: int) -> list[Entry]:
        """Remove the first of a site's waiting lines."""
        query = "SELECT number, line FROM waiting WHERE site = ? ORDER BY number LIMIT ?"
        found = self._database.execute(query, [site, most])
        entries = [Entry(site, number, pickle.loads(line)) for number, line in found]
        removal = "DELETE FROM waiting WHERE site = ? AND number <= ?"
        self._database.execute(removal, [site, entries[-1].number])
        return entries

    def finish(self, number: int, row: Row) -> None:
        self._database.execute("INSERT INTO done VALUES (?, ?)", [number, pickle.dumps(row)])

    def next_rows(self, most: int, *, skips_gaps: bool = False) -> list[Row]:
        """Remove the rows that are done, up to the first that is not."""
        rows = []
        query = "SELECT number, row FROM done ORDER BY number LIMIT ?"
        for number, row in self._database.execute(query, [most]):
            if number != self.next_number and not skips_gaps:
                break
            rows.append(pickle.loads(row))
            self.next_number = number + 1
        self._database.execute("DELETE FROM done WHERE number < ?", [self.next_number])
        return rows

    def close(self) -> None:
        self._database.close()
