"""`scrapy robots spiders`: whether each spider's settings still have the rules."""

from typing import NamedTuple

from scrapy.crawler import Crawler, CrawlerProcessBase
from scrapy.settings import Settings

from ..base.config import is_dry_run, is_enabled
from ..compat.patches import priorities_of
from ..components import Addon, RobotsTxtMiddleware
from ..rules.text import excerpt
from .session import CommandError

_TURNED_OFF = "ROBOTS_ENABLED is False"
_ENTRIES = {"ADDONS": Addon, "DOWNLOADER_MIDDLEWARES": RobotsTxtMiddleware}


class SpiderRow(NamedTuple):
    spider: str
    enforced: bool
    reason: str | None

    @property
    def has_lost_the_rules(self) -> bool:
        """Whether it runs without the rules, and has not asked for that."""
        return not self.enforced and self.reason != _TURNED_OFF


def spider_rows(process: CrawlerProcessBase) -> list[SpiderRow]:
    loader = process.spider_loader
    rows = []
    for name in sorted(loader.list()):
        try:
            reason = _why_not(Crawler(loader.load(name), process.settings), process.settings)
        except Exception as error:
            reason = excerpt(f"its settings fail with {type(error).__name__}")
        rows.append(SpiderRow(name, enforced=not reason, reason=reason))
    if not rows:
        raise CommandError("there are no spiders here; run it in the project's folder")
    return rows


def _why_not(crawler: Crawler, project: Settings) -> str | None:
    """Why the crawler's spider would run without the rules, if it would."""
    settings = crawler.settings
    if not is_enabled(settings):
        return _TURNED_OFF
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
