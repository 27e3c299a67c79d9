"""What must hold of every crawl. Each statement yields a line for each breach that it finds."""

import re
from collections import Counter
from itertools import pairwise

from tests.support.site import ROBOTS

from .costs import HEARTBEATS, idle_seconds, may_idle
from .draw import SCRAPER_ROOM
from .history import KEPT
from .losses import TRIES, is_excused
from .plan import FORBIDDEN, FORBIDDEN_LATER, RESERVED, host_of, path_of
from .server import TDMREP
from .troubles import Ban

INSTANT = 0.001  # a few turns of the event loop
PROBES = 100  # requests that one run may spend on a site that refuses, beyond one for each URL
LONGEST_PAUSE = 300  # ROBOTS_MAX_CRAWL_DELAY
IN_THE_SLOT = 60  # seconds for which a request that we have let go may wait in Scrapy


# 1. No forbidden URL is asked for, and no closed item is kept.


def nothing_forbidden_is_asked_for(history):
    for answers in history.answers.values():
        files = [answer for answer in answers if answer.gives_rules]
        for answer in answers:
            if answer.is_robots_txt:
                continue
            known = [file for file in files if file.given_at <= answer.asked_at]
            # Rules that have only just come may cross a request on its way out.
            in_force = [file for file in known if file.given_at <= answer.asked_at - INSTANT]
            if not known:
                yield f"{answer.url} was asked for before robots.txt had answered"
            elif path_of(answer.url).startswith((in_force or known)[-1].forbids):
                yield f"{answer.url} is forbidden, and was asked for at {answer.asked_at:.2f} s"
            elif is_allowed_by_stale_rules(history, answer):
                yield f"{answer.url} was asked for at {answer.asked_at:.2f} s, by expired rules"
    for page in history.plan.spider_pages():
        for url in page.links:
            if is_nofollow_link(history, page, url) and history.answers_for[url]:
                yield f"{url} was asked for, although {page.url} says {page.says}"


def is_allowed_by_stale_rules(history, answer):
    site = history.plan.sites[host_of(answer.url)]
    lifetime = history.plan.settings.get("ROBOTS_CACHE_TTL")
    if not (lifetime and site.robots.changes_after and is_healthy(history, site.host)):
        return False
    changed_at = history.answers[site.host][0].asked_at + site.robots.changes_after
    known_by = changed_at + site.robots.latency + lifetime + IN_THE_SLOT
    return path_of(answer.url).startswith(FORBIDDEN_LATER) and answer.asked_at > known_by


def no_closed_item_is_kept(history):
    kept = set(history.items)
    for page in history.plan.spider_pages():
        if page.url in kept and is_closed(history, page):
            yield f"the item of {page.url} was kept"
        if page.file and page.file.url in history.arrived and page.file.is_noindex:
            yield f"{page.file.url} was stored"
        for number, entry in enumerate(page.entries):
            if page.item_id(number) not in kept:
                continue
            if not history.plan.judges_entries:
                if page.is_noindex:
                    yield f"an item of {page.url} was kept"
            elif is_closed(history, entry) and not met_a_wall(history, entry):
                yield f"the item for {entry.url} was kept"


def is_nofollow_link(history, page, url):
    return page.is_nofollow and history.pages[url].method == "GET"


def is_forbidden(history, page):
    return any(
        history.plan.sites[host_of(url)].robots.exists and path_of(url).startswith(FORBIDDEN)
        for url in page.urls
    )


def is_closed(history, page):
    """Whether the page's item must be dropped."""
    is_reserved = (
        "ROBOTS_PURPOSE" in history.plan.settings
        and history.plan.sites[host_of(page.final_url)].has_tdmrep
        and path_of(page.final_url).startswith(RESERVED)
    )
    return page.is_noindex or is_reserved or is_forbidden(history, page)


def met_a_wall(history, page):
    """An item whose page answers 4xx is judged by its list; docs/search-index.md."""
    answers = history.answers_about(page)
    return any(answer.status == 403 and not answer.is_refusal for answer in answers)


# 2. A site gets only what the spider asked for, and the files that the rules need. A request that
# Scrapy would not retry comes once. None sets out inside a Crawl-delay or a Retry-After.


def only_what_was_asked_for_is_sent(history):
    wanted = Counter()
    for page in history.plan.spider_pages():
        wanted.update(page.urls)
        wanted.update(each.url for each in page.attachments)
        if history.plan.judges_entries:
            wanted.update(url for entry in page.entries for url in entry.urls)
    for url, answers in history.answers_for.items():
        if not answers or path_of(url) == ROBOTS:
            continue
        if path_of(url) == TDMREP and "ROBOTS_PURPOSE" in history.plan.settings:
            continue
        if not wanted[url]:
            yield f"nobody asked for {url}"
            continue
        page = history.pages[url]
        if any(answer.method != page.method for answer in answers):
            yield f"{url} was asked for with another method"
        final = [answer for answer in answers[:-1] if is_final(page, answer)]
        if len(final) >= wanted[url]:
            kind = "with dont_retry " if page.dont_retry else ""
            yield f"{url} {kind}came {len(answers)} times, and again after a {final[0].status}"


def is_final(page, answer):
    return page.dont_retry or answer.is_served or answer.status == 403


def crawl_delay_is_kept(history):
    for host, answers in history.answers.items():
        delay = history.plan.sites[host].robots.delay
        for earlier, later in pairwise(answer for answer in answers if not answer.is_robots_txt):
            gap = later.asked_at - earlier.asked_at
            if gap < delay - INSTANT:
                yield f"{later.url} came {gap:.3f} s after the last, at {later.asked_at:.2f} s"


def retry_after_is_kept(history):
    for answers in history.answers.values():
        pages = [answer for answer in answers if not answer.is_robots_txt]
        # A page that asks again may be dead, and a site that only refuses may be left to Scrapy.
        refusals = [
            answer
            for before, answer in pairwise([None, *(a for a in pages if not a.is_for_rules)])
            if answer.retry_after
            and history.is_first_refusal(answer)
            and (before is None or before.is_served)
        ]
        if history.plan.proxy:  # later ones may be meant for one proxy; docs/pace.md
            refusals = [each for each in pages if each.retry_after][:1]
        for refusal in refusals:
            end = refusal.given_at + min(refusal.retry_after, LONGEST_PAUSE)
            for answer in pages:
                if refusal.given_at + INSTANT < answer.asked_at < end - INSTANT:
                    yield (
                        f"{answer.url} set out at {answer.asked_at:.2f} s, inside a Retry-After "
                        f"of {refusal.retry_after} s from {refusal.given_at:.2f} s"
                    )


# 3. The crawl ends, little later than stock's, and a site that only refuses is spared.


def the_crawl_ends(history):
    last = history.runs[-1]
    if last.was_cut_off:
        requests = sum(map(len, history.answers.values()))
        yield f"it still ran after {last.ended - last.began:.0f} s and {requests} requests"
    elif last.stopped_at is None and last.finish_reason != "finished":
        yield f"its last run closed with {last.finish_reason}"


def a_site_that_stays_down_starves_no_other(history):
    kept = [run for run in history.runs if run.finish_reason == KEPT]
    for run in kept:
        healthy = [url for url in run.pages if is_healthy(history, host_of(url))]
        if run.left_waiting <= min(len(healthy), 1000):
            yield f"a run got {len(healthy)} pages, and did not finish for {run.left_waiting} more"
    if history.plan.is_nightly and len(kept) > 1:
        down = [host for host in history.plan.sites if not is_healthy(history, host)]
        if len(down) == 1:
            yield f"the job did not finish on {len(kept)} nights, for {down[0]}"


def it_idles_little_longer_than_stock(history):
    idle = idle_seconds(history)
    if idle > HEARTBEATS and not history.runs[-1].was_cut_off and idle > may_idle(history):
        yield f"it was idle for {idle:.0f} s, where {may_idle(history):.0f} s would do"


def a_site_that_only_refuses_is_spared(history):
    for host, answers in history.answers.items():
        refused = [each for each in answers if each.is_banned_for_good and not each.is_for_rules]
        urls = {answer.url for answer in refused}
        if len(refused) > (TRIES + 1) * len(urls) + PROBES * len(history.runs):
            yield f"{host} refused everything, and got {len(refused)} requests for {len(urls)} URLs"


# 4. Every open page and item arrives, once, over all resumes, but for what losses.py allows.
# What does not arrive has an errback or a record.


def everything_open_arrives(history):
    if not history.is_complete:
        return
    kept = Counter(history.items)
    yield from (f"the item {item} came {times} times" for item, times in kept.items() if times > 1)
    asked = list(history.plan.starts)
    for page in asked:
        if page.url not in history.arrived:
            yield from account_for(history, page, "page", is_open=not is_forbidden(history, page))
            continue
        for url in page.links:
            if not is_nofollow_link(history, page, url):
                asked.append(history.pages[url])
            elif not history.losses_of[url]:
                yield f"the link to {url} was dropped without a record"
        if page.part and page.part.url not in history.arrived:
            is_open = not is_forbidden(history, page.part)
            yield from account_for(history, page.part, "part", is_open=is_open)
        if page.entries:
            yield from account_for_entries(history, page, kept)
        elif not kept[page.url]:
            yield from account_for_item(history, page)
        elif page.file and page.file.url not in history.arrived:
            yield from account_for(
                history, page.file, "file", is_open=not is_closed(history, page.file)
            )


def account_for_item(history, page):
    if not is_closed(history, page):
        yield f"the item of {page.url} was lost, although its page arrived"
    elif not history.losses_of[page.final_url]:
        yield f"the item of {page.url} was dropped without a record"


def account_for_entries(history, page, kept):
    for number, entry in enumerate(page.entries):
        if kept[page.item_id(number)]:
            continue
        is_left_to_list = page.is_noindex and met_a_wall(history, entry)
        if history.plan.judges_entries and not is_left_to_list:
            yield from account_for(history, entry, "item", is_open=not is_closed(history, entry))
        else:
            yield from account_for_item(history, page)


def account_for(history, page, what, *, is_open):
    losses = [loss for url in page.urls for loss in history.losses_of[url]]
    if not losses:
        yield f"the {what} {page.url} vanished without an errback or a record"
    elif is_open and not any(is_excused(history, page, loss.time) for loss in losses):
        statuses = [answer.status for answer in history.answers_about(page)]
        yield (
            f"the {what} {page.url} was lost at {losses[-1].time:.2f} s to {losses[-1].reason}, "
            f"after the answers {statuses}"
        )


# 5. Responses held at once stay near stock's number, plus those that really wait.


def few_responses_are_held(history):
    if not history.plan.pipeline_seconds:
        return
    concurrency = history.plan.settings.get("CONCURRENT_REQUESTS", 16)
    # What stock reaches if it loses no page: a full scraper, and the downloads under way.
    full = SCRAPER_ROOM + concurrency
    for run in history.runs:
        held = run.most_held - run.most_waiting
        if held > 1.25 * full and held > 1.25 * history.stock.runs[0].most_held:
            yield (
                f"{run.most_held} responses were held at once, and at most {run.most_waiting} "
                f"waited for a file; stock held {history.stock.runs[0].most_held}"
            )


# 6. The log calls no healthy site unreachable, claims no limit without proof, and has no
# unforeseen ERROR.

ERROR = re.compile(r"^\S+ \S+ \[(?P<logger>\S+)\] (?:ERROR|CRITICAL): (?P<text>.*)", re.MULTILINE)
LOGS_FAILED_DOWNLOADS = ("scrapy.downloadermiddlewares.retry", "scrapy.pipelines.")


def errors_are_true(history):
    for run in history.runs:
        for error in ERROR.finditer(run.log):
            if "unreachable" in error["text"].lower():
                for host in history.plan.sites:
                    if host in error["text"] and is_healthy(history, host):
                        yield f"{host} is healthy, but the log says: {error['text'][:200]}"
            elif not error["logger"].startswith(LOGS_FAILED_DOWNLOADS):
                yield f"the log says: {error['text'][:200]}"
        if re.search("limits its rate|slowed to", run.log) and not served_a_refused_url(history):
            yield "the log speaks of a rate, although no refused request was served"
        if "never awaited" in run.log:
            yield "a coroutine was never awaited"


def served_a_refused_url(history):
    return any(each.is_refusal for url in history.served for each in history.answers_for[url])


def is_healthy(history, host):
    """Whether its robots.txt always answered, and it never refused everything."""
    return not any(
        isinstance(answer.trouble, Ban) or (answer.is_robots_txt and not answer.gives_rules)
        for answer in history.answers[host]
    )


STATEMENTS = {
    nothing_forbidden_is_asked_for: 1,
    no_closed_item_is_kept: 1,
    only_what_was_asked_for_is_sent: 2,
    crawl_delay_is_kept: 2,
    retry_after_is_kept: 2,
    the_crawl_ends: 3,
    a_site_that_stays_down_starves_no_other: 3,
    it_idles_little_longer_than_stock: 3,
    a_site_that_only_refuses_is_spared: 3,
    everything_open_arrives: 4,
    few_responses_are_held: 5,
    errors_are_true: 6,
}
