"""HTML as a run of tags and comments, for what a tree cannot show."""

import re
from collections.abc import Iterator

_BLANK = r"[ \t\n\r\f]"
# Every branch also matches up to the end of the page, so unclosed markup causes no backtracking.
_MARKUP = re.compile(
    r"<!--(?:-?>|(?P<comment>.*?)(?:--!?>|\Z))"
    r"|<(?P<tag>/?[A-Za-z][^ \t\n\r\f/>]*)"
    rf"""[^>=]*(?:={_BLANK}*(?:"[^"]*"?|'[^']*'?|[^ \t\n\r\f>]*)[^>=]*)*>?"""
    r"|<[!?/][^>]*>?",
    re.DOTALL,
)
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}[ \t\n\r\f/>]", re.IGNORECASE)
    for name in ("script", "style", "textarea", "title", "xmp")
}
# A tag such as SVG's <title/>. A slash that ends a value without quotes does not count.
_CLOSES_ITSELF = re.compile(r"""(?:\A<\w+|[\s"'][^\s"'=]*)/>\Z""").search


def tokens(html: str) -> Iterator[re.Match[str]]:
    """Yield each tag and comment, except inside scripts and other raw text."""
    at = 0
    while token := _MARKUP.search(html, at):
        yield token
        at = token.end()
        raw_text_end = _RAW_TEXT_END.get((token["tag"] or "").lower())
        if raw_text_end and not _CLOSES_ITSELF(token[0]):
            end = raw_text_end.search(html, at)
            at = end.start() if end else len(html)


def only_tags(html: str, name: str) -> str:
    """A page with nothing but those tags, outside templates, each on its own line as before."""
    kept: list[str] = []
    at = 0
    open_templates = 0
    for token in tokens(html):
        tag = (token["tag"] or "").lower()
        if tag == "template" and not _CLOSES_ITSELF(token[0]):
            open_templates += 1
        elif tag == "/template" and open_templates:
            open_templates -= 1
        if tag == name and not open_templates:
            line_ends = "\n" * html.count("\n", at, token.start())
            kept.append(f"{line_ends}{token[0]}</{name}>")
            at = token.end()
    return "<html>" + "".join(kept)
