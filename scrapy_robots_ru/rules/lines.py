"""The octets of a robots.txt file as numbered records (RFC 9309, 2.2)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from w3lib.encoding import read_bom

from .text import decoded

MAX_BYTES = 500 * 1024  # RFC 9309, 2.5

USER_AGENT = "User-agent"
ALLOW = "Allow"
DISALLOW = "Disallow"
CRAWL_DELAY = "Crawl-delay"
REQUEST_RATE = "Request-rate"
SITEMAP = "Sitemap"
HOST = "Host"
CLEAN_PARAM = "Clean-param"
CONTENT_USAGE = "Content-Usage"
CONTENT_SIGNAL = "Content-Signal"
UNKNOWN = ""

KEYS = (
    USER_AGENT,
    ALLOW,
    DISALLOW,
    CRAWL_DELAY,
    REQUEST_RATE,
    SITEMAP,
    HOST,
    CLEAN_PARAM,
    CONTENT_USAGE,
    CONTENT_SIGNAL,
)

# The fields of a Line. The parser makes one for every line, and a plain tuple is much quicker.
Record = tuple[int, str, bytes, bytes]


class Line(NamedTuple):
    """A record with names, for code that need not be quick."""

    number: int
    key: str  # one of KEYS, or UNKNOWN
    value: bytes
    written: bytes  # without its comment


_SPELLINGS = {
    **{key.lower().replace("-", joint): key for key in KEYS for joint in ("-", "", " ", "_")},
    **dict.fromkeys(("dissallow", "dissalow", "disalow", "diasllow", "disallaw"), DISALLOW),
    **dict.fromkeys(("sitemaps", "site-map"), SITEMAP),
    "content-signals": CONTENT_SIGNAL,
}
_USUAL_KEYS = {
    spelling.encode(): key for key in KEYS for spelling in (key, key.lower(), key.title())
}
_KEY = re.compile(rf"\s*({'|'.join(_SPELLINGS)})(?:\s*[:：]|\s|$)")
_LONGEST_HEAD = 200
_may_have_key = re.compile(
    rb"(?i)[a-z]{0,2}[\x80-\xff]|\?|" + "|".join({each[:3] for each in _SPELLINGS}).encode()
).match

# What a Russian keyboard or a word processor puts in place of a key's characters, one for one.
_LOOK_ALIKES = str.maketrans(
    "АВЕКМНОРСТУХаеорсухіѕ‐‑–—\u200bABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "abekmhopctyxaeopcyxis---- abcdefghijklmnopqrstuvwxyz",
)
# An invisible character, or what is left of a BOM after a wrong conversion, such as "ï»¿" or "???".
_DEBRIS = re.compile(rb"[\x80-\xff?]+").match
_STARTS_WITH_TAG = re.compile(rb"\s*<").match
_PRE = re.compile(rb"(?i)<pre\b[^<>]*>")
_PRE_END = re.compile(rb"(?i)</pre\s*>")
_ENTITIES = {b"&lt;": b"<", b"&gt;": b">", b"&nbsp;": b" ", b"&amp;": b"&"}  # a browser's
_BLANKS = b" \t\v\f\0\x1a"  # with the padding and the end-of-file mark of old editors
_UTF8_BOM = b"\xef\xbb\xbf"
_WIDE_BLANKS = " \t\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"


def read_lines(body: bytes) -> list[bytes]:
    """Split the first 500 KiB into lines, without one that the limit cuts."""
    encoding, bom = read_bom(body)
    head = body[len(bom or b"") : MAX_BYTES]
    beyond = body[MAX_BYTES : MAX_BYTES + 4]
    if encoding and encoding != "utf-8":
        head = head.decode(encoding, "replace").encode()
    # Google's suite also wants a BOM skipped that has lost its last octets.
    head = head.lstrip(_UTF8_BOM)
    lines = (unwrapped(head) or head).splitlines()
    if beyond and not head.endswith((b"\n", b"\r")) and not beyond.startswith((b"\n", b"\r")):
        del lines[-1:]
    return lines


def unwrapped(body: bytes) -> bytes | None:
    """The text file that a browser has shown inside <pre>, with its line numbers; or None."""
    opening = _STARTS_WITH_TAG(body) and _PRE.search(body, 0, 4096)
    if not opening:
        return None
    text, *after = _PRE_END.split(body[opening.end() :], 1)
    if b"user-agent" not in text.lower():
        return None
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    before = body[: body.rfind(b"\n", 0, opening.end()) + 1]
    return before + b"#".join([text, *after])


def records(body: bytes) -> Iterator[Record]:
    """Yield every line that holds more than a comment."""
    usual_key = _USUAL_KEYS.get
    is_ascii = body[:MAX_BYTES].isascii()
    for number, line in enumerate(read_lines(body), 1):
        if 35 in line:  # "#"; looking for an int is several times faster than for bytes
            line = line[: line.index(35)]
        if not line:
            continue
        name, _, value = line.partition(b":")
        key = usual_key(name)
        if key is None:
            line = line.strip(_BLANKS)
            if not line:
                continue
            if not _may_have_key(line):  # as in the many files that are HTML
                yield number, UNKNOWN, b"", line
                continue
            key, value = _split_leniently(line)
            if not key and (debris := debris_before_key(line)):
                key, value = _split_leniently(line[len(debris) :])
        value = value.strip(_BLANKS)
        if not is_ascii and not value.isascii():
            value = _strip_wide_blanks(value)
        yield number, key, value, line


def debris_before_key(line: bytes) -> bytes:
    """The stray bytes at the start of a line, if they are all that hides its key."""
    debris = _DEBRIS(line)
    if not debris or debris[0] == _UTF8_BOM or _has_key(line):
        return b""
    rest = line[debris.end() :]
    return debris[0] if rest[:1].isalpha() and _has_key(rest) else b""


def _has_key(line: bytes) -> bool:
    key, _ = _split_leniently(line)
    return key != UNKNOWN


def _split_leniently(line: bytes) -> tuple[str, bytes]:
    """The key and the value of a line with a misspelled key, or without a colon."""
    # Files joined with `cat` have a BOM before a group. Before a rule, Google's suite wants
    # the line ignored.
    if line.startswith(_UTF8_BOM):
        key, value = _split_leniently(line.lstrip(_UTF8_BOM))
        return (key, value) if key == USER_AGENT else (UNKNOWN, b"")
    name, colon, value = line.partition(b":")
    if colon and (known := _SPELLINGS.get(latinized(decoded(name)).strip())):
        return known, value
    text = line.decode("utf-8", "surrogateescape")
    if match := _KEY.match(latinized(text[:_LONGEST_HEAD])):
        return _SPELLINGS[match[1]], text[match.end() :].encode("utf-8", "surrogateescape")
    return UNKNOWN, b""


def latinized(key: str) -> str:
    """A key in lower case, with Latin letters for their Cyrillic look-alikes."""
    return key.lower() if key.isascii() else key.translate(_LOOK_ALIKES)


def _strip_wide_blanks(value: bytes) -> bytes:
    # Octet A0 is a no-break space in windows-1251, but half of a letter in UTF-8.
    try:
        return value.decode().strip(_WIDE_BLANKS).encode()
    except UnicodeDecodeError:
        return value.strip(b" \t\xa0")
