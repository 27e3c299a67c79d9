"""Yandex's `Clean-param: p0[&p1...] [path]`: query parameters that do not change a page."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from .paths import matches, pattern_spellings, url_spellings
from .text import decoded


class Directive(NamedTuple):
    line: int
    value: bytes
    patterns: tuple[str, ...]  # none: every path


def split_directive(value: bytes) -> tuple[list[bytes], bytes] | None:
    """The names and the path; None if the value is not of that form."""
    words = value.split()
    if not 1 <= len(words) <= 2:
        return None
    names = [name for name in words[0].split(b"&") if name]
    path = words[1] if len(words) == 2 else b""
    if not names or names[0].startswith(b"/") or path[:1] not in b"/*":
        return None
    return names, path


def _name(written: bytes | str) -> str:
    if isinstance(written, str):
        written = written.encode("utf-8", "surrogatepass")
    return decoded(unquote_to_bytes(written))


class CleanParams:
    def __init__(self, values: Iterable[tuple[int, bytes]]) -> None:
        self._by_name: dict[str, list[Directive]] = {}
        for line, value in values:
            if parts := split_directive(value):
                names, path = parts
                directive = Directive(line, value, pattern_spellings(path) if path else ())
                for name in set(map(_name, names)):
                    self._by_name.setdefault(name, []).append(directive)

    def clean(self, url: str, keep: Collection[str]) -> tuple[str, Directive | None]:
        """The URL without the listed parameters, and the first directive that removed one."""
        address, hash_mark, fragment = url.partition("#")
        base, _, query = address.partition("?")
        if not query:
            return url, None
        pairs = query.split("&")
        names = [_name(pair.partition("=")[0]) for pair in pairs]
        paths = url_spellings(base)
        applies: dict[int, bool] = {}
        removed: dict[str, Directive] = {}
        for name in (self._by_name.keys() & names).difference(keep):
            for directive in self._by_name[name]:
                if directive.line not in applies:
                    applies[directive.line] = not directive.patterns or any(
                        matches(pattern, path) for pattern in directive.patterns for path in paths
                    )
                if applies[directive.line]:
                    removed[name] = directive
                    break
        if not removed:
            return url, None
        rest = "&".join(p for p, name in zip(pairs, names, strict=True) if name not in removed)
        return base + ("?" + rest if rest else "") + hash_mark + fragment, min(removed.values())
