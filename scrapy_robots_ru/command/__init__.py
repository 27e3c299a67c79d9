"""`scrapy robots`: its arguments. Every `scrapy` command imports this, so it imports little."""

from argparse import ArgumentParser, Namespace

from scrapy.commands import ScrapyCommand
from scrapy.settings import Settings, default_settings

SYNTAX = "check URL... | lint FILE|URL | report FILE... | spiders | merge SPIDER"


class RobotsCommand(ScrapyCommand):
    def syntax(self) -> str:
        return f"{SYNTAX} [options]"

    def short_desc(self) -> str:
        return "Check URLs against robots.txt, find mistakes in one, or sum up drops"

    def long_desc(self) -> str:
        return (
            "check gives the verdict for each URL ('-' reads URLs, or JSON Lines with a url, from "
            "standard input). lint lists what will not work as its author meant. report sums up "
            "files of ROBOTS_REPORT and ROBOTS_SUMMARY. spiders says for which spiders the rules "
            "are enforced. merge moves waiting requests back to scrapy-redis's own queue. Exit "
            "status: 0 allowed or clean, 1 forbidden, warnings, a damaged report or a spider "
            "without the rules, 2 wrong usage, a missing file, an unreachable site or a stop."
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
        parser.add_argument(
            "--problems", action="store_true", help="list only the spiders that need a look"
        )
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        _silence_the_log(self.settings)
        if args != ["spiders"]:  # that reads the settings as they are
            _keep_only_the_way_to_sites(self.settings)
        if opts.agent is not None:
            self.settings.set("ROBOTS_AGENT", opts.agent, priority="cmdline")
        if opts.purpose:
            self.settings.set("ROBOTS_PURPOSE", ",".join(opts.purpose), priority="cmdline")
        super().process_options(args, opts)

    def run(self, args: list[str], opts: Namespace) -> None:
        from .actions import run

        assert self.crawler_process is not None
        self.exitcode = run(args, opts, self.crawler_process)


def _silence_the_log(settings: Settings) -> None:
    quiet = {"LOG_ENABLED": False, "LOG_FILE": None, "LOG_STDOUT": False}
    settings.setdict(quiet, priority="cmdline")


def _keep_only_the_way_to_sites(settings: Settings) -> None:
    """Keep the project's headers, proxies and handlers, but not what it stores or shares."""
    settings.setdict(
        {
            # The rules hold, and the answer comes now and from the site.
            "ROBOTS_ENABLED": True,
            "ROBOTS_ONLY_IF_OBEY": False,
            "ROBOTS_DRY_RUN": False,
            "ROBOTS_UNREACHABLE_WAIT": 0,
            "HTTPCACHE_ENABLED": False,
            # There is no spider, and there are no items.
            "ROBOTS_META_ENABLED": False,
            "SPIDER_MIDDLEWARES": {},
            "ITEM_PIPELINES": {},
            "FEEDS": {},
            # Nothing is stored, shared or sent elsewhere.
            "ROBOTS_REPORT": None,
            "ROBOTS_SUMMARY": None,
            "ROBOTS_AUDIT": None,
            "ROBOTS_REDIS_URL": None,
            "JOBDIR": None,
            "EXTENSIONS": {},
            "EXTENSIONS_BASE": {},
            "SCHEDULER": default_settings.SCHEDULER,
            "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
            "STATS_CLASS": default_settings.STATS_CLASS,
        },
        priority="cmdline",
    )
