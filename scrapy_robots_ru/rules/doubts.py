"""What may leave a site more open than its owner meant. No verdict depends on it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import lines
from .agent import EVERYONE, named_robot
from .joined import joined_lines
from .lines import Record
from .lint import HTML, VISIT_TIME, path_problems
from .robotstxt import Groups
from .text import decoded

_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_IS_ONE_PATH = re.compile(rb"[/*][^\s,;]*").fullmatch
_CLOSES_NOTHING = ("no-leading-slash", "full-url", "several-paths")
_WHOLE_SITE = (b"/", b"*", b"/*")
_STARTS_AS_A_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<").match


class Doubt(NamedTuple):
    line: int
    code: str  # as lint names it


def kind_without_rules(body: bytes) -> str | None:
    """For a file with no User-agent line, whether it is "HTML" or "binary data". Otherwise None."""
    kind = None
    for _, key, _, written in lines.records(body):
        if key is lines.USER_AGENT:
            return None
        if key or kind:
            continue
        if HTML.search(written):
            kind = "HTML"
        elif _BINARY.search(written):
            kind = "binary data"
    return kind


def doubtful_line(body: bytes, names: Sequence[str], group: str | None) -> Doubt | None:
    """A line that may be meant to close something to us, and does not.

    `group` is the one that we obey.
    """
    records = list(lines.records(body))
    lost = _lost_by_joining(records, names)
    if lost and not kind_without_rules(body):  # a page that quotes rules counts as unreadable
        return lost
    return _miswritten(records, names, group) or _too_long(body)


def _lost_by_joining(records: list[Record], names: Sequence[str]) -> Doubt | None:
    """A line that has run together, if the file would close more to us with that mended."""
    joined = joined_lines(records)
    if not joined:
        return None
    mended: list[Record] = []
    for record in records:
        line = lines.Line(*record).number
        mended += joined[line].meant if line in joined else [record]
    closed = {rule.value for rule in _disallows(records, names)}
    for rule in _disallows(mended, names):
        if rule.value not in closed:
            nearest = max((line for line in joined if line <= rule.number), default=min(joined))
            return Doubt(nearest, "joined-lines")
    return None


def _miswritten(records: list[Record], names: Sequence[str], group: str | None) -> Doubt | None:
    """A Disallow that misses us for the way in which it or its User-agent is written."""
    obeyed = (group or EVERYONE).lower()
    ours = {name.lower() for name in names} | {obeyed}
    has_agent = False
    is_ours = False
    after_rule = False
    meant_at = 0  # a User-agent line that may be meant for us, and does not name us
    for_whole_site: list[lines.Line] = []  # those of our rules that match every path
    for line, key, value, written in records:
        if key is lines.USER_AGENT:
            if after_rule:
                is_ours = False
                after_rule = False
                meant_at = 0
            text = value.decode("latin-1")
            has_agent = True
            name = named_robot(text, ours)
            is_ours |= name == obeyed
            listed = re.split(r"[\s,;]+", text.lower()) if text else [EVERYONE]
            if name not in ours and ours.intersection(listed):
                meant_at = meant_at or line
        after_rule |= key in (lines.ALLOW, lines.DISALLOW, lines.CONTENT_USAGE)
        if is_ours and value in _WHOLE_SITE and key in (lines.ALLOW, lines.DISALLOW):
            for_whole_site.append(lines.Line(line, key, value, written))
        if key is lines.DISALLOW and value:
            if not has_agent:
                return Doubt(line, "no-user-agent")
            if meant_at and not is_ours:
                return Doubt(meant_at, "bad-user-agent")
            if is_ours and not _IS_ONE_PATH(value):
                for problem in path_problems(key, value, decoded(value)):
                    if problem.code in _CLOSES_NOTHING:
                        return Doubt(line, problem.code)
    return _tie(for_whole_site)


def _tie(for_whole_site: list[lines.Line]) -> Doubt | None:
    """Find a Disallow for the whole site that loses to an equal Allow, such as a CDN may add."""
    longest = max((len(rule.value) for rule in for_whole_site), default=0)
    deciding = [rule for rule in for_whole_site if len(rule.value) == longest]
    for rule in deciding:
        if rule.key is not deciding[0].key:
            return Doubt(rule.number, "allow-and-disallow")
    return None


def _too_long(body: bytes) -> Doubt | None:
    """The first line that is not read, unless this is no file of rules anyway."""
    if len(body) <= lines.MAX_BYTES or kind_without_rules(body):
        return None
    return Doubt(len(lines.read_lines(body)) + 1, "too-long")


def may_hold_rules(error_page: bytes) -> bool:
    """Whether a 404's body may be a robots.txt. An HTML page is not, even if it quotes one."""
    return not _STARTS_AS_A_PAGE(error_page) and b"agent" in error_page.lower()


def first_disallow(body: bytes, names: Sequence[str]) -> int | None:
    """The number of the first line that closes something to a robot with these names."""
    for rule in _disallows(lines.records(body), names):
        if rule.value.startswith((b"/", b"*")):
            return rule.number
    return None


def _disallows(records: Iterable[Record], names: Sequence[str]) -> list[lines.Line]:
    """The Disallow lines that a robot with these names obeys."""
    names = (*names, EVERYONE)
    groups = Groups(records, names)
    group = groups.first_named(names)
    rules = map(lines.Line._make, groups.rules[group.lower()] if group else ())
    return [rule for rule in rules if rule.key is lines.DISALLOW]


def has_visit_time(body: bytes, group: str | None) -> bool:
    """Whether the group that we obey names hours for its visits."""
    if not group or not VISIT_TIME.search(body):
        return False
    ours = [group.lower()]
    is_ours = False
    after_rule = False
    for _, key, value, written in lines.records(body):
        if key is lines.USER_AGENT:
            is_named = named_robot(value.decode("latin-1"), ours) in ours
            is_ours = is_named or (is_ours and not after_rule)
            after_rule = False
        after_rule |= key in (lines.ALLOW, lines.DISALLOW)
        if is_ours and VISIT_TIME.match(written.lstrip()):
            return True
    return False
