"""The normal form in which rules and URLs are compared (RFC 9309, 2.2.2).

It is ASCII. Octets outside ASCII, and characters that clients escape at will, are upper-case
escapes. `/ ? & = ; +` differ from their escapes, since servers treat them differently.
"""

import re
from string import ascii_letters, digits

_UNESCAPED = frozenset((ascii_letters + digits + "-._~!'(),:@").encode())
_PLAIN = r"A-Za-z0-9._~!'(),:@/?&=;+\-"
_BEFORE_PATH = re.compile(r"\A(?:[A-Za-z][A-Za-z0-9+.-]*:)?//[^/?#]*")
# Most URLs and rules are in normal form as they come, and have no other spelling.
_USUAL_ESCAPE = r"%(?:D[01]%[89AB][0-9A-F]|2[0356BF]|3[BDF]|5[BD])"
normal_url = re.compile(rf"https?://[^/?#]*(/[{_PLAIN}]*(?:{_USUAL_ESCAPE}[{_PLAIN}]*)*)").fullmatch
normal_pattern = re.compile(rf"[/*][{_PLAIN.replace(':', '')}*]*\$?".encode()).fullmatch
_URL_OCTET = re.compile(rf"%[0-9A-Fa-f]{{2}}|[^{_PLAIN}]".encode())
# A rule may stop inside an escape: `/*%` closes every URL that has one.
_PATTERN_OCTET = re.compile(
    rf"%[0-9A-Fa-f]{{2}}|(?!%[0-9A-Fa-f]?(?:\*|\Z)|\$\Z)[^{_PLAIN}*]".encode()
)
_CUT_ESCAPE = re.compile(r"%([0-9A-Fa-f])(?=\*|\Z)")
_HIGH_ESCAPES = re.compile(r"(?:%[89A-F][0-9A-F])+")
_HIGH_OCTETS = re.compile(rb"[\x80-\xff]+")
_HEX = "0123456789ABCDEFabcdef"
# A word such as "Её" in windows-1251, which happens to be valid UTF-8 as well.
_VALID_BOTH_WAYS = re.compile(rb"[\xc2-\xcf\xd2-\xdf][\xa8\xb8]").fullmatch


def _normal_octet(octet: int) -> bytes:
    return bytes([octet]) if octet in _UNESCAPED else b"%%%02X" % octet


_NORMAL = {
    **{bytes([octet]): _normal_octet(octet) for octet in range(256)},
    **{f"%{a}{b}".encode(): _normal_octet(int(a + b, 16)) for a in _HEX for b in _HEX},
}


def _normal(match: re.Match[bytes]) -> bytes:
    return _NORMAL[match[0]]


def _as_utf8(run: bytes) -> bytes:
    """Convert octets from windows-1251. If they are UTF-8 already, return the same object."""
    try:
        run.decode()
    except UnicodeDecodeError:
        return run.decode("cp1251", "replace").encode()
    return run


def _escapes_as_utf8(match: re.Match[str]) -> str:
    run = bytes.fromhex(match[0].replace("%", ""))
    utf8 = run.decode("cp1251").encode() if _VALID_BOTH_WAYS(run) else _as_utf8(run)
    return match[0] if utf8 is run else "%" + utf8.hex("%").upper()


def _with_utf8_spelling(path: str) -> tuple[str, ...]:
    # Run by run: on a windows-1251 page, a link's path is UTF-8 and its query is not.
    utf8 = _HIGH_ESCAPES.sub(_escapes_as_utf8, path)
    return (path,) if utf8 == path else (path, utf8)


def url_spellings(url: str) -> tuple[str, ...]:
    """A URL's path and query as they are and, if they hold windows-1251, in UTF-8 too."""
    path = _BEFORE_PATH.sub("", url.strip(), 1).partition("#")[0]
    if not path.startswith("/"):
        path = "/" + path
    octets = path.encode("utf-8", "surrogatepass")
    return _with_utf8_spelling(_URL_OCTET.sub(_normal, octets).decode())


def pattern_spellings(value: bytes) -> tuple[str, ...]:
    """The patterns that a rule's value stands for. Only `*` and a last `$` stay special."""
    # A raw windows-1251 "Р" is a letter. As an octet it would match half of UTF-8 Cyrillic.
    value = _HIGH_OCTETS.sub(lambda run: _as_utf8(run[0]), value)
    pattern = _PATTERN_OCTET.sub(_normal, value).decode()
    if "%" in pattern and _CUT_ESCAPE.search(pattern):
        # Half an escape, or a bare "%" as in `/sale-50%a`.
        spellings = _with_utf8_spelling(_CUT_ESCAPE.sub(lambda cut: cut[0].upper(), pattern))
        spellings += _with_utf8_spelling(_CUT_ESCAPE.sub(r"%25\1", pattern))
    else:
        spellings = _with_utf8_spelling(pattern)
    if ":" in spellings[0]:
        spellings += tuple(filter(None, map(_other_spelling_of_inner_url, spellings)))
    return spellings


def _other_spelling_of_inner_url(pattern: str) -> str | None:
    """Spell `?to=https://a.b` as `?to=https%3A%2F%2Fa.b`, or back (RFC 9309, 2.2.2)."""
    path, _, query = pattern.partition("?")
    if "://" in query:
        return f"{path}?{query.replace('/', '%2F')}"
    if ":%2F%2F" in query:
        return f"{path}?{query.replace('%2F', '/')}"
    return None


def without_dots(path_and_query: str) -> str:
    """Resolve the dots in a path such as `/a/../b`, as a server does (RFC 3986, 5.2.4)."""
    path, mark, query = path_and_query.partition("?")
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept) + mark + query


def matches(pattern: str, path: str) -> bool:
    """Match `*` and `$` (RFC 9309, 2.2.3) in one pass: the leftmost find is always right."""
    anchored = pattern[-1] == "$"
    first, *rest = (pattern[:-1] if anchored else pattern).split("*")
    if not path.startswith(first):
        return False
    start = len(first)
    end = len(path)
    if anchored:
        if not rest:
            return start == end
        last = rest.pop()
        end -= len(last)
        if end < start or not path.endswith(last):
            return False
    for literal in rest:
        start = path.find(literal, start, end)
        if start < 0:
            return False
        start += len(literal)
    return True
