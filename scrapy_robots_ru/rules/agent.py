"""Robot names: ours, and those in a User-agent line."""

import re
from collections.abc import Collection, Iterable

EVERYONE = "*"

# RFC 9309, 2.2.1 has letters, "_" and "-" only. MJ12bot and Mail.RU_Bot need more.
_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_SITE = re.compile(r"(?:www\.)?([^.]+)\.(?:[a-z]{2}|com|org|net|info)").fullmatch
_LIST_COMMA = re.compile(r",(?![^()]*\))")

BROWSER = "Mozilla"
_BROWSER_HEADER = re.compile(r"mozilla(?:/[^\s(;]*|\s+\d\S*)?\s*(?=\()|mozilla/\S*\s+", re.I).match
_COMMENT = re.compile(r"\(([^()]*)\)?")
_COMPATIBLE = re.compile(r"\bcompatible[;,]([^)]*)", re.IGNORECASE)
_CONTACT = re.compile(r"\+?(?:https?://|www\.|mailto:)[^\s;)]*|(?<![^\s;(])[^\s;()@]+@[^\s;)]+")
_WITH_VERSION = re.compile(r"[\w.-]+(?: [A-Za-z]+)?/v?\d").match
_LONGEST_HEADER = 500
# What browsers say of themselves. Any other name in their header is a robot's.
_BROWSER_WORDS = re.compile(
    r"(?:[\d.]\S*|\w*browser|mozilla|applewebkit|khtml|like|gecko|trident|presto|version|mobile"
    r"|safari|(?:headless)?chrom(?:e|ium)|crios|firefox|fxios|seamonkey|edg\w{0,3}|op(?:r|era|t|x)"
    r"|msie|yowser|vivaldi|brave|whale|gsa|xiaomi|compatible|build|rv|u|x11|linux|ubuntu|fedora"
    r"|cros|android|windows|win64|wow64|x64|macintosh|intel|iphone|ipad|cpu|sv1|slcc\d|infopath\S*"
    r"|touch|[a-z]{2}(?:-[a-z]{2})?)(?![\w.-])",
    re.IGNORECASE,
).match


def named_robot(value: str, ours: Collection[str] = ()) -> str:
    """The robot that a User-agent value names, in lower case; "" if it names none.

    One of `ours` is also named by its site, as in "webalta.ru/bot".
    """
    match = _NAME.match(value)
    if not match:
        return EVERYONE if value[:2].rstrip() == EVERYONE else ""
    name = match[0].lower()
    if name == "mozilla" and _BROWSER_HEADER(value):  # someone has pasted it from a log
        match = _NAME.match(_robot_in_browser_header(value))
        return match[0].lower() if match else ""
    if "." in name and name not in ours:
        site = _SITE(name)
        if site and site[1] in ours:
            return site[1]
    return name


def _robot_in_browser_header(header: str) -> str:
    """The part that starts with a robot's name, from the likeliest place; "" if there is none."""

    def parts(comment: str) -> list[str]:
        return [part.strip() for part in _CONTACT.sub("", comment).split(";")]

    header = header[:_LONGEST_HEADER]
    comments = _COMMENT.findall(header)
    compatible = [part for comment in _COMPATIBLE.findall(header) for part in parts(comment)]
    candidates = [
        *filter(_WITH_VERSION, compatible),
        *compatible[:1],
        *_CONTACT.sub("", _COMMENT.sub(" ", header)).replace(";", " ").split(),
        *(part for comment in comments for part in parts(comment) if _WITH_VERSION(part)),
        *(part for comment in comments if _CONTACT.search(comment) for part in parts(comment)),
    ]
    names = (each for each in candidates if each[:1].isalnum() and not _BROWSER_WORDS(each))
    return next(names, "")


def product_name(user_agent: str) -> str:
    """The robot's name in a bare name or a whole User-Agent header."""
    text = user_agent.strip()
    if _BROWSER_HEADER(text):
        text = _robot_in_browser_header(text) or text
    match = _NAME.match(text)
    # A Cyrillic letter inside a name must not leave us with the part before it.
    if not match or text[match.end() : match.end() + 1].isalnum():
        raise ValueError(
            f"{user_agent!r} is not a robot name: expected Latin letters, digits, '_', '-' or '.'"
        )
    return match[0]


def agent_names(agent: str | Iterable[str]) -> tuple[str, ...]:
    """Our names in order of fallback, from a name, a list or "First,Second"."""
    if isinstance(agent, str) and _NAME.fullmatch(agent):
        return (agent,)
    parts = _LIST_COMMA.split(agent) if isinstance(agent, str) else agent
    names = tuple(product_name(part) for part in parts if part.strip())
    if not names:
        raise ValueError(f"{agent!r} names no robot")
    return names
