"""`<noindex>` and `<!--noindex-->` blocks.

They cross element boundaries, which a tree cannot show, and the rest of the page has to stay
byte for byte. So this reads the markup as a run of tokens.
"""

import re
from typing import NamedTuple

from .markup import tokens

_COMMENT_MARK = re.compile(r"\s*(?:(/)\s*)?noindex\s*", re.IGNORECASE)


class Stripped(NamedTuple):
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
    block = first = None
    copied = text_start = 0
    for token in (*tokens(html), None):
        text_end = token.start() if token else len(html)
        # Line ends stay, so that what follows keeps its line number.
        if block and (text := html[text_start:text_end]).strip(" \t\n\r\f"):
            kept += html[copied:text_start], "\n" * text.count("\n")
            copied, first = text_end, first or block
        if token:
            text_start = token.end()
            if (opens := _opens(token)) is not None:
                block = (block or token) if opens else None
    if not first:
        return None
    mark = "<noindex>" if first["tag"] else "<!--noindex-->"
    return Stripped("".join(kept) + html[copied:], mark, html.count("\n", 0, first.start()) + 1)
