"""Content-Usage (draft-ietf-aipref-vocab and -attach) and Cloudflare's Content-Signal.

Sites mix up the two vocabularies, so both are read with one. A plain "no" counts however it
is typed.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .index import ALLOWS, NO_RULE, RuleIndex, line_of, ranked
from .lines import CONTENT_SIGNAL, Record
from .paths import pattern_spellings
from .text import decoded

PURPOSES = ("search", "ai-input", "ai-train", "tdm")
TRAINING_GROUP = "__usage_ai-training"

_ALL = ("tdm", "all", "bots")
_TRAINING = ("ai-train", "train-ai", "ai", "ai-training")
# A purpose's labels in every draft: the first tier that says anything decides.
_TIERS = {
    "search": (("search",), ("ai-output",), _ALL),
    "ai-input": (("ai-input", "ai-use", "inference", "ai-output"), _ALL),
    "ai-train": (_TRAINING, _ALL),
    "tdm": (_ALL,),
}
_GENERATIVE = ("genai", "train-genai")  # a part of training: its "yes" permits nothing more
_STORING = "use=immediate"  # nothing may be stored, whatever the other labels say
_STORED_FOR = {"search", "ai-train", "tdm"}
_ANSWERS = {
    **dict.fromkeys(("n", "no", "disallow", "deny", "false", "0", "?0"), False),
    **dict.fromkeys(("y", "yes", "allow"), True),
}
_MEMBER = re.compile(r"""(;\s*)?(?<![\w-])([\w-]+) ?[=:] ?("(?:[^"\\]|\\.)*"|[^\s,;]*)""")
_PATH = re.compile(rb"[/*][^ \t]*")
_VALID_USAGE = re.compile(r"(?:[a-z][a-z0-9_.*-]*=[yn](?:;[^,]*)?(?:[ \t]*,[ \t]*|\Z))*")
_VALID_SIGNAL = re.compile(r"(?:(?:(?:search|ai-input|ai-train)=(?:yes|no)|use=\w+)(?: *, *|\Z))*")

Preferences = dict[str, bool]  # by label: whether that use is permitted


class Denial(NamedTuple):
    """The line, tag or header by which a site opts out of a use."""

    rule: str
    line: int | None


class _Statement(NamedTuple):
    line: int
    rule: str
    stated: Preferences


def purposes_of(purpose: str | Iterable[str]) -> tuple[str, ...]:
    """The checked purposes in one purpose, a list, or "search,ai-train"."""
    parts = purpose.split(",") if isinstance(purpose, str) else purpose
    purposes = tuple(dict.fromkeys(part.strip().lower() for part in parts if part.strip()))
    if not set(purposes) <= set(PURPOSES):
        raise ValueError(f"{purpose!r} is not a purpose: expected any of {', '.join(PURPOSES)}")
    return purposes


def preferences(text: str) -> Preferences:
    """Read a value such as "search=yes, ai-train=no"."""
    found = {}
    for semicolon, label, value in _MEMBER.findall(text.lower().replace("_", "-")):
        value = value.strip("\"'“”«».")
        answer = _ANSWERS.get(value)
        if f"{label}={value}" == _STORING:
            found[_STORING] = False
        # After a semicolon stands a parameter, unless it was typed for a comma.
        if answer is False or (answer and not semicolon):
            found[label] = answer
    return found


def denies(stated: Preferences, purposes: Collection[str]) -> bool:
    """Whether the preferences deny any of `purposes`."""
    if "ai-train" in purposes and any(stated.get(label) is False for label in _GENERATIVE):
        return True
    if _STORING in stated and _STORED_FOR.intersection(purposes):
        return True
    return any(_denies_purpose(stated, purpose) for purpose in purposes)


def _denies_purpose(stated: Preferences, purpose: str) -> bool:
    for tier in _TIERS[purpose]:
        answers = [stated[label] for label in tier if label in stated]
        if answers:
            return not all(answers)
    return False


def is_well_formed(key: str, value: bytes) -> bool:
    """Whether a strict reader of that signal would understand the value."""
    valid = _VALID_SIGNAL if key is CONTENT_SIGNAL else _VALID_USAGE
    _, text = _split(value)
    return bool(valid.fullmatch(text))


def _split(value: bytes) -> tuple[bytes, str]:
    """The path that a value is for, and the rest of it."""
    path = _PATH.match(value)
    return (path[0], decoded(value[path.end() :]).strip()) if path else (b"/", decoded(value))


class UsageLines:
    """The lines of one signal. The longest path decides, and lines with one path add up."""

    __slots__ = ("_denying", "_index")

    def __init__(self, records: Iterable[Record], purposes: Collection[str]) -> None:
        by_pattern: dict[str, list[_Statement]] = {}
        for line, key, value, _ in records:
            path, text = _split(value)
            statement = _Statement(line, f"{key}: {decoded(value)}", preferences(text))
            for pattern in pattern_spellings(path):
                by_pattern.setdefault(pattern, []).append(statement)
        self._denying: dict[int, str] = {}  # rules by their lines
        rules = {}
        for pattern, statements in by_pattern.items():
            denying = (each for each in statements if denies(each.stated, purposes))
            deciding = next(denying, statements[0])
            is_denied = denies(_added_up(statements), purposes)
            if is_denied:
                self._denying[deciding.line] = deciding.rule
            # A denial takes Allow's place in the index, so that it wins a tie.
            rules[pattern] = ranked(pattern, deciding.line, allows=is_denied)
        self._index = RuleIndex(rules)

    def denial(self, spellings: Iterable[str]) -> Denial | None:
        """The line that denies our use of a path, given in all its spellings."""
        rule = max(map(self._index.best, spellings))
        if rule == NO_RULE or not rule & ALLOWS:
            return None
        line = line_of(rule)
        return Denial(self._denying[line], line)


def _added_up(statements: Iterable[_Statement]) -> Preferences:
    """The preferences of several lines. A "no" in any of them holds."""
    together: Preferences = {}
    for statement in statements:
        for label, is_permitted in statement.stated.items():
            together[label] = is_permitted and together.get(label, True)
    return together
