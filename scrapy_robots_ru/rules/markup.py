"""HTML as a run of tags and comments, for what a tree cannot show."""

import re
from collections.abc import Iterator

_BLANK = r"[ \t\n\r\f]"
# Every branch also ends at the end of the page, so none fails late and is tried again.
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
# As SVG's <title/>. The slash may also be the end of a value without quotes.
_CLOSES_ITSELF = re.compile(r"""(?:\A<\w+|[\s"'][^\s"'=]*)/>\Z""").search


def tokens(html: str) -> Iterator[re.Match[str]]:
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
    at = templates = 0
    for token in tokens(html):
        tag = (token["tag"] or "").lower()
        templates += tag == "template" and not _CLOSES_ITSELF(token[0])
        templates -= tag == "/template" and templates > 0
        if tag == name and not templates:
            kept += "\n" * html.count("\n", at, token.start()), token[0], f"</{name}>"
            at = token.end()
    return "<html>" + "".join(kept)
