"""What each form of `scrapy robots` does, and its exit status."""

import os
import sqlite3
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

from scrapy.crawler import CrawlerProcessBase
from scrapy.settings import BaseSettings

from ..base.config import Config
from ..exceptions import SettingError
from ..fetching.body import READ_LIMIT
from ..integrations.scrapy_redis import merge_backlog
from ..origins.outcome import Failed
from ..rules.agent import agent_names
from ..rules.lint import WARNING, lint
from . import SYNTAX, output
from .check import Check
from .check_output import CheckOutput
from .lines import Batch, batches
from .report import Totals
from .runner import Runner
from .session import CommandError, Stopped, fetch_robots_txt, in_crawl, request_for
from .site_table import site_table
from .spiders import spider_rows, totals_line


def run(args: list[str], opts: Namespace, process: CrawlerProcessBase) -> int:
    """Run the command, and return its exit status. A known error is one line, and status 2."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(args, opts, process)
        sys.stdout.flush()
        return status
    except (CommandError, SettingError) as error:
        output.complain(str(error))
    except KeyboardInterrupt:
        output.complain("stopped")
    except BrokenPipeError:  # the reader has gone, as with `| head`; exit must not flush again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 2


def _run(args: list[str], opts: Namespace, process: CrawlerProcessBase) -> int:
    unknown = [arg for arg in args if arg.startswith("-") and arg != "-"]
    if unknown:
        raise CommandError(f"unknown option {unknown[0]}; see scrapy robots --help")
    try:
        if opts.agent is not None:
            agent_names(opts.agent)
    except ValueError as error:
        raise CommandError(f"--agent: {error}") from None
    match args:
        case ["check" | "lint" | "report" | "merge", *_] if opts.problems:
            raise CommandError(f"--problems belongs to spiders, not to {args[0]}")
        case ["check", *urls] if urls or opts.feed is not None:
            return _check(urls, opts, process)
        case ["lint" | "report", _, *_] if opts.robots or opts.page or opts.purpose or opts.feed:
            raise CommandError(
                f"--robots, --page, --purpose and --feed belong to check, not to {args[0]}"
            )
        case ["report", _, *_]:
            return _report(args[1:], opts)
        case ["lint", target]:
            return _lint(target, opts, process)
        case ["merge", spider]:
            return _merge(spider, process.settings)
        case ["spiders"]:
            return _spiders(opts, process)
    raise CommandError(f"expected {SYNTAX}; see scrapy robots --help")


def _check(arguments: list[str], opts: Namespace, process: CrawlerProcessBase) -> int:
    config = Config(process.settings)
    draft = None if opts.robots is None else _read(opts.robots)
    check = Check(config, draft, with_pages=opts.page, arguments=arguments)
    urls = batches(arguments, opts.feed, opts.field)
    with closing(CheckOutput(config, as_json=opts.json, with_pages=opts.page)) as printer:
        if check.needs_network:
            _check_online(check, urls, printer, process)
        else:
            for batch in urls:
                printer.expect(batch)
                printer.count_done(len(batch))
                printer.show([check.offline_row(line) for line in batch])
    return printer.status


def _check_online(
    check: Check, urls: Iterable[Batch], printer: CheckOutput, process: CrawlerProcessBase
) -> None:
    with closing(Runner(check, urls, printer)) as runner:
        try:
            in_crawl(process, runner.run)
        except Stopped:
            left = runner.show_the_rest()
            raise Stopped(f"stopped with {left}") from None
        except sqlite3.OperationalError as error:
            raise CommandError(f"cannot write a temporary file (see TMPDIR): {error}") from None


def _lint(target: str, opts: Namespace, process: CrawlerProcessBase) -> int:
    config = Config(process.settings)
    if "://" in target:
        outcome = in_crawl(process, partial(fetch_robots_txt, request_for(target)))
        if isinstance(outcome, Failed):
            raise CommandError(f"robots.txt of {target} is unreachable: {outcome.reason}")
        if outcome.error_page:
            output.complain(
                f"{target} sends its rules with HTTP {outcome.status}, so all is allowed; "
                "send them with 200"
            )
        elif outcome.status >= 300:
            output.complain(
                f"{target} has no robots.txt (HTTP {outcome.status}), so all is allowed"
            )
        body = outcome.body
    else:
        body = sys.stdin.buffer.read(READ_LIMIT) if target == "-" else _read(target)
    findings = lint(body, config.agents if opts.agent else ())
    output.print_rows(findings, output.lint_table, as_json=opts.json)
    return int(any(finding.severity == WARNING for finding in findings))


def _report(names: list[str], opts: Namespace) -> int:
    totals = Totals(output.Complaints())
    for name in names:
        totals.read(name)
    sites = totals.sites.rows()
    drops = totals.rows()
    if sites:
        output.print_rows(sites, site_table, as_json=opts.json)
    if sites and drops and not opts.json:
        print()
    if drops or not sites:
        output.print_rows(drops, output.report_table, as_json=opts.json)
    return totals.status


def _spiders(opts: Namespace, process: CrawlerProcessBase) -> int:
    rows = spider_rows(process)
    shown = [row for row in rows if row.needs_a_look] if opts.problems else rows
    if shown:
        output.print_rows(shown, output.spider_table, as_json=opts.json)
    sys.stdout.flush()
    print(totals_line(rows), file=sys.stderr)
    return int(any(row.has_lost_the_rules for row in rows))


def _merge(spider: str, settings: BaseSettings) -> int:
    key = (settings.get("SCHEDULER_QUEUE_KEY") or "%(spider)s:requests") % {"spider": spider}
    try:
        server = import_module("scrapy_redis.connection").from_settings(settings)
        print(f"Moved {merge_backlog(server, key)} requests back to {key}.")
    except Exception as error:  # redis-py's message may hold a piece of the URL
        name = type(error).__name__
        raise CommandError(f"merge needs scrapy-redis and the project's Redis ({name})") from None
    return 0


def _read(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(READ_LIMIT)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
