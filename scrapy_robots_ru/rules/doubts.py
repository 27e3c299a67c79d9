"""What may leave a site more open than its owner meant. No verdict depends on it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import lines
from .agent import EVERYONE, named_robot
from .lint import HTML, VISIT_TIME, path_problems
from .text import decoded

_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_JOINED_DISALLOW = re.compile(rb"(?i)\sdisallow\s?:\s*\S").search
_IS_ONE_PATH = re.compile(rb"[/*][^\s,;]*").fullmatch
_CLOSES_NOTHING = ("no-leading-slash", "full-url", "several-paths", "joined-lines")


class Doubt(NamedTuple):
    line: int
    code: str  # as lint names it


def kind_without_rules(body: bytes) -> str | None:
    """What a file without a single group is instead, if that is not plain text."""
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
    """The first line that may be meant to close something to us, and does not.

    `group` is the one that we obey.
    """
    obeyed = (group or EVERYONE).lower()
    ours = {name.lower() for name in names} | {obeyed}
    has_agent = False
    is_ours = False
    after_rule = False
    listed_at = 0  # a User-agent line that has our name after another
    for line, key, value, written in lines.records(body):
        if key is lines.USER_AGENT:
            if after_rule:
                is_ours = False
                after_rule = False
                listed_at = 0
            text = value.decode("latin-1")
            has_agent = True
            name = named_robot(text, ours)
            is_ours |= name == obeyed
            if name not in ours and ours.intersection(re.split(r"[\s,;]+", text.lower())):
                listed_at = listed_at or line
        after_rule |= key in (lines.ALLOW, lines.DISALLOW, lines.CONTENT_USAGE)
        if key is lines.DISALLOW and value:
            if not has_agent:
                return Doubt(line, "no-user-agent")
            if listed_at and not is_ours:
                return Doubt(listed_at, "bad-user-agent")
            if is_ours and not _IS_ONE_PATH(value):
                for problem in path_problems(key, value, decoded(value)):
                    if problem.code in _CLOSES_NOTHING:
                        return Doubt(line, problem.code)
        elif key and (is_ours or listed_at) and _JOINED_DISALLOW(written.strip()):
            return Doubt(line, "joined-lines")
    return None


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
