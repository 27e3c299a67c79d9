"""Content-Usage (draft-ietf-aipref-vocab and -attach) and Cloudflare's Content-Signal.

Sites mix up the two vocabularies, so both are read with one. A plain refusal counts however it
is typed.
"""

import re
from collections.abc import Collection, Iterable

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

Preferences = dict[str, bool]


def purposes_of(purpose: str | Iterable[str]) -> tuple[str, ...]:
    """From one purpose, a list, or "search,ai-train"."""
    parts = purpose.split(",") if isinstance(purpose, str) else purpose
    purposes = tuple(dict.fromkeys(part.strip().lower() for part in parts if part.strip()))
    if not set(purposes) <= set(PURPOSES):
        raise ValueError(f"{purpose!r} is not a purpose: expected any of {', '.join(PURPOSES)}")
    return purposes


def preferences(text: str) -> Preferences:
    found = {}
    for semicolon, label, value in _MEMBER.findall(text.lower().replace("_", "-")):
        answer = _ANSWERS.get(value := value.strip("\"'“”«»."))
        if f"{label}={value}" == _STORING:
            found[_STORING] = False
        # After a semicolon stands a parameter, unless it was typed for a comma.
        if answer is False or (answer and not semicolon):
            found[label] = answer
    return found


def refuses(stated: Preferences, purposes: Collection[str]) -> bool:
    if "ai-train" in purposes and any(stated.get(label) is False for label in _GENERATIVE):
        return True
    if _STORING in stated and _STORED_FOR.intersection(purposes):
        return True
    for purpose in purposes:
        tiers = ([stated[label] for label in tier if label in stated] for tier in _TIERS[purpose])
        if not all(next(filter(None, tiers), ())):
            return True
    return False


def is_well_formed(key: str, value: bytes) -> bool:
    valid = _VALID_SIGNAL if key is CONTENT_SIGNAL else _VALID_USAGE
    return bool(valid.fullmatch(_split(value)[1]))


def _split(value: bytes) -> tuple[bytes, str]:
    path = _PATH.match(value)
    return (path[0], decoded(value[path.end() :]).strip()) if path else (b"/", decoded(value))


class UsageLines:
    """The lines of one signal. The longest path decides, and lines with one path add up."""

    __slots__ = ("_index", "_refusals")

    def __init__(self, records: Iterable[Record], purposes: Collection[str]) -> None:
        by_pattern: dict[str, list[tuple[int, str, Preferences]]] = {}
        for line, key, value, _ in records:
            path, text = _split(value)
            for pattern in pattern_spellings(path):
                entry = line, f"{key}: {decoded(value)}", preferences(text)
                by_pattern.setdefault(pattern, []).append(entry)
        self._refusals: dict[int, str] = {}
        rules = {}
        for pattern, entries in by_pattern.items():
            together: Preferences = {}
            for _, _, stated in entries:
                for label, yes in stated.items():
                    together[label] = yes and together.get(label, True)
            line, rule, _ = next((e for e in entries if refuses(e[2], purposes)), entries[0])
            if is_refusal := refuses(together, purposes):
                self._refusals[line] = rule
            rules[pattern] = ranked(pattern, is_refusal, line)  # in Allow's place, it wins a tie
        self._index = RuleIndex(rules)

    def refusal(self, spellings: Iterable[str]) -> tuple[str, int] | None:
        rule = max(map(self._index.best, spellings))
        if rule == NO_RULE or not rule & ALLOWS:
            return None
        return self._refusals[line_of(rule)], line_of(rule)
