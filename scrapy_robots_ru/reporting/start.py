"""What the log says when a crawl starts."""

import logging
import re
from contextlib import suppress

import scrapy
from scrapy.crawler import Crawler
from scrapy.http import Headers

from ..base.config import USUAL_BACKOFF_STATUSES
from ..compat import internals
from ..context import Context
from ..rules.agent import BROWSER, product_name
from ..rules.text import excerpt


def announce(context: Context) -> None:
    """Log whose rules the crawl obeys, and warn of settings that look mistaken."""
    config = context.config
    log = context.log
    agents = ", then ".join(config.agents)
    log.info("Obeying robots rules as %s (from %s)", agents, config.agent_setting)
    if internals.is_newer_than_tested():
        log.warning(
            "Scrapy %s is newer than %d.%d, the newest that scrapy_robots_ru is tested with. Look "
            "for an update: a change in Scrapy could affect the pace or a browser's guard.",
            scrapy.__version__,
            *internals.NEWEST_TESTED,
        )
    for name, meant in config.misspelled.items():
        log.warning("%s is not a setting, and is ignored. Did you mean %s?", excerpt(name), meant)
    _compare_user_agent(context)
    _compare_retried_statuses(context)
    if config.purposes:
        log.info("Obeying refusals of these uses: %s", ", ".join(config.purposes))
    if config.also_obey:
        log.info("Also obeying the bans of %s", ", ".join(config.also_obey))
    if config.sites.entries:
        log.info("ROBOTS_SITES: %s", "; ".join(map(str, config.sites.entries.values())))


def _compare_retried_statuses(context: Context) -> None:
    """Say so if a request is not sent again after a status that slows its site down."""
    config = context.config
    unretried = config.backoff_statuses - config.retry_statuses
    if not unretried or not config.backoff or config.dry_run:
        return
    # A project that has taken 429 out of RETRY_HTTP_CODES has its own way with it.
    is_added = not unretried.issubset(USUAL_BACKOFF_STATUSES)
    context.log.log(
        logging.WARNING if is_added else logging.INFO,
        "ROBOTS_BACKOFF_HTTP_CODES has %s, but RETRY_HTTP_CODES does not. Such an answer slows the "
        "site down, and its request is not sent again.",
        ", ".join(map(str, sorted(unretried))),
    )


def _compare_user_agent(context: Context) -> None:
    """Say so if sites see none of the names whose rules we obey."""
    agents = context.config.agents
    header = _user_agent(context.crawler)
    if any(re.search(rf"(?i)(?<![a-z]){re.escape(name)}", header) for name in agents):
        return
    context.log.log(
        logging.WARNING if _names_a_robot(header) else logging.INFO,
        'The User-Agent header, "%s", does not say %s, and sites write their rules for the '
        'name that they see. Put it in USER_AGENT, as in "%s/1.0 (+https://example.ru/bot)".',
        excerpt(header, 200),
        agents[0],
        agents[0],
    )


def _user_agent(crawler: Crawler) -> str:
    """The header that a request gets unless it has its own."""
    default = Headers(crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")).get("User-Agent")
    header = default or getattr(crawler.spider, "user_agent", crawler.settings["USER_AGENT"])
    return header.decode(errors="replace") if isinstance(header, bytes) else str(header or "")


def _names_a_robot(header: str) -> bool:
    with suppress(ValueError):
        return product_name(header).lower() != BROWSER.lower()
    return False
