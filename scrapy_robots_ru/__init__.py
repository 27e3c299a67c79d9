"""robots.txt and meta robots for Scrapy. The names in `__all__` are public; nothing else is."""

from .base.events import robots_dropped
from .components import Addon, MetaRobotsMiddleware, RobotsTxtMiddleware, check_url
from .exceptions import RobotsForbidden, RobotsUnreachable
from .pages.response import page_rules, strip_noindex
from .rules.page import PageRules
from .rules.robotstxt import RobotsTxt, Verdict

__all__ = [
    "Addon",
    "MetaRobotsMiddleware",
    "PageRules",
    "RobotsForbidden",
    "RobotsTxt",
    "RobotsTxtMiddleware",
    "RobotsUnreachable",
    "Verdict",
    "check_url",
    "page_rules",
    "robots_dropped",
    "strip_noindex",
]
