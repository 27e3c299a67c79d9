"""Yandex's `Clean-param: p0[&p1...] [path]`: query parameters that do not change a page."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from .lines import Record
from .paths import matches, pattern_spellings, url_spellings
from .text import decoded


class Directive(NamedTuple):
    """One Clean-param line."""

    line: int
    value: bytes
    patterns: tuple[str, ...]  # none: every path


class NamesAndPath(NamedTuple):
    names: list[bytes]
    path: bytes  # empty: every path


class Removal(NamedTuple):
    url: str  # without the parameters
    directive: Directive  # the first that removed one


def split_directive(value: bytes) -> NamesAndPath | None:
    """The names and the path; None if the value is not of that form."""
    words = value.split()
    if not 1 <= len(words) <= 2:
        return None
    names = [name for name in words[0].split(b"&") if name]
    path = words[1] if len(words) == 2 else b""
    if not names or names[0].startswith(b"/") or path[:1] not in b"/*":
        return None
    return NamesAndPath(names, path)


def _name(written: bytes | str) -> str:
    """A parameter's name in the form in which names are compared."""
    if isinstance(written, str):
        written = written.encode("utf-8", "surrogatepass")
    return decoded(unquote_to_bytes(written))


class CleanParams:
    """A file's Clean-param lines, by the parameters that they name."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._by_name: dict[str, list[Directive]] = {}
        for line, _, value, _ in records:
            parts = split_directive(value)
            if parts is None:
                continue
            patterns = pattern_spellings(parts.path) if parts.path else ()
            directive = Directive(line, value, patterns)
            for name in set(map(_name, parts.names)):
                self._by_name.setdefault(name, []).append(directive)

    def clean(self, url: str, keep: Collection[str]) -> Removal | None:
        """Remove the listed parameters, except those in `keep`. None if the URL has none."""
        address, hash_mark, fragment = url.partition("#")
        base, _, query = address.partition("?")
        if not query:
            return None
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
            return None
        rest = "&".join(p for p, name in zip(pairs, names, strict=True) if name not in removed)
        clean_url = base + ("?" + rest if rest else "") + hash_mark + fragment
        return Removal(clean_url, min(removed.values()))
