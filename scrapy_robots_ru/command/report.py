"""`scrapy robots report`: drops by site and reason. It remembers those, and never records."""

import gzip
import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ..reporting.record import FORMAT, rule_of, site_of
from ..reporting.summary import MostFrequent
from ..rules.text import excerpt
from .check import Row
from .lines import lines_of

_GZIP = b"\x1f\x8b"


class Totals:
    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain = complain
        self._rules: dict[tuple[str, str], MostFrequent] = defaultdict(MostFrequent)
        self.status = 0

    def read(self, name: str) -> None:
        try:
            file: Any = nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb")  # noqa: SIM115
        except OSError as error:
            self._fault(f"cannot read {name}: {error.strerror}", status=2)
            return
        number = 0
        with file as raw:
            try:
                # Not by its name: 0.2.0 wrote plain text under any.
                for lines in lines_of(gzip.open(raw) if raw.peek(2)[:2] == _GZIP else raw):  # noqa: SIM115
                    for line in lines:
                        number += 1
                        if line.strip() and (fault := self._add(line)):
                            self._fault(f"{name}, line {number}: {fault}")
            except EOFError:
                self._fault(f"{name} is cut off after line {number}")
            except (OSError, zlib.error) as error:
                self._fault(f"{name} is damaged after line {number} ({error})")

    def rows(self) -> list[Row]:
        rows: list[Row] = []
        for (site, reason), rules in self._rules.items():
            rule = rules.counts.most_common(1)[0][0] or None
            rows.append({"site": site, "reason": reason, "count": rules.total, "rule": rule})
        return sorted(rows, key=lambda row: (-row["count"], row["site"], row["reason"]))

    def _add(self, line: bytes) -> str | None:
        """Count one record, or return what is wrong with it."""
        try:
            record = json.loads(line)
            if record["version"] != FORMAT:
                return "it is of a later version of the format"
            key, rule = (site_of(record), excerpt(record["reason"])), excerpt(rule_of(record))
        except (ValueError, RecursionError):
            return "it is damaged" if line.endswith((b"\n", b"\r")) else "it is cut off"
        except (LookupError, TypeError, AttributeError):
            return "it is not a record of a drop"
        self._rules[key].add(rule)
        return None

    def _fault(self, message: str, status: int = 1) -> None:
        self._complain(message)
        self.status = max(self.status, status)
