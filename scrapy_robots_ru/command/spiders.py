"""`scrapy robots spiders`: whether each spider's settings still have the rules."""

from typing import NamedTuple

from scrapy.crawler import Crawler, CrawlerProcessBase
from scrapy.settings import SETTINGS_PRIORITIES, Settings

from ..base.config import is_dry_run, why_disabled
from ..compat.patches import priorities_of
from ..components import Addon, RobotsTxtMiddleware
from ..rules.text import excerpt
from .session import CommandError

_TURNED_OFF = {  # by the setting that does it
    "ROBOTS_ENABLED": "ROBOTS_ENABLED is False",
    "ROBOTS_ONLY_IF_OBEY": "ROBOTSTXT_OBEY is False, and ROBOTS_ONLY_IF_OBEY is on",
}
_NOW_OBEYS = (
    "it sets ROBOTSTXT_OBEY = False, but will obey; to keep it as it was, set "
    "ROBOTS_ENABLED = False in the spider or ROBOTS_ONLY_IF_OBEY = True in the project"
)
_ENTRIES = {"ADDONS": Addon, "DOWNLOADER_MIDDLEWARES": RobotsTxtMiddleware}


class SpiderRow(NamedTuple):
    spider: str
    enforced: bool
    reason: str | None

    @property
    def is_turned_off(self) -> bool:
        return self.reason in _TURNED_OFF.values()

    @property
    def has_lost_the_rules(self) -> bool:
        """Whether it runs without the rules, and has not asked for that."""
        return not self.enforced and not self.is_turned_off

    @property
    def needs_a_look(self) -> bool:
        return self.reason is not None and not self.is_turned_off


def spider_rows(process: CrawlerProcessBase) -> list[SpiderRow]:
    loader = process.spider_loader
    rows = []
    for name in sorted(loader.list()):
        try:
            rows.append(_row(name, Crawler(loader.load(name), process.settings), process.settings))
        except Exception as error:
            reason = excerpt(f"its settings fail with {type(error).__name__}")
            rows.append(SpiderRow(name, enforced=False, reason=reason))
    if not rows:
        raise CommandError("there are no spiders here; run it in the project's folder")
    return rows


def totals_line(rows: list[SpiderRow]) -> str:
    enforced = sum(row.enforced for row in rows)
    now_obey = sum(row.reason == _NOW_OBEYS for row in rows)
    turned_off = sum(row.is_turned_off for row in rows)
    lost = sum(row.has_lost_the_rules for row in rows)
    despite = f" ({now_obey:,} despite ROBOTSTXT_OBEY = False)" if now_obey else ""
    return (
        f"{len(rows):,} checked: {enforced:,} enforced{despite}, {turned_off:,} turned off, "
        f"{lost:,} without the rules"
    )


def _row(name: str, crawler: Crawler, project: Settings) -> SpiderRow:
    reason = _why_not(crawler, project)
    if reason:
        return SpiderRow(name, enforced=False, reason=reason)
    settings = crawler.settings
    is_its_own = settings.getpriority("ROBOTSTXT_OBEY") == SETTINGS_PRIORITIES["spider"]
    opts_out = is_its_own and not settings.getbool("ROBOTSTXT_OBEY")
    return SpiderRow(name, enforced=True, reason=_NOW_OBEYS if opts_out else None)


def _why_not(crawler: Crawler, project: Settings) -> str | None:
    """Why the crawler's spider would run without the rules, if it would."""
    settings = crawler.settings
    switch = why_disabled(settings)
    if switch:
        return _TURNED_OFF[switch]
    crawler.addons.load_settings(settings)
    ours = priorities_of(settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware)
    if any(priority is not None for priority in ours):
        return "ROBOTS_DRY_RUN is on" if is_dry_run(settings) else None
    if ours:
        return "its entry in DOWNLOADER_MIDDLEWARES is None"
    for name, component in _ENTRIES.items():
        if any(priority is not None for priority in priorities_of(project, name, component)):
            return f"its own {name} replaces the project's"
    return "the package is in neither ADDONS nor DOWNLOADER_MIDDLEWARES"
