"""Lines of a robots.txt that have run together. No verdict depends on this.

A template forgets a line end, or writes it as "<br>" or as a backslash and an n. The next
directive then stands inside the value of the one before it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from . import lines
from .lines import Line, Record

_KEY = "|".join(lines.KEYS)
_ESCAPE = rf'(?:\\[rn]){{1,8}}(?=[\s"]|$|{_KEY})'  # not the one in "\news"
_TAG = r"</?(?:br|p|div)\s*/?>"
# A path such as /wiki/Sitemap:Index has a key and a colon too. So there must be a blank beside
# them, or a value that is typical of that key.
_DIRECTIVE = (
    rf"(?:{_KEY})\s?:\s+\S"
    r"|(?<=\s)(?:dis)?allow\s?:"
    r"|(?:dis)?allow:/|user-agent:\*|sitemap:https?://|crawl-delay:\d"
)
_LINE_END = re.compile(rf"(?i){_ESCAPE}|{_TAG}|(?<!dis)(?={_DIRECTIVE})".encode())
_MAY_HAVE_LINE_END = re.compile(rb"[<\\]|:(?<!^http:)(?<!^https:)").search  # a quick first look
_MOST_PARTS = 1000  # enough to show the mistake


class Joined(NamedTuple):
    """One line that was meant as several, or that ends in something other than a line end."""

    meant: list[Line]  # each with the number of that line
    written_end: bytes  # what stands in place of a line end, if anything does


def joined_lines(records: Iterable[Record]) -> dict[int, Joined]:
    """The lines that have run together, by their numbers."""
    found = {}
    for number, key, value, written in records:
        if not key and b"allow" not in written.lower():  # as in the many files that are HTML
            continue
        text = value if key else written
        if not _MAY_HAVE_LINE_END(text) or not _LINE_END.search(text):
            continue
        parts = _LINE_END.split(text, _MOST_PARTS)
        if key:
            parts[0] = b"%s: %s" % (key.encode(), parts[0])
        meant = map(Line._make, lines.records(b"\n".join(parts)))
        directives = [each._replace(number=number) for each in meant if each.key]
        # One directive after other text, as in "// Disallow: /", is someone's kind of comment.
        if key or len(directives) > 1:
            written_ends = filter(None, _LINE_END.findall(text))
            found[number] = Joined(directives, next(written_ends, b""))
    return found
