"""The totals that are logged when a crawl closes."""

from collections import Counter
from contextlib import suppress

from ..rules.origin import origin_of
from ..rules.text import excerpt

_TRACKED = 500
_SHOWN = 5
_WIDTH = 120


def first_few(sites: list[str]) -> str:
    more = len(sites) - _SHOWN
    return "; ".join(sites[:_SHOWN]) + (f"; and {more} more" if more > 0 else "")


class _MostFrequent:
    """Bounded counts: when they are full, the rarer half is forgotten."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, key: str) -> None:
        if key not in self.counts and len(self.counts) >= _TRACKED:
            self.counts = Counter(dict(self.counts.most_common(_TRACKED // 2)))
        self.counts[key] += 1

    def __str__(self) -> str:
        return "; ".join(f"{key} ({count})" for key, count in self.counts.most_common(_SHOWN))


def _site_of(url: str) -> str:
    with suppress(ValueError):
        if origin := origin_of(url):
            return origin
    return url.partition(":")[0] + ":"


class Summary:
    def __init__(self) -> None:
        self._reasons: Counter[str] = Counter()
        self._sites = _MostFrequent()
        self._rules = _MostFrequent()

    def add(self, reason: str, url: str, rule: str) -> bool:
        """Count a drop by the site of `url`. True for the first one with this reason."""
        site = excerpt(_site_of(url), _WIDTH)
        self._sites.add(site)
        self._rules.add(f"{excerpt(rule, _WIDTH)} at {site}")
        self._reasons[reason] += 1
        return self._reasons[reason] == 1

    def describe(self, dry_run: bool) -> str:
        head = f"Robots summary: {'would have dropped' if dry_run else 'dropped'}"
        if not self._reasons:
            return f"{head} nothing"
        reasons = ", ".join(f"{reason} {count}" for reason, count in self._reasons.most_common())
        return (
            f"{head} {self._reasons.total()} ({reasons})\n"
            f"  Top sites: {self._sites}\n"
            f"  Top rules: {self._rules}"
        )
