"""What in a robots.txt file is worth a second look, though it may be meant."""

import re
from collections.abc import Iterator, Sequence

from . import lines
from .agent import EVERYONE, named_robot
from .delay import crawl_delay, request_rate_delay
from .lines import ALLOW, DISALLOW, Record
from .paths import pattern_spellings
from .robotstxt import Groups
from .text import decoded, quoted

VISIT_TIME = re.compile(rb"(?i)visit-?time\s*:")
LONG_DELAY = 3600

_NOINDEX = re.compile(rb"(?i)no-?index\s*:")
_ABSOLUTE = re.compile(rb"(?i)[a-z]+://")
_DELAYS = {lines.CRAWL_DELAY: crawl_delay, lines.REQUEST_RATE: request_rate_delay}

Note = tuple[int, str, str]  # line, code, message


def notes(records: list[Record], names: Sequence[str]) -> Iterator[Note]:
    for line, key, value, written in records:
        if _NOINDEX.match(written):
            message = "robots ignore Noindex here; write Disallow, or give the page a robots tag"
            yield line, "noindex-line", message
        elif VISIT_TIME.match(written):
            yield line, "visit-time", "most robots ignore Visit-time; Crawl-delay slows them down"
        elif key is lines.SITEMAP and value and not _ABSOLUTE.match(value):
            message = f"many robots ignore {quoted(decoded(value))}; write the sitemap's full URL"
            yield line, "relative-sitemap", message
        elif key in _DELAYS and (seconds := _DELAYS[key](value) or 0) > LONG_DELAY:
            message = f"{key} of {seconds:g} seconds allows only {86_400 / seconds:.2g} pages a day"
            yield line, "long-crawl-delay", message
    yield from _contradictions(records)
    yield from _ignored_rules(records, names)


def _contradictions(records: list[Record]) -> Iterator[Note]:
    first: dict[tuple[frozenset[str], str], Record] = {}  # groups for the same robots are one
    agents: list[str] = []
    group = None
    for record in records:
        line, key, value, _ = record
        if key is lines.USER_AGENT:
            agents = agents if group is None else []
            agents.append(named_robot(value.decode("latin-1")))
            group = None
        elif key in (ALLOW, DISALLOW):
            group = frozenset(agents) if group is None else group
            if value and group:
                other = first.setdefault((group, min(pattern_spellings(value))), record)
                if other[1] is not key:
                    path = quoted(decoded(value))
                    message = (
                        f"{path} also has {other[1]} (line {other[0]}), and Allow wins; delete one"
                    )
                    yield line, "allow-and-disallow", message


def _ignored_rules(records: list[Record], names: Sequence[str]) -> Iterator[Note]:
    groups = Groups(records, (*names, EVERYONE))
    if name := groups.first_named(names):
        own = {(key, pattern_spellings(value)) for _, key, value, _ in groups.rules[name.lower()]}
        for line, key, value, _ in groups.rules.get(EVERYONE, ()):
            if (key, pattern_spellings(value)) not in own:
                rule = quoted(f"{key}: {decoded(value)}")
                message = f"{name} has its own group and ignores {rule}; repeat it there if needed"
                yield line, "ignored-by-agent", message
