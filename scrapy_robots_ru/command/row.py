"""What `scrapy robots check` has found out about one URL, and what to do with a stored copy."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..base.events import Objection
from ..reporting.jsonl import timestamp
from ..rules.page import PageRules
from ..rules.robotstxt import Verdict

_PERMANENT = (301, 308)


class Advice(NamedTuple):
    action: Literal["keep", "purge", "unknown"]
    reason: str | None


@dataclass(frozen=True)
class FetchedPage:
    """The answer at the end of a URL's redirects."""

    final_url: str
    redirects: list[int | str]  # their statuses, if they led to another URL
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
        is_detour = any(status not in _PERMANENT for status in self.redirects)
        if self.status == 410:
            return Advice("purge", "gone")
        if self.status == 404 and not is_detour:
            return Advice("unknown", "gone")
        if not 200 <= self.status < 300:
            return Advice("unknown", "error")
        if self.rules.noindex:  # after a detour, it may be a consent or maintenance page
            return Advice("unknown", None) if is_detour else Advice("purge", "noindex")
        if self.rules.refuses_use:
            return Advice("purge", "usage")
        if self.tdmrep_unreadable:
            return Advice("unknown", "error")
        return Advice("keep", "moved" if self.redirects and not is_detour else None)


@dataclass(frozen=True)
class ForbiddenPage:
    """A URL, or a redirect from it, that the site's live rules forbid."""

    final_url: str
    ban: Objection

    @property
    def forbidden_by(self) -> str:
        return f"{self.ban.verdict.rule} (line {self.ban.verdict.line})"

    def as_json(self) -> dict[str, object]:
        return {"forbidden_by": self.forbidden_by}

    @property
    def advice(self) -> Advice:
        return _advice_for_ban(self.ban)


@dataclass
class Row:
    """One URL's result. Its URLs are fit to print."""

    url: str
    verdict: Verdict | None = None  # None for a bad line or an unreachable site
    ban: Objection | None = None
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
        if self.ban:
            return _advice_for_ban(self.ban)
        if self.error:
            return Advice("unknown", "error")
        return self.page.advice if self.page else Advice("keep", None)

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


def _advice_for_ban(ban: Objection) -> Advice:
    return Advice("purge", "usage" if ban.reason == "usage" else "disallow")
