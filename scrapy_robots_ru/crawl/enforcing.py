"""The parts that make a crawl obey: verdicts that stop requests, turns, backlogs and backoff."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy.settings import SETTINGS_PRIORITIES

from ..compat import patches, scraper
from ..context import UPKEEP_INTERVAL, Context
from ..downloader.admission import Admission
from ..downloader.gate import ArrivalStep, Gate, Steps
from ..downloader.refusals import Refusals
from ..downloader.replacements import admit_page_first
from ..downloader.second_reading import SecondReading
from ..downloader.sending import Sending
from ..integrations import impersonate, poet
from ..pacing.last_turns import restore_turns, save_turns
from ..pacing.pace import Paces
from ..pacing.refusal import is_refusal
from ..reporting.stock_parser import send_robots_parsed
from .downloading import Downloading
from .scheduling import Scheduling

if TYPE_CHECKING:
    from ..integrations.playwright.pages import BrowserPages


class Enforcing:
    """Builds those parts, with the options that the crawl's settings ask for."""

    def __init__(self, context: Context, downloading: Downloading) -> None:
        config = context.config
        tickets = downloading.tickets
        plugins = downloading.plugins
        _replace_stock_middleware(context)

        admission = Admission(downloading.origins, downloading.loader, downloading.judge, tickets)
        self.gate = _gate(context, downloading, admission)
        refusals = Refusals(context, downloading.loader, impersonate.is_proxied)
        self.sending = Sending(context, refusals, tickets, plugins.adapters, poet.is_placeholder)
        context.every(UPKEEP_INTERVAL, tickets.free_the_stuck)
        context.on_close(tickets.close)
        context.on_open(partial(scraper.follow_scraping, context.crawler))
        context.patch(scraper.around_each_file, tickets.extra.scraper_room.needing_file)

        job_folder = context.crawler.settings["JOBDIR"]
        if job_folder:
            path = Path(job_folder, "robots-turns.json")
            downloading.paces.is_resumed = path.exists()
            context.on_open(partial(_resume_turns, context, downloading.paces, path))
        scheduling = Scheduling(context, downloading)
        if config.backoff:
            context.patch(
                patches.ignore_in_cache, partial(is_refusal, statuses=config.backoff_statuses)
            )
        if downloading.items:
            downloading.items.enforce(scheduling.is_durable)
        self.browser: BrowserPages | None = None
        if plugins.browser_proxies:
            from ..integrations.playwright.guard import GuardedBrowser

            self.browser = GuardedBrowser(
                context, tickets, plugins.browser_proxies, admission, self.sending
            )


def _replace_stock_middleware(context: Context) -> None:
    """Disable Scrapy's middleware and send its signal, and warn if ROBOTSTXT_OBEY is turned off."""
    settings = context.crawler.settings
    context.on_open(partial(patches.remove_stock_middleware, context.crawler))
    is_for_this_run = (settings.getpriority("ROBOTSTXT_OBEY") or 0) >= SETTINGS_PRIORITIES["spider"]
    if is_for_this_run and not settings.getbool("ROBOTSTXT_OBEY"):
        context.log.warning(
            "The spider or the command line sets ROBOTSTXT_OBEY = False, but robots rules are "
            "still obeyed. To turn them off, set ROBOTS_ENABLED = False too, or "
            "ROBOTS_ONLY_IF_OBEY = True for the whole project."
        )
    send_robots_parsed(context)


def _gate(context: Context, downloading: Downloading, admission: Admission) -> Gate:
    tickets = downloading.tickets
    steps: Steps = partial(admit_page_first, admission, downloading.origins, tickets)
    if downloading.items or downloading.plugins.browser_proxies:  # only those go to strangers
        second_reading = SecondReading(context.events, downloading.origins, tickets)
        steps = partial(second_reading.admit, steps)
    on_arrival: list[ArrivalStep] = []
    if downloading.reservations:
        steps = partial(downloading.reservations.admit_after_the_file, steps, tickets)
        on_arrival.append(downloading.reservations.note)
    if downloading.items:
        steps = partial(downloading.items.admit, steps)
    return Gate(tickets, steps, lambda _, part: admission.check(part), on_arrival)


def _resume_turns(context: Context, paces: Paces, path: Path) -> None:
    """Keep the pauses that the last run of this job left, and save this run's at its close."""
    for name, seconds in restore_turns(path, paces.name_of).items():
        paces.of(name).backoff.pause(seconds)
    context.on_close(lambda: save_turns(path, paces.pauses()))
