"""What in a robots.txt file will not work as its author meant."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from . import lines
from .agent import EVERYONE, named_robot
from .clean_param import split_directive
from .delay import crawl_delay, plain_delay, request_rate_delay
from .joined import Joined, joined_lines
from .lines import ALLOW, DISALLOW, Line
from .paths import pattern_spellings
from .robotstxt import Groups
from .text import decoded, quoted
from .usage import is_well_formed

WARNING = "warning"
NOTE = "note"  # worth a second look, though it may be meant
LONG_DELAY = 3600

HTML = re.compile(rb"<(?:!doctype|html|head|body|script|title|meta|div|h1|br|p|pre)\b", re.I)
VISIT_TIME = re.compile(rb"(?i)visit-?time\s*:")
_NOINDEX = re.compile(rb"(?i)no-?index\s*:")
_ABSOLUTE = re.compile(rb"(?i)[a-z]+://")
_FULL_URL = re.compile(
    r"(?:https?://|www\.|(?:[\w-]+\.){2,}\w+(?=/))[^/]*(.*)", re.IGNORECASE | re.DOTALL
)
_NEXT_PATH = re.compile(r"(?:[\s;,]\s?|(?<=/),\s?)(?=/)|\s(?=\*[./?])")
_CYRILLIC = re.compile("[А-яЁё]")
# Read as windows-1251, the "é" of a Latin-1 word is a lone Cyrillic letter.
_CYRILLIC_WORD = re.compile("[А-яЁё]{2}|(?<![A-Za-z])[А-яЁё](?![A-Za-z])")
_CYRILLIC_IN_NAME = re.compile("[A-Za-z0-9_.-]*[А-яЁё]")
_NAME_LIST = re.compile(r"[\w.-]+ ?[,;] ?[\w*]")
_WRITTEN_KEY = re.compile(r"[^:/*]*")
_PROPER_KEYS = {key.lower(): key for key in lines.KEYS}
_DELAYS = {lines.CRAWL_DELAY: crawl_delay, lines.REQUEST_RATE: request_rate_delay}
_SIGNALS = {
    lines.CONTENT_USAGE: "search=y, train-ai=n",
    lines.CONTENT_SIGNAL: "search=yes, ai-train=no",
}


class Problem(NamedTuple):
    """What is wrong with a key or a value."""

    code: str
    message: str


class Finding(NamedTuple):
    line: int
    code: str
    severity: str
    message: str


def lint(body: bytes, names: Sequence[str] = ()) -> list[Finding]:
    """Findings by line. With `names`, also the `*` rules that this agent ignores."""
    records = [Line(*record) for record in lines.records(body)]
    findings = list(_whole_file(body, records))
    has_group = any(record.key is lines.USER_AGENT for record in records)
    is_page = not has_group and any(finding.code == "html" for finding in findings)
    if not is_page:  # a page's every line would be a finding
        findings += _line_findings(records)
        findings += _group_findings(body, records)
        findings += _notes(records)
        findings += _contradictions(records)
        findings += _ignored_rules(records, names)
    return sorted(findings, key=lambda finding: finding.line)


def _whole_file(body: bytes, records: list[Line]) -> Iterator[Finding]:
    """Find that the file is HTML, binary or too long."""
    unknown = [record for record in records if not record.key]
    html_line = next((each.number for each in unknown if HTML.search(each.written)), None)
    binary_line = next((each.number for each in unknown if b"\0" in each.written), None)
    if html_line or lines.unwrapped(body):
        message = "HTML stands in place of rules; serve plain text, or 404 if there are no rules"
        yield Finding(html_line or 1, "html", WARNING, message)
    elif binary_line:
        message = "this is binary data, or UTF-16 without a BOM; save the file as UTF-8"
        yield Finding(binary_line, "not-text", WARNING, message)
    if len(body) > lines.MAX_BYTES:
        message = "the file passes 500 KiB here and the rest is not read; merge rules with *"
        yield Finding(len(lines.read_lines(body)) + 1, "too-long", WARNING, message)


def _line_findings(records: list[Line]) -> Iterator[Finding]:
    """Find what is wrong with each line by itself."""
    joined = joined_lines(records)
    for line, key, value, written in records:
        if line in joined:  # its key and its value are not the ones that were meant
            problems = [Problem("joined-lines", _why_joined(joined[line]))]
        else:
            problems = [*_key_problems(key, written), *_value_problems(key, value)]
        for problem in problems:
            yield Finding(line, problem.code, WARNING, problem.message)


def _why_joined(joined: Joined) -> str:
    if joined.written_end:
        end = quoted(decoded(joined.written_end))
        return f"{end} does not end a line, and is read as a part of it; write a real line end"
    key = joined.meant[-1].key
    return f"{key} is read as a part of what stands before it; give it a line of its own"


@lru_cache(maxsize=256)
def _nearest_key(written: str) -> str | None:
    nearest = difflib.get_close_matches(written, _PROPER_KEYS, n=1, cutoff=0.8)
    return _PROPER_KEYS[nearest[0]] if nearest else None


def _key_problems(key: str, line: bytes) -> Iterator[Problem]:
    debris = lines.debris_before_key(line)
    if debris:
        message = f"many robots ignore a key after {quoted(decoded(debris))}; delete that"
        yield Problem("hidden-characters", message)
    text = decoded(line[len(debris) :]).strip()
    name, colon, _ = text.partition(":")
    name = name.strip()
    if not key:
        if colon and len(name) < 20 and (meant := _nearest_key(lines.latinized(name))):
            yield Problem("misspelled-key", f'{quoted(name)} is ignored; write "{meant}"')
        return
    name = name.lstrip("\ufeff")
    if not colon or _WRITTEN_KEY.findall(name)[0] != name or len(name) > len(key) + 2:
        yield Problem(
            "missing-colon", f'many robots ignore a key without its colon; write "{key}:"'
        )
    elif _CYRILLIC.search(name):
        letters = ", ".join(dict.fromkeys(_CYRILLIC.findall(name)))
        message = f"{quoted(name)} has Cyrillic letters ({letters}), so most robots ignore it"
        yield Problem("look-alike-key", f'{message}; retype "{key}" in Latin letters')
    elif name.lower() != key.lower():
        yield Problem("misspelled-key", f'many robots ignore {quoted(name)}; write "{key}"')


def _value_problems(key: str, value: bytes) -> Iterator[Problem]:
    text = decoded(value)
    if key in (ALLOW, DISALLOW):
        if value:
            yield from path_problems(key, value, text)
    elif key is lines.USER_AGENT and not value:
        yield Problem("bad-user-agent", 'this names no robot; for all, write "User-agent: *"')
    elif key is lines.CRAWL_DELAY and (crawl_delay(value) is None or not plain_delay(value)):
        fate = "is ignored" if crawl_delay(value) is None else "is ignored by many robots"
        yield Problem("bad-crawl-delay", f'{quoted(text)} {fate}; write seconds, as "2" or "0.5"')
    elif key is lines.REQUEST_RATE and request_rate_delay(value) is None:
        yield Problem(
            "bad-request-rate", f'{quoted(text)} is ignored; write requests/time, as "10/1m"'
        )
    elif key in _SIGNALS and not is_well_formed(key, value):
        message = f'many robots ignore {quoted(text)}; write it as "{_SIGNALS[key]}"'
        yield Problem("bad-usage-signal", message)
    elif key is lines.CLEAN_PARAM:
        parts = split_directive(value)
        if not parts or any(re.search(rb"[=?,;/*]", name) for name in parts.names):
            message = 'write whole names joined by "&", then at most one path, as "ref&sid /book"'
            yield Problem("bad-clean-param", f"{quoted(text)} does not work as written; {message}")
    elif key is lines.USER_AGENT and _NAME_LIST.match(text):
        yield Problem(
            "bad-user-agent", f"{quoted(text)} is not a list; write one User-agent line each"
        )
    elif key is lines.USER_AGENT and _CYRILLIC_IN_NAME.match(text):
        yield Problem(
            "bad-user-agent", f"{quoted(text)} has Cyrillic letters; write the Latin name"
        )


def path_problems(key: str, value: bytes, text: str) -> Iterator[Problem]:
    """Find what is wrong with the path of an Allow or Disallow line. `text` is `value` decoded."""
    if url := _FULL_URL.match(text):
        # Such a line is often meant for a mirror, and "/" would close this whole site.
        fix = "put the rule in that host's own robots.txt"
        if url[1].strip("/*$"):
            fix = f"if it is this one, write {quoted(f'{key}: {url[1]}')}"
        message = (
            "a robots.txt speaks for its own host only, and a rule with a host matches nothing"
        )
        yield Problem("full-url", f"{message}; {fix}")
    elif _NEXT_PATH.search(text):
        yield Problem(
            "several-paths", f"{quoted(text)} is read as one path; write one {key} line each"
        )
    elif text[0] not in "/*":
        fixed = f"{key}: {'/*' if text[0] in '?&.' else '/'}{text}"
        yield Problem("no-leading-slash", f"{quoted(text)} matches nothing; write {quoted(fixed)}")
    if _CYRILLIC_WORD.search(text):
        fix = f"write {quoted(quote(text, safe='/*$?&=%;,:+@'))}"
        if text.encode() == value:
            yield Problem("raw-cyrillic", f"not every robot reads raw Cyrillic; {fix}")
        else:
            yield Problem("windows-1251", f"most robots misread a path in windows-1251; {fix}")


def _group_findings(body: bytes, records: list[Line]) -> Iterator[Finding]:
    """Find rules outside any group, and groups that run on into the next."""
    agent: Line | None = None  # the last User-agent line
    has_rule = False
    has_other_line = False
    empty = {line for line, text in enumerate(lines.read_lines(body), 1) if not text.strip()}
    for record in records:
        line, key, value, _ = record
        if key is lines.USER_AGENT:
            # User-agent lines in a row are one group on purpose. With a directive or an empty
            # line between them two groups were meant, unless the whole file is double-spaced.
            gap = line - 1 in empty and line + 1 not in empty
            if agent and not has_rule and (has_other_line or gap) and agent.value != value:
                message = (
                    f"the group of {quoted(decoded(agent.value))} has no rule, so it takes those "
                    f'of {quoted(decoded(value))} (line {line}); end it with an empty "Disallow:"'
                )
                yield Finding(agent.number, "group-runs-on", WARNING, message)
            agent = record
            has_rule = False
            has_other_line = False
        elif key in (ALLOW, DISALLOW, *_DELAYS, *_SIGNALS) and not agent:
            what = f"{key} before any User-agent"
            fate = f"many robots ignore {what}" if key in _SIGNALS else f"{what} is ignored"
            yield Finding(line, "no-user-agent", WARNING, f'{fate}; put "User-agent: *" above it')
        elif key in (ALLOW, DISALLOW, lines.CONTENT_USAGE):
            has_rule = True
        elif key:
            has_other_line = True


def _notes(records: list[Line]) -> Iterator[Finding]:
    """Find lines that most robots ignore, and very long delays."""
    for line, key, value, written in records:
        if _NOINDEX.match(written):
            message = "robots ignore Noindex here; write Disallow, or give the page a robots tag"
            yield Finding(line, "noindex-line", NOTE, message)
        elif VISIT_TIME.match(written):
            yield Finding(
                line,
                "visit-time",
                NOTE,
                "most robots ignore Visit-time; Crawl-delay slows them down",
            )
        elif key is lines.SITEMAP and value and not _ABSOLUTE.match(value):
            message = f"many robots ignore {quoted(decoded(value))}; write the sitemap's full URL"
            yield Finding(line, "relative-sitemap", NOTE, message)
        elif key in _DELAYS and (seconds := _DELAYS[key](value) or 0) > LONG_DELAY:
            message = f"{key} of {seconds:g} seconds allows only {86_400 / seconds:.2g} pages a day"
            yield Finding(line, "long-crawl-delay", NOTE, message)


def _contradictions(records: list[Line]) -> Iterator[Finding]:
    """Find paths that one group both allows and disallows."""
    first: dict[tuple[frozenset[str], str], Line] = {}  # groups for the same robots are one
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
                pattern = "/" if value == b"*" else min(pattern_spellings(value))  # they tie
                other = first.setdefault((group, pattern), record)
                if other.key is not key:
                    path = quoted(decoded(value))
                    rival = f"{other.key} (line {other.number})"
                    message = f"{path} also has {rival}, and Allow wins; delete one"
                    yield Finding(line, "allow-and-disallow", NOTE, message)


def _ignored_rules(records: list[Line], names: Sequence[str]) -> Iterator[Finding]:
    """Find the `*` rules that the agent's own group does not repeat."""
    groups = Groups(records, (*names, EVERYONE))
    name = groups.first_named(names)
    if not name:
        return
    own = {(key, pattern_spellings(value)) for _, key, value, _ in groups.rules[name.lower()]}
    for line, key, value, _ in groups.rules.get(EVERYONE, ()):
        if (key, pattern_spellings(value)) not in own:
            rule = quoted(f"{key}: {decoded(value)}")
            message = f"{name} has its own group and ignores {rule}; repeat it there if needed"
            yield Finding(line, "ignored-by-agent", NOTE, message)
