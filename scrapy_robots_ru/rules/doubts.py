"""What may leave a site more open than its owner meant. No verdict depends on it."""

import re
from collections.abc import Sequence

from . import lines
from .agent import EVERYONE, named_robot
from .lint import HTML, VISIT_TIME, path_problems
from .text import decoded

_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_JOINED_DISALLOW = re.compile(rb"(?i)\sdisallow\s?:\s*\S").search
_IS_ONE_PATH = re.compile(rb"[/*][^\s,;]*").fullmatch
_CLOSES_NOTHING = ("no-leading-slash", "full-url", "several-paths", "joined-lines")


def kind_without_rules(body: bytes) -> str | None:
    """What a file without a single group is instead, if that is not plain text."""
    kind = None
    for _, key, _, written in lines.records(body):
        if key is lines.USER_AGENT:
            return None
        if not key and not kind:
            kind = "HTML" if HTML.search(written) else "binary data" * bool(_BINARY.search(written))
    return kind or None


def doubtful_line(body: bytes, names: Sequence[str], group: str | None) -> tuple[int, str] | None:
    """The first line that may be meant to close something to us, and does not; with its lint code.

    `group` is the one that we obey.
    """
    obeyed = (group or EVERYONE).lower()
    ours = {name.lower() for name in names} | {obeyed}
    has_agent = is_ours = after_rule = False
    listed_at = 0  # a User-agent line that has our name after another
    for line, key, value, written in lines.records(body):
        if key is lines.USER_AGENT:
            if after_rule:
                is_ours, after_rule, listed_at = False, False, 0
            text = value.decode("latin-1")
            has_agent, name = True, named_robot(text, ours)
            is_ours |= name == obeyed
            if name not in ours and ours.intersection(re.split(r"[\s,;]+", text.lower())):
                listed_at = listed_at or line
        after_rule |= key in (lines.ALLOW, lines.DISALLOW, lines.CONTENT_USAGE)
        if key is lines.DISALLOW and value:
            if not has_agent:
                return line, "no-user-agent"
            if listed_at and not is_ours:
                return listed_at, "bad-user-agent"
            if is_ours and not _IS_ONE_PATH(value):
                for code, _ in path_problems(key, value, decoded(value)):
                    if code in _CLOSES_NOTHING:
                        return line, code
        elif key and (is_ours or listed_at) and _JOINED_DISALLOW(written.strip()):
            return line, "joined-lines"
    return None


def has_visit_time(body: bytes, group: str | None) -> bool:
    """Whether the group that we obey names hours for its visits."""
    ours, is_ours, after_rule = [(group or "").lower()], False, False
    for _, key, value, written in lines.records(body) if group and VISIT_TIME.search(body) else ():
        if key is lines.USER_AGENT:
            is_named = named_robot(value.decode("latin-1"), ours) in ours
            is_ours, after_rule = is_named or (is_ours and not after_rule), False
        after_rule |= key in (lines.ALLOW, lines.DISALLOW)
        if is_ours and VISIT_TIME.match(written.lstrip()):
            return True
    return False
