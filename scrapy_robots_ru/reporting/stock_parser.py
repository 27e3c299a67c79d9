"""Our rules behind Scrapy's RobotParser interface, for the `robots_parsed` signal."""

from __future__ import annotations

from scrapy.crawler import Crawler
from scrapy.robotstxt import RobotParser
from scrapy.utils.python import to_unicode

from ..base.config import Config
from ..base.events import RulesLoaded
from ..compat.queries import ROBOTS_PARSED
from ..context import Context
from ..rules.agent import product_name
from ..rules.robotstxt import RobotsTxt


class StockParser(RobotParser):
    """One robots.txt, parsed for each name that it is asked about."""

    def __init__(self, body: bytes, agents: tuple[str, ...], robots: RobotsTxt) -> None:
        self._body = body
        self._own_rules = robots
        self._by_name = {agents[0].lower(): robots}

    @classmethod
    def from_crawler(cls, crawler: Crawler, robotstxt_body: bytes) -> StockParser:
        agents = Config(crawler.settings).agents
        return cls(robotstxt_body, agents, RobotsTxt.parse(robotstxt_body, agents))

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return self._rules_for(user_agent).allowed(to_unicode(url))

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        return self._rules_for(user_agent).crawl_delay

    def sitemaps(self) -> list[str]:
        return self._own_rules.sitemaps

    def _rules_for(self, user_agent: str | bytes) -> RobotsTxt:
        try:
            name = product_name(to_unicode(user_agent)).lower()
        except ValueError:  # not a robot's name, such as "*": it gets the rules for all robots
            name = "-"
        if name not in self._by_name:
            self._by_name[name] = RobotsTxt.parse(self._body, name)
        return self._by_name[name]


def send_robots_parsed(context: Context) -> None:
    """Send `robots_parsed` for each robots.txt, if this version of Scrapy has that signal."""

    async def send(event: RulesLoaded) -> None:
        parser = StockParser(event.body, context.config.agents, event.robots)
        await context.crawler.signals.send_catch_log_async(
            ROBOTS_PARSED, robotparser=parser, request=event.page
        )

    if ROBOTS_PARSED:
        context.events.on(RulesLoaded, send)
