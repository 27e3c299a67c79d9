"""One robots.txt file as one robot reads it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from . import lines
from .agent import EVERYONE, agent_names, named_robot
from .clean_param import CleanParams
from .delay import crawl_delay, request_rate_delay
from .index import ALLOWS, NO_RULE, RuleIndex, line_of, ranked
from .lines import ALLOW, DISALLOW, Line, Record
from .paths import normal_pattern, normal_url, pattern_spellings, url_spellings, without_dots
from .text import decoded
from .usage import TRAINING_GROUP, UsageLines, purposes_of

_ALWAYS_ALLOWED = "/robots.txt"  # RFC 9309, 2.2.2

# Empty objects that origins share, to save memory.
_NO_INDEX = RuleIndex({})
_NOTHING_WRITTEN: dict[int, bytes] = {}


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a URL may be fetched, and why."""

    allowed: bool
    rule: str | None = None  # such as "Disallow: /cart"; None when no rule matched
    line: int | None = None
    group: str | None = None  # our name or "*"; None when no group applies


class Groups:
    """What a file says to some robots (RFC 9309, 2.2.1). Other robots' rules are not kept."""

    def __init__(self, records: Iterable[Record], names: Iterable[str]) -> None:
        self.rules: dict[str, list[Record]] = {}
        self.delays: dict[str, float] = {}
        self.site_wide: list[Record] = []
        self.usage: dict[str | None, list[Record]] = {}  # None: before any group
        wanted = {name.lower() for name in names}
        named: dict[str, list[Record]] = {}  # the wanted robots that the current group names
        ours: tuple[list[Record], ...] = ()  # its values, which are quicker to walk
        # The names that the next delay, or the next Content-Signal, belongs to.
        slowed: set[str] = set()
        signalled: set[str | None] = {None}
        after_rule = False
        after_delay = False
        after_signal = True
        for record in records:
            _, key, value, _ = record
            if key is DISALLOW or key is ALLOW:
                after_rule = True
                if ours and value:
                    for rules in ours:
                        rules.append(record)
            elif key is lines.USER_AGENT:
                if after_rule:  # a new group begins
                    named = {}
                    ours = ()
                    after_rule = False
                    after_delay = True
                    after_signal = True
                if after_signal:
                    signalled = set()
                    after_signal = False
                if after_delay:  # the names so far have their delay; the next one is not theirs
                    slowed = set()
                    after_delay = False
                name = named_robot(value.decode("latin-1"), wanted)
                if name in wanted:
                    named[name] = self.rules.setdefault(name, [])
                    ours = tuple(named.values())
                    slowed.add(name)
                    signalled.add(name)
            elif key is lines.CRAWL_DELAY or key is lines.REQUEST_RATE:
                if slowed:
                    read = crawl_delay if key is lines.CRAWL_DELAY else request_rate_delay
                    delay = read(value)
                    if delay is not None:
                        self._slow_down(slowed, delay)
                        after_delay = True
            elif key is lines.CONTENT_USAGE:
                after_rule = True
                for owner in named or signalled:
                    self.usage.setdefault(owner, []).append(record)
            elif key is lines.CONTENT_SIGNAL:
                after_signal = True
                for owner in signalled:
                    self.usage.setdefault(owner, []).append(record)
            elif value:
                self.site_wide.append(record)

    def _slow_down(self, names: Iterable[str], delay: float) -> None:
        for name in names:
            self.delays[name] = max(delay, self.delays.get(name, 0))

    def first_named(self, names: Iterable[str]) -> str | None:
        """The first of `names` that has a group."""
        return next((name for name in names if name.lower() in self.rules), None)


class RobotsTxt:
    """The rules for one agent. Make one with `parse`."""

    __slots__ = ("_as_written", "_clean", "_delay", "_group", "_host", "_index", "_sitemaps")

    def __init__(self, groups: Groups, group: str | None) -> None:
        name = (group or "").lower()
        self._group = group
        self._delay = groups.delays.get(name)
        self._index, self._as_written = _indexed(groups.rules.get(name, ()))
        sitemaps: dict[bytes, None] = {}
        cleaning = []
        self._host: str | None = None
        for record in groups.site_wide:
            _, key, value, _ = record
            if key is lines.SITEMAP:
                sitemaps[value] = None
            elif key is lines.CLEAN_PARAM:
                cleaning.append(record)
            elif self._host is None:
                self._host = decoded(value)
        self._sitemaps = b"\n".join(sitemaps)  # one object: some sites list thousands
        self._clean = CleanParams(cleaning) if cleaning else None

    @classmethod
    def parse(
        cls,
        body: bytes,
        agent: str | Iterable[str],
        *,
        purpose: str | Iterable[str] = (),
        also_obey: str | Iterable[str] = (),
    ) -> RobotsTxt:
        """Read any octets for `agent`: a name, or names in order of fallback.

        A URL is also forbidden if the file refuses a `purpose` there, or if the own group of a
        name in `also_obey` disallows it.
        """
        if isinstance(body, str):
            raise TypeError("body must be bytes, such as response.body, not str")
        names = (*agent_names(agent), EVERYONE)
        if not purpose and not also_obey:
            groups = Groups(lines.records(bytes(body)), names)
            return cls(groups, groups.first_named(names))
        purposes = purposes_of(purpose or ())
        others = agent_names(also_obey) if also_obey else ()
        if "ai-train" in purposes:
            others += (TRAINING_GROUP,)
        groups = Groups(lines.records(bytes(body)), names + others)
        return _Stricter(groups, groups.first_named(names), others, purposes)

    @property
    def crawl_delay(self) -> float | None:
        """Seconds between requests: the slower of Crawl-delay and Request-rate."""
        return self._delay

    @property
    def sitemaps(self) -> list[str]:
        return [decoded(url) for url in self._sitemaps.splitlines()]

    @property
    def host(self) -> str | None:
        """The first Host line. Nothing acts on it."""
        return self._host

    def allowed(self, url: str) -> bool:
        return self._deciding_rule(url) & ALLOWS != 0

    def explain(self, url: str) -> Verdict:
        rule = self._deciding_rule(url)
        if rule == NO_RULE:
            return Verdict(allowed=True, group=self._group)
        allowed = rule & ALLOWS != 0
        line = line_of(rule)
        written = self._as_written.get(line)
        value = decoded(written) if written else self._index.pattern_of(rule)
        return Verdict(allowed, f"{ALLOW if allowed else DISALLOW}: {value}", line, self._group)

    def clean_url(self, url: str, keep: Collection[str] = ()) -> str:
        """`url` without the parameters that Clean-param lists, except those in `keep`."""
        return explain_cleaning(self, url, [keep] if isinstance(keep, str) else keep).url

    def _deciding_rule(self, url: str) -> int:
        """The ranked rule that decides for the URL, or NO_RULE."""
        best = self._index.best
        normal = normal_url(url)
        if normal:
            path = normal[1]
            if "/." not in path:
                return best(path) if path != _ALWAYS_ALLOWED else NO_RULE
        spellings = url_spellings(url)
        if spellings[0] == _ALWAYS_ALLOWED:
            return NO_RULE
        rule = max(map(best, spellings))
        if "/." in spellings[0] and rule & ALLOWS:
            # `/open/../closed` is a request for `/closed`.
            resolved = max(best(without_dots(spelling)) for spelling in spellings)
            if not resolved & ALLOWS:
                return resolved
        return rule


class _Signal(NamedTuple):
    group: str | None  # None: before any group
    lines: UsageLines


class _Stricter(RobotsTxt):
    """Rules with usage signals and other robots' groups added. Each can only forbid more."""

    __slots__ = ("_others", "_signals")

    def __init__(
        self, groups: Groups, group: str | None, others: Iterable[str], purposes: Collection[str]
    ) -> None:
        super().__init__(groups, group)
        groups.site_wide = []  # the other robots' rules need no copy of sitemaps and the like
        self._others = [RobotsTxt(groups, name) for name in others if name.lower() in groups.rules]
        self._signals = []
        for owner in dict.fromkeys((group, None)) if purposes else ():
            usage = groups.usage.get(owner and owner.lower(), ())
            for key in (lines.CONTENT_USAGE, lines.CONTENT_SIGNAL):
                records = [each for each in usage if Line(*each).key is key]
                if records:
                    self._signals.append(_Signal(owner, UsageLines(records, purposes)))

    def allowed(self, url: str) -> bool:
        return super().allowed(url) and not self._further_ban(url)

    def explain(self, url: str) -> Verdict:
        verdict = super().explain(url)
        if not verdict.allowed:
            return verdict
        return self._further_ban(url) or verdict

    def _further_ban(self, url: str) -> Verdict | None:
        for other in self._others:
            if not other.allowed(url):
                return other.explain(url)
        spellings = url_spellings(url) if self._signals else ()
        if _ALWAYS_ALLOWED in spellings:
            return None
        for signal in self._signals:
            for paths in (spellings, map(without_dots, spellings)):
                if denial := signal.lines.denial(paths):
                    return Verdict(
                        allowed=False, rule=denial.rule, line=denial.line, group=signal.group
                    )
        return None


def _indexed(records: Iterable[Record]) -> tuple[RuleIndex, dict[int, bytes]]:
    """Index the rules. Also returns, by line, the values that differ from their normal form."""
    rules: dict[str, int] = {}
    as_written = {}
    for line, key, value, _ in records:
        allows = key is ALLOW
        opens_folder = allows and value.endswith(b"/index.html")
        if normal_pattern(value) and not opens_folder:
            patterns: tuple[str, ...] = (value.decode(),)
        elif value[0] in b"/*":
            as_written[line] = value
            patterns = pattern_spellings(value)
            if opens_folder:
                patterns += tuple(each.removesuffix("index.html") + "$" for each in patterns)
        else:
            continue
        for pattern in patterns:
            rule = ranked(pattern, line, allows=allows)
            if rules.setdefault(pattern, rule) < rule:
                rules[pattern] = rule
    index = RuleIndex(rules) if rules else _NO_INDEX
    return index, as_written or _NOTHING_WRITTEN


# The rest is for the package alone, and so kept off the public class.


class Cleaned(NamedTuple):
    url: str
    verdict: Verdict  # with the Clean-param line that changed the URL, if any did


def explain_cleaning(robots: RobotsTxt, url: str, keep: Collection[str]) -> Cleaned:
    """Apply Clean-param to a URL, except for the parameters in `keep`."""
    removal = robots._clean.clean(url, keep) if robots._clean else None
    if removal is None:
        return Cleaned(url, Verdict(allowed=True))
    rule = f"{lines.CLEAN_PARAM}: {decoded(removal.directive.value)}"
    return Cleaned(removal.url, Verdict(allowed=True, rule=rule, line=removal.directive.line))


def denies_use(verdict: Verdict) -> bool:
    """Whether a ban comes from a usage signal, and not from a rule for a robot."""
    keys = lines.CONTENT_USAGE, lines.CONTENT_SIGNAL
    return verdict.group == TRAINING_GROUP or (verdict.rule or "").startswith(keys)


def group_of(robots: RobotsTxt) -> str | None:
    """The group that applies: our name, "*", or None."""
    return robots._group
