"""`<noindex>` and `<!--noindex-->` blocks.

They cross element boundaries, which a tree cannot show, and the rest of the page has to stay
byte for byte. So this reads the markup as a run of tokens.
"""

import re
from typing import NamedTuple

from .markup import tokens

_COMMENT_MARK = re.compile(r"\s*(?:(/)\s*)?noindex\s*", re.IGNORECASE)


class Stripped(NamedTuple):
    """A page without the text of its blocks."""

    html: str
    mark: str  # of the first block that held text
    line: int


def _opens(token: re.Match[str]) -> bool | None:
    """True for an opening mark, False for a closing one, None for other markup."""
    if tag := token["tag"]:
        return {"noindex": True, "/noindex": False}.get(tag.lower())
    mark = _COMMENT_MARK.fullmatch(token["comment"] or "")
    return not mark[1] if mark else None


def strip_blocks(html: str) -> Stripped | None:
    """Remove the text inside blocks and keep all markup. None if there is no such text."""
    kept: list[str] = []
    block = None  # the mark that opened the block that we are in
    first = None
    copied = 0
    text_start = 0
    for token in (*tokens(html), None):
        text_end = token.start() if token else len(html)
        text = html[text_start:text_end] if block else ""
        if text.strip(" \t\n\r\f"):
            kept.append(html[copied:text_start])
            kept.append("\n" * text.count("\n"))  # what follows keeps its line number
            copied = text_end
            first = first or block
        if token:
            text_start = token.end()
            opens = _opens(token)
            if opens is not None:
                block = (block or token) if opens else None
    if not first:
        return None
    mark = "<noindex>" if first["tag"] else "<!--noindex-->"
    return Stripped("".join(kept) + html[copied:], mark, html.count("\n", 0, first.start()) + 1)
