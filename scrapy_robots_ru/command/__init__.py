"""`scrapy robots`: its arguments. Every `scrapy` command imports this, so it imports little."""

from argparse import ArgumentParser, Namespace
from typing import Any

from scrapy.commands import ScrapyCommand
from scrapy.settings import default_settings

SYNTAX = "check URL... | lint FILE|URL | report FILE... | spiders | merge SPIDER"

_QUIET = {"LOG_ENABLED": False, "LOG_FILE": None, "LOG_STDOUT": False}
# The project's way to a site stays. What a crawl stores, shares or sends elsewhere does not.
_EMPTIED = "FEEDS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES", "EXTENSIONS", "EXTENSIONS_BASE"
_AS_IN_SCRAPY = "SCHEDULER", "DUPEFILTER_CLASS", "STATS_CLASS"
_OVERRIDES: dict[str, Any] = {
    "ROBOTS_ENABLED": True,
    "ROBOTS_UNREACHABLE_WAIT": 0,
    **dict.fromkeys(("ROBOTS_DRY_RUN", "ROBOTS_META_ENABLED", "HTTPCACHE_ENABLED"), False),
    **dict.fromkeys(("ROBOTS_REPORT", "ROBOTS_AUDIT", "ROBOTS_REDIS_URL", "JOBDIR")),
    **{name: {} for name in _EMPTIED},
    **{name: getattr(default_settings, name) for name in _AS_IN_SCRAPY},
}


class RobotsCommand(ScrapyCommand):
    def syntax(self) -> str:
        return f"{SYNTAX} [options]"

    def short_desc(self) -> str:
        return "Check URLs against robots.txt, find mistakes in one, or sum up drops"

    def long_desc(self) -> str:
        return (
            "check gives the verdict for each URL ('-' reads URLs, or JSON Lines with a url, from "
            "standard input). lint lists what will not work as its author meant. report sums up "
            "files of ROBOTS_REPORT. spiders says for which spiders the rules are enforced. merge "
            "moves waiting requests back to scrapy-redis's own queue. Exit status: 0 allowed or "
            "clean, 1 forbidden, warnings, a damaged report or a spider without the rules, 2 wrong "
            "usage, a missing file or an unreachable site."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--agent", metavar="NAME", help="the robot (default: the project's)")
        parser.add_argument(
            "--purpose", action="append", metavar="USE", help="such as ai-train; may be repeated"
        )
        parser.add_argument("--robots", metavar="FILE", help="check against a local robots.txt")
        parser.add_argument("--feed", metavar="FILE", help="check the URLs in a spider's feed")
        parser.add_argument("--field", metavar="NAME", default="url", help="its field of URLs")
        parser.add_argument("--page", action="store_true", help="also show allowed pages' rules")
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        purposes = opts.purpose and ",".join(opts.purpose)
        options = {"ROBOTS_AGENT": opts.agent, "ROBOTS_PURPOSE": purposes}
        given = {name: value for name, value in options.items() if value is not None}
        overrides = {} if args == ["spiders"] else _OVERRIDES
        self.settings.setdict(overrides | _QUIET | given, priority="cmdline")
        super().process_options(args, opts)

    def run(self, args: list[str], opts: Namespace) -> None:
        from .actions import run

        self.exitcode = run(args, opts, self.crawler_process)
