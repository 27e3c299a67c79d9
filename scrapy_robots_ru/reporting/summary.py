"""The totals that are logged when a crawl closes."""

from collections import Counter

from ..rules.text import FEW_SHOWN, excerpt
from .record import DropRecord, rule_of, site_of

_TRACKED = 500
_LONGEST_RULE = 120


class MostFrequent:
    """Counts keys in bounded memory: when it is full, the rarer half is forgotten."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.total = 0

    def add(self, key: str) -> None:
        if key not in self.counts and len(self.counts) >= _TRACKED:
            self.counts = Counter(dict(self.counts.most_common(_TRACKED // 2)))
        self.counts[key] += 1
        self.total += 1

    def __str__(self) -> str:
        return "; ".join(f"{key} ({count})" for key, count in self.counts.most_common(FEW_SHOWN))


class Summary:
    """Counts drops by kind, site and rule, for the log."""

    def __init__(self) -> None:
        self._reasons: Counter[str] = Counter()
        self._sites = MostFrequent()
        self._rules = MostFrequent()

    def add(self, record: DropRecord, kind: str) -> None:
        site = site_of(record)
        self._sites.add(site)
        self._rules.add(f"{excerpt(rule_of(record), _LONGEST_RULE)} at {site}")
        self._reasons[kind] += 1

    def describe(self, *, dry_run: bool) -> str:
        head = f"Robots summary: {'would have dropped' if dry_run else 'dropped'}"
        if not self._reasons:
            return f"{head} nothing"
        reasons = ", ".join(f"{reason} {count}" for reason, count in self._reasons.most_common())
        total = f"{head} {self._reasons.total()} ({reasons})"
        return "\n  ".join([total, f"Top sites: {self._sites}", f"Top rules: {self._rules}"])
