"""Text from a site, made fit for a log, a report or a terminal."""

import re

MAX_SHOWN = 2000
FEW_SHOWN = 5

_USERINFO = re.compile(r"(?<=//)[^/?#\s]*@")


def decoded(octets: bytes) -> str:
    """Spell octets for people. No verdict depends on this."""
    try:
        return octets.decode()
    except UnicodeDecodeError:
        return octets.decode("cp1251", "backslashreplace")


def printable(text: str) -> str:
    """Escape control characters and remove the credentials of any URL."""
    if "@" in text:
        text = _USERINFO.sub("", text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def excerpt(text: str, limit: int = MAX_SHOWN) -> str:
    """`printable`, cut to a length: a rule or a tag may be 500 KiB long."""
    text = printable(text)
    return text if len(text) <= limit else text[:limit] + "…"


def quoted(text: str) -> str:
    return f'"{excerpt(text, 80)}"'


def first_few(sites: list[str]) -> str:
    """List the first sites, and count the rest."""
    more = len(sites) - FEW_SHOWN
    return "; ".join(sites[:FEW_SHOWN]) + (f"; and {more} more" if more > 0 else "")
