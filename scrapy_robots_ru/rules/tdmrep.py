"""The TDM Reservation Protocol (W3C Community Group report, 2024)."""

import hashlib
import json
import re
from typing import NamedTuple

from .paths import matches, pattern_spellings, url_spellings

PATH = "/.well-known/tdmrep.json"
NAME = "tdm-reservation"
PURPOSES = frozenset({"tdm", "ai-train", "ai-input"})

_ANSWERS = {"1": True, "true": True, "yes": True, "0": False}
_ORIGIN = re.compile(r"\Ahttps?://[^/]*", re.IGNORECASE)


def is_reserved(value: object) -> bool | None:
    """Whether a tdm-reservation value reserves the rights. None if it says nothing."""
    return _ANSWERS.get(str(value).strip(" \t\"'").lower())


class _Entry(NamedTuple):
    patterns: tuple[str, ...]
    location: str
    reserved: bool


class TdmRep:
    """A site's tdmrep.json. Any other bytes reserve nothing."""

    def __init__(self, body: bytes | None) -> None:
        """`body` is None if the site has no such file."""
        self.sha256 = None if body is None else hashlib.sha256(body).hexdigest()
        try:
            content = json.loads(body or b"null")
        except (ValueError, RecursionError):
            content = None
        members = content if isinstance(content, list) else [content]
        self._entries = [entry for entry in map(_entry_of, members) if entry]
        # Not for a missing file, a firewall's page, or an API's {"error": "..."}.
        self.is_well_formed = isinstance(content, list) or bool(self._entries)

    def reservation(self, url: str) -> str | None:
        """The entry that reserves `url`. The first that matches decides, not the longest."""
        paths = url_spellings(url) if self._entries else ()
        for entry in self._entries:
            if any(matches(pattern, path) for pattern in entry.patterns for path in paths):
                return f"tdmrep.json: {entry.location} has {NAME} 1" if entry.reserved else None
        return None


def _entry_of(member: object) -> _Entry | None:
    """Read one member of the file's array. None if it says nothing."""
    if not isinstance(member, dict):
        return None
    reserved = is_reserved(member.get(NAME))
    location = member.get("location") or "/"
    if reserved is None or not isinstance(location, str):
        return None
    path = _ORIGIN.sub("", location.strip())
    if not path.startswith(("/", "*")):
        path = f"/{path}"
    return _Entry(pattern_spellings(path.encode("utf-8", "replace")), location, reserved)
