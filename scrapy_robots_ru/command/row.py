"""What `scrapy robots check` has found out about one URL, and what to do with a stored copy."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..pages.route import Route
from ..reporting.jsonl import timestamp
from ..rules.page import PageRules
from ..rules.robotstxt import Verdict, denies_use


class Advice(NamedTuple):
    action: Literal["keep", "purge", "unknown"]
    reason: str | None


@dataclass(frozen=True)
class FetchedPage:
    """The answer at the end of a URL's redirects."""

    final_url: str
    route: Route
    status: int
    rules: PageRules
    tdmrep_unreadable: str | None  # the cause

    def as_json(self) -> dict[str, object]:
        fields: dict[str, object] = {
            "status": self.status,
            "noindex": self.rules.noindex,
            "nofollow": self.rules.nofollow,
            "noindex_rule": self.rules.noindex_rule,
            "nofollow_rule": self.rules.nofollow_rule,
            "refuses_use": self.rules.refuses_use,
            "usage_rule": self.rules.usage_rule,
        }
        if self.tdmrep_unreadable:
            fields["tdmrep_unreadable"] = self.tdmrep_unreadable
        fields["directives"] = sorted(self.rules.directives)
        return fields

    @property
    def advice(self) -> Advice:
        if self.status == 410:
            return Advice("purge", "gone")
        if self.status == 404:
            return Advice("unknown", "gone")
        if not 200 <= self.status < 300:
            return Advice("unknown", "error")
        if self.rules.noindex:
            return Advice("purge", "noindex")
        if self.rules.refuses_use:
            return Advice("purge", "usage")
        if self.tdmrep_unreadable:
            return Advice("unknown", "error")
        return Advice("keep", "moved" if self.route is Route.MOVED else None)


@dataclass(frozen=True)
class ForbiddenPage:
    """A URL, or a redirect from it, that the site's live rules forbid."""

    final_url: str
    route: Route
    verdict: Verdict

    @property
    def forbidden_by(self) -> str:
        return f"{self.verdict.rule} (line {self.verdict.line})"

    def as_json(self) -> dict[str, object]:
        return {"forbidden_by": self.forbidden_by}

    @property
    def advice(self) -> Advice:
        return _advice_for_ban(self.verdict)


@dataclass
class Row:
    """One URL's result. Its URLs are fit to print."""

    url: str
    verdict: Verdict | None = None  # None for a bad line or an unreachable site
    crawl_delay: float | None = None
    robots_status: int | None = None
    robots_sha256: str | None = None
    robots_fetched_at: float | None = None
    robots_unreadable: str | None = None  # the cause
    is_unreachable: bool = False
    clean_url: str | None = None
    site_settings: str | None = None
    page: FetchedPage | ForbiddenPage | None = None
    error: str | None = None

    @property
    def is_allowed(self) -> bool:
        return self.verdict is not None and self.verdict.allowed

    @property
    def verdict_name(self) -> str:
        if self.verdict is None:
            return "unknown"
        return "allowed" if self.verdict.allowed else "forbidden"

    @property
    def advice(self) -> Advice:
        if self.verdict and not self.verdict.allowed:
            return _advice_for_ban(self.verdict)
        if self.error:
            return Advice("unknown", "error")
        if not self.page:
            return Advice("keep", None)
        advice = self.page.advice
        if self.page.route is Route.DETOUR and advice.action != "keep":
            # What stands at the end of a detour says nothing of the URL itself.
            return Advice("unknown", "error" if advice.reason in ("gone", "error") else None)
        return advice

    @property
    def exit_status(self) -> int:
        if self.error:
            return 2
        return 0 if self.is_allowed and not isinstance(self.page, ForbiddenPage) else 1

    def as_json(self) -> dict[str, object]:
        verdict = self.verdict or Verdict(allowed=False)
        fetched_at = self.robots_fetched_at
        always: dict[str, object] = {
            "url": self.url,
            "allowed": verdict.allowed,
            "verdict": self.verdict_name,
            "rule": verdict.rule,
            "line": verdict.line,
            "group": verdict.group,
            "crawl_delay": self.crawl_delay,
            "robots_status": self.robots_status,
            "robots_sha256": self.robots_sha256,
            "robots_fetched_at": None if fetched_at is None else timestamp(fetched_at),
        }
        if_they_apply = {
            "clean_url": self.clean_url,
            "robots_unreadable": self.robots_unreadable,
            "site_settings": self.site_settings,
            "page": self.page.as_json() if self.page else None,
            "final_url": self.page.final_url if self.page else None,
            "error": self.error,
        }
        applying = {name: value for name, value in if_they_apply.items() if value is not None}
        return always | applying | self.advice._asdict()


def _advice_for_ban(ban: Verdict) -> Advice:
    if ban.rule is None:  # ROBOTS_UNREADABLE keeps us off, though the site has said nothing
        return Advice("unknown", "error")
    return Advice("purge", "usage" if denies_use(ban) else "disallow")
