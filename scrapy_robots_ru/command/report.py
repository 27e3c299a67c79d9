"""`scrapy robots report`: reads reports and summaries. It keeps totals, so a file may be huge."""

import gzip
import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from io import BufferedReader
from typing import NamedTuple, cast

from ..reporting.record import FORMAT, DropRecord, rule_of, site_of
from ..reporting.site_record import SITE_FORMAT
from ..reporting.summary import MostFrequent
from ..rules.text import excerpt
from .lines import lines_of
from .site_totals import BadField, SiteTotals

_GZIP = b"\x1f\x8b"


class ReportRow(NamedTuple):
    site: str
    reason: str
    count: int  # type: ignore[assignment]  # named as in the JSON, though tuple has a `count`
    rule: str | None  # the most frequent


class Totals:
    """Counts the records of any number of reports and summaries, and keeps the exit status."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain = complain
        self._rules: dict[tuple[str, str], MostFrequent] = defaultdict(MostFrequent)
        self.sites = SiteTotals()
        self.status = 0

    def read(self, name: str) -> None:
        """Count a file, or with "-" standard input."""
        if name == "-":
            self._count(name, cast(BufferedReader, sys.stdin.buffer))
            return
        try:
            with open(name, "rb") as file:
                self._count(name, file)
        except OSError as error:
            self._fault(f"cannot read {name}: {error.strerror}", status=2)

    def rows(self) -> list[ReportRow]:
        """The drops by site and reason, the most frequent first."""
        rows = []
        for (site, reason), rules in self._rules.items():
            [(rule, _)] = rules.counts.most_common(1)
            rows.append(ReportRow(site, reason, rules.total, rule or None))
        return sorted(rows, key=lambda row: (-row.count, row.site, row.reason))

    def _count(self, name: str, file: BufferedReader) -> None:
        number = 0
        try:
            is_gzip = file.peek(2).startswith(_GZIP)  # by content: 0.2.0 wrote plain .gz files
            for lines in lines_of(gzip.GzipFile(fileobj=file) if is_gzip else file):
                for line in lines:
                    number += 1
                    fault = self._add(line) if line.strip() else None
                    if fault:
                        self._fault(f"{name}, line {number}: {fault}")
        except EOFError:
            self._fault(f"{name} is cut off after line {number}")
        except (OSError, zlib.error) as error:
            self._fault(f"{name} is damaged after line {number} ({error})")

    def _add(self, line: bytes) -> str | None:
        """Count one record, or return what is wrong with it."""
        try:
            record = json.loads(line)
            is_of_a_site = "origin" in record
            if not isinstance(record["version"], int | float):
                raise BadField("version", "a number")
            if record["version"] != (SITE_FORMAT if is_of_a_site else FORMAT):
                return "it is of a later version of the format"
            if is_of_a_site:
                self.sites.add(record)
            else:
                self._add_drop(record)
        except BadField as error:
            return str(error)
        except (ValueError, RecursionError):
            is_whole = line.endswith((b"\n", b"\r"))
            return "it is damaged, or is not JSON" if is_whole else "it is cut off"
        except (LookupError, TypeError, AttributeError):
            return "it is not a record of a drop or of a site"
        return None

    def _add_drop(self, record: DropRecord) -> None:
        site = site_of(record)
        reason = excerpt(record["reason"])
        rule = excerpt(rule_of(record))
        self._rules[site, reason].add(rule)

    def _fault(self, message: str, status: int = 1) -> None:
        self._complain(message)
        self.status = max(self.status, status)
