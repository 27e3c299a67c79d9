"""The TDM Reservation Protocol (W3C Community Group report, 2024)."""

import hashlib
import json
import re
from typing import Any

from .paths import matches, pattern_spellings, url_spellings

PATH = "/.well-known/tdmrep.json"
NAME = "tdm-reservation"
PURPOSES = frozenset({"tdm", "ai-train", "ai-input"})

_ANSWERS = {"1": True, "true": True, "yes": True, "0": False}
_ORIGIN = re.compile(r"\Ahttps?://[^/]*", re.IGNORECASE)


def is_reserved(value: object) -> bool | None:
    """None: it says nothing."""
    return _ANSWERS.get(str(value).strip(" \t\"'").lower())


class TdmRep:
    """A site's tdmrep.json. Any other bytes reserve nothing."""

    def __init__(self, body: bytes | None) -> None:
        """None if the site has no such file."""
        self.sha256 = None if body is None else hashlib.sha256(body).hexdigest()
        try:
            entries: Any = json.loads(body or b"[]")
        except (ValueError, RecursionError):
            entries = []
        self._entries: list[tuple[tuple[str, ...], str, bool]] = []
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, dict) or (reserved := is_reserved(entry.get(NAME))) is None:
                continue
            if isinstance(location := entry.get("location") or "/", str):
                path = _ORIGIN.sub("", location.strip())
                path = path if path.startswith(("/", "*")) else f"/{path}"
                patterns = pattern_spellings(path.encode("utf-8", "replace"))
                self._entries.append((patterns, location, reserved))

    def reservation(self, url: str) -> str | None:
        """The entry that reserves `url`. The first that matches decides, not the longest."""
        paths = url_spellings(url) if self._entries else ()
        for patterns, location, reserved in self._entries:
            if any(matches(pattern, path) for pattern in patterns for path in paths):
                return f"tdmrep.json: {location} has {NAME} 1" if reserved else None
        return None
