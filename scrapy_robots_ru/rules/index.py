"""Finds the longest rule that matches a path."""

from array import array
from bisect import bisect_right

from .paths import matches

# A rule is one int, so that the greater one wins: its pattern's length, then Allow over
# Disallow (RFC 9309, 2.2.2), then the earlier line. 500 KiB hold fewer than 2**20 lines.
_LINE_BITS = 20
_LINE_MASK = (1 << _LINE_BITS) - 1
ALLOWS = 1 << _LINE_BITS
_LENGTH_SHIFT = _LINE_BITS + 1
NO_RULE = ALLOWS


def ranked(pattern: str, line: int, *, allows: bool) -> int:
    """A rule as an int: of two that match, the greater wins."""
    return len(pattern) << _LENGTH_SHIFT | (ALLOWS if allows else 0) | _LINE_MASK - line


def line_of(rule: int) -> int:
    return _LINE_MASK - (rule & _LINE_MASK)


def _longest_literal(pattern: str) -> str:
    return max(pattern.split("*"), key=len) if "*" in pattern else pattern


class RuleIndex:
    """Ranked rules by their patterns.

    Plain prefixes are found by bisection, and wildcard rules by their longest literal.
    """

    __slots__ = ("_literals", "_parents", "_prefixes", "_rules", "_wildcards")

    def __init__(self, rules: dict[str, int]) -> None:
        prefixes = []
        wildcards = []
        for pattern in rules:
            if "*" in pattern or pattern[-1] == "$":
                wildcards.append(pattern)
            else:
                prefixes.append(pattern)
        prefixes.sort()
        wildcards.sort(key=rules.__getitem__, reverse=True)
        self._prefixes = tuple(prefixes)
        self._wildcards = tuple(wildcards)
        # Without the first "/", which is in every path.
        self._literals = tuple([_longest_literal(each[1:].strip("*$")) for each in wildcards])
        self._rules = array("q", map(rules.__getitem__, wildcards + prefixes))

        # For each prefix, the longest other one that it starts with.
        parents: list[int] = []
        for at, prefix in enumerate(prefixes, -1):
            while at >= 0 and not prefix.startswith(prefixes[at]):
                at = parents[at]
            parents.append(at)
        self._parents = array("i", parents)

    def best(self, path: str) -> int:
        """The winning rule, or NO_RULE."""
        prefixes = self._prefixes
        wildcards = self._wildcards
        rules = self._rules  # those of the wildcards first
        at = bisect_right(prefixes, path) - 1
        while at >= 0 and not path.startswith(prefixes[at]):
            at = self._parents[at]
        best = rules[len(wildcards) + at] if at >= 0 else NO_RULE
        at = 0
        for literal in self._literals:
            if literal in path:
                if rules[at] < best:
                    break
                if matches(wildcards[at], path):
                    return rules[at]
            at += 1  # noqa: SIM113 (faster than enumerate)
        return best

    def pattern_of(self, rule: int) -> str:
        at = self._rules.index(rule) - len(self._wildcards)
        return self._prefixes[at] if at >= 0 else self._wildcards[at]
