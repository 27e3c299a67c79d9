"""Meta robots tags and X-Robots-Tag values as PageRules."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from html import unescape
from typing import NamedTuple

from .agent import named_robot

CURLY_QUOTES = "“”„«»‘’"  # an editor may have turned an attribute's quotes into these
_FOR_EVERYONE = ("robots", "*")
_FLAGS = frozenset({"noindex", "nofollow", "none", "index", "follow", "all", "noarchive"})

_DIRECTIVE = (
    r"(?:no(?:index|follow|ne|archive|cache|snippet|translate|imageindex|ai|imageai|ml|odp|ydir"
    r"|yaca|sitelinkssearchbox|pagereadaloud)|index(?:ifembedded)?|follow|all|archive"
    r"|unavailable[_-]after|max-[a-z-]+|ai-(?:training|grounding))(?![\w-])"
)
_IS_DIRECTIVE = re.compile(_DIRECTIVE).fullmatch
_DIRECTIVE_FOLLOWS = re.compile(
    rf"""(?:[\w.-]+ ?: ?){{0,4}}["'{CURLY_QUOTES}]?{_DIRECTIVE}"""
).match
_WORD = re.compile(rf"""([^\s,;:"'{CURLY_QUOTES}]+)(\s*:\s*)?""")
_VALUE = re.compile(r"[^\s,;]*")
# A date holds spaces, colons, and a comma after its weekday or before its year.
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},)?"
    r"(?:(?!\b(?:no[^v]|max-|index|follow|all)|unavailable)[^,;]|,(?= ?\d{4}))"
    r"{0,64}"
)
_ISO_DATE = re.compile(
    r"(?P<year>\d{4})-?(?P<month>\d\d)-?(?P<day>\d\d)"
    r"(?:[T ](?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)?"
    r" ?(?:Z|(?P<zone_hours>[+-]\d\d)(?::?(?P<zone_minutes>\d\d))?)?)?"
)

# Matches a meta tag up to its end or to anything unusual. Failing there could take quadratic time.
_META_TAG = re.compile(
    rb"""(?i:<meta)((?: [a-z-]+="[^"]*")*[ /]*>"""  # the usual form, for speed alone
    rb"""|(?:[^<>"'=]*\w\s*=\s*(?:"[^"]*"|'[^']*'|[^\s<>"']*))*[^<>"'=]*>?)"""
)
_ESCAPED_LETTER = re.compile(
    r"&#(?:x0*(?:2[de]|[3-7][0-9a-f])(?![0-9a-f])|0*(?:[4-9]\d|1[0-2]\d)(?!\d))"
).search
_RESTRICTION = re.compile("noindex|nofollow|none|unavailable").search


class Source(NamedTuple):
    """A meta tag, or with no `name` a header line."""

    content: str
    name: str | None = None
    line: int | None = None
    header: str = "X-Robots-Tag"
    only_named: bool = False  # what it says to all robots does not count

    def __str__(self) -> str:
        if self.name is None:
            return f"{self.header}: {self.content}"
        return f'<meta name="{self.name}" content="{self.content}">'


@dataclass(frozen=True, slots=True)
class PageRules:
    """What a page asks of one agent."""

    noindex: bool = False
    nofollow: bool = False
    directives: frozenset[str] = frozenset()  # such as "noarchive" and "max-snippet:20"
    unavailable_after: datetime | None = None
    noindex_rule: str | None = None  # the deciding tag or header
    noindex_line: int | None = None
    nofollow_rule: str | None = None
    nofollow_line: int | None = None
    refuses_use: bool = False  # for a purpose that was asked about
    usage_rule: str | None = None
    usage_line: int | None = None


def _restore(rules: PageRules, state: list[object]) -> None:
    """Fill in unpickled rules. A field that an old pickle lacks gets its default."""
    for at, each in enumerate(fields(rules)):
        object.__setattr__(rules, each.name, state[at] if at < len(state) else each.default)


setattr(PageRules, "__setstate__", _restore)  # noqa: B010 (on 3.10, dataclass replaces one's own)
NO_RULES = PageRules()


def is_for_us(tag_name: str, names: Collection[str]) -> bool:
    """Whether a meta tag of that name speaks to all robots, or to one of `names`."""
    return tag_name.strip().strip(CURLY_QUOTES).lower() in ("robots", "robot", *names)


def read_page_rules(sources: Iterable[Source], names: Collection[str], now: datetime) -> PageRules:
    """Add up the restrictions for `names` (in lower case). A permission lifts none."""
    directives = set()
    noindex: Source | None = None
    nofollow: Source | None = None
    expiry: datetime | None = None
    for source in sources:
        if source.name is not None and not is_for_us(source.name, names):
            continue
        content = source.content.lower()
        for directive, value in directives_in(content, names, only_named=source.only_named):
            directives.add(f"{directive}:{value}" if value else directive)
            date = _date(value) if directive == "unavailable_after" else None
            if date:
                expiry = min(date, expiry or date)
            if directive in ("noindex", "none") or (date and date <= now):
                noindex = noindex or source
            if directive in ("nofollow", "none"):
                nofollow = nofollow or source
    return PageRules(
        noindex=noindex is not None,
        nofollow=nofollow is not None,
        directives=frozenset(directives),
        unavailable_after=expiry,
        noindex_rule=str(noindex) if noindex else None,
        noindex_line=noindex.line if noindex else None,
        nofollow_rule=str(nofollow) if nofollow else None,
        nofollow_line=nofollow.line if nofollow else None,
    )


def directives_in(
    content: str, names: Collection[str], *, only_named: bool = False
) -> Iterator[tuple[str, str]]:
    """Yield each directive for `names`, with its value. An agent prefix holds up to the next."""
    ours = not only_named
    at = 0
    while word := _WORD.search(content, at):
        name, colon = word.groups()
        at = word.end()
        value = None
        if colon and name not in _FLAGS:
            if name in ("unavailable_after", "unavailable-after"):
                name = "unavailable_after"
                value = _DATE.match(content, at)
            else:
                is_own = name in _FOR_EVERYONE or named_robot(name, names) in names
                if is_own or (_DIRECTIVE_FOLLOWS(content, at) and not _IS_DIRECTIVE(name)):
                    ours = is_own and not (only_named and name in _FOR_EVERYONE)
                    continue
                value = _VALUE.match(content, at)
        if value:
            at = value.end()
        if ours:
            yield name, value[0].strip() if value else ""


def _date(text: str) -> datetime | None:
    """Read a date in ISO 8601's or an email's form. Without a zone it is in UTC."""
    text = text.upper()
    for read, spelling in (
        (datetime.fromisoformat, _in_full_iso_form(text)),
        (parsedate_to_datetime, text),
        (parsedate_to_datetime, text + " 00:00"),
    ):
        try:
            date: datetime = read(spelling)
        except (ValueError, OverflowError, IndexError):
            continue
        return date if date.tzinfo else date.replace(tzinfo=timezone.utc)
    return None


def _in_full_iso_form(text: str) -> str:
    """Respell an ISO 8601 date with every separator and digit, as Python 3.10 needs it."""
    date = _ISO_DATE.fullmatch(text)
    if not date:
        return text
    parts = date.groupdict("00")
    parts["fraction"] = parts["fraction"][:6].ljust(6, "0")
    parts["zone_hours"] = date["zone_hours"] or "+00"
    form = "{year}-{month}-{day}T{hour}:{minute}:{second}.{fraction}{zone_hours}:{zone_minutes}"
    return form.format_map(parts)


def may_restrict(html: bytes, names: Collection[str], *, for_use: bool = False) -> bool:
    """Whether a meta tag may restrict `names`. A quick no spares most pages a parse."""
    if 0 in html:  # UTF-16
        return True
    tags = _META_TAG.findall(html)
    text = b"\0".join([*tags, b""]).lower().decode("latin-1")
    if text.count(">\0") < len(tags) or "<meta" in text:  # only a parser can read these
        return True
    if _ESCAPED_LETTER(text):
        text = unescape(text).lower()
    if for_use and any(word in text for word in ("noai", "noml", "tdm")):
        return True
    for name in ("robot", *names):
        at = text.find(name)
        while at >= 0:
            start = text.rfind("\0", 0, at) + 1
            end = text.index("\0", at)
            if _RESTRICTION(text, start, end):
                return True
            at = text.find(name, end)
    return False
