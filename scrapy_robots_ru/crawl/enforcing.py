"""The parts that make a crawl obey: verdicts that stop requests, turns, backlogs and backoff."""

from functools import partial
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.signals import request_scheduled

from ..compat import internals, patches
from ..context import UPKEEP_INTERVAL, Context
from ..downloader.admission import Admission
from ..downloader.clean_param import allow_uncleaned_url
from ..downloader.gate import Gate, Steps
from ..downloader.item_pages import ItemPages
from ..downloader.refusals import Refusals
from ..downloader.replacements import admit_page_first
from ..downloader.sending import Sending
from ..fetching.errors import as_in_scrapy
from ..fetching.fetch import is_refusal
from ..integrations import impersonate, poet
from ..pacing.last_turns import restore_turns, save_turns
from ..pacing.pace import Paces
from ..reporting.stock_parser import send_robots_parsed
from .downloading import Downloading
from .scheduling import Scheduling


def enforce(context: Context, downloading: Downloading) -> Gate:
    crawler, config = context.crawler, context.config
    origins, loader, tickets = downloading.origins, downloading.loader, downloading.tickets
    plugins, settings = downloading.plugins, crawler.settings
    context.on_open(partial(patches.remove_stock_middleware, crawler))
    is_for_this_run = (settings.getpriority("ROBOTSTXT_OBEY") or 0) >= SETTINGS_PRIORITIES["spider"]
    if is_for_this_run and not settings.getbool("ROBOTSTXT_OBEY"):
        context.log.warning(
            "The spider or the command line sets ROBOTSTXT_OBEY = False, but robots rules are "
            "still obeyed. To turn them off, set ROBOTS_ENABLED = False too."
        )
    send_robots_parsed(context)

    admission = Admission(context, origins, loader, downloading.judge, tickets)
    steps: Steps = partial(admit_page_first, admission, origins, tickets)
    if downloading.reservations:
        steps = partial(downloading.reservations.admit_after_the_file, steps, tickets)

    refusals = Refusals(context, loader, downloading.files, impersonate.is_proxied)
    sending = Sending(context, refusals, tickets, plugins.adapters, poet.is_placeholder)
    context.patch(patches.wrap_transfers, sending.transfer)
    context.patch(patches.process_responses_first, sending.process_response)
    context.patch(patches.on_leaving, as_in_scrapy)
    context.every(UPKEEP_INTERVAL, tickets.free_the_stuck)
    context.on_close(tickets.close)
    gate = Gate(context, tickets, steps, lambda _, part: admission.check(part))
    downloading.follow_responses(gate)

    if folder := settings["JOBDIR"]:
        context.on_open(partial(_resume_turns, context, downloading.paces, folder))
    Scheduling(context, downloading)
    if config.backoff:
        context.patch(patches.ignore_in_cache, is_refusal)
    if config.clean_param:
        allow = partial(allow_uncleaned_url, config, origins)
        crawler.signals.connect(lambda request: allow(request), request_scheduled, weak=False)
    if config.item_url_field:
        context.require(internals.FOR_ITEM_URLS)
        items = ItemPages(context, downloading.pages, tickets.extra)
        context.patch(patches.check_items, items.keeps)
    if plugins.browser_proxies:
        from ..integrations.playwright.guard import GuardedBrowser

        browser = GuardedBrowser(context, tickets, plugins.browser_proxies, admission, sending)
        context.patch(patches.wrap_transfers, browser.transfer)
    return gate


def _resume_turns(context: Context, paces: Paces, folder: str) -> None:
    path = Path(folder, "robots-turns.json")
    for name, seconds in restore_turns(path, paces.name_of).items():
        paces.of(name).backoff.pause(seconds)
    context.on_close(lambda: save_turns(path, paces.pauses()))
