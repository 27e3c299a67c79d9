"""The totals that are logged when a crawl closes."""

from collections import Counter
from contextlib import suppress
from typing import Any

from ..rules.origin import origin_of
from ..rules.text import FEW_SHOWN, excerpt

_TRACKED = 500
_WIDTH = 120
_LONGEST_ORIGIN = 300


class MostFrequent:
    """Bounded counts: when they are full, the rarer half is forgotten."""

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


def site_of(record: dict[str, Any]) -> str:
    """The origin whose rule decided: for a link, that of its page."""
    is_by_robots_txt = record.get("robots_sha256") or record.get("cause")
    url: str = (not is_by_robots_txt and record.get("page")) or record["url"]
    with suppress(ValueError):
        if origin := origin_of(url):
            return excerpt(origin, _LONGEST_ORIGIN)
    return excerpt(url.partition(":")[0], _WIDTH) + ":"


def rule_of(record: dict[str, Any]) -> str:
    return record.get("rule") or record.get("cause") or ""


def why(record: dict[str, Any], names_page: bool = True) -> str:
    """The rule and its line, with the page that has the rule if the record is about its link."""
    line = f", line {record['line']}" if record["line"] else ""
    is_link = names_page and record["reason"] in ("nofollow", "rel_nofollow")
    return f"{rule_of(record)}{line}" + (f", on {excerpt(record['page'])}" if is_link else "")


class Summary:
    def __init__(self) -> None:
        self._reasons: Counter[str] = Counter()
        self._sites = MostFrequent()
        self._rules = MostFrequent()

    def add(self, record: dict[str, Any]) -> bool:
        """True for the first drop with its reason."""
        site, reason = site_of(record), record["reason"]
        self._sites.add(site)
        self._rules.add(f"{excerpt(rule_of(record), _WIDTH)} at {site}")
        self._reasons[reason] += 1
        return self._reasons[reason] == 1

    def describe(self, dry_run: bool) -> str:
        head = f"Robots summary: {'would have dropped' if dry_run else 'dropped'}"
        if not self._reasons:
            return f"{head} nothing"
        reasons = ", ".join(f"{reason} {count}" for reason, count in self._reasons.most_common())
        total = f"{head} {self._reasons.total()} ({reasons})"
        return "\n  ".join([total, f"Top sites: {self._sites}", f"Top rules: {self._rules}"])
