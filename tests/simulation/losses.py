"""When an open page may fail to arrive.

The yardstick is stock Scrapy's run of the same plan: a page may be lost where stock does no better,
unless its site has one plain limit and nothing else. The other excuses are what obeying costs.
"""

from .plan import FORBIDDEN_LATER, host_of, path_of

TRIES = 3  # RETRY_TIMES, and the first
OUTAGE_WAIT = 120  # seconds; docs/outages.md
LONGEST_KEPT = 12 * 3600  # by a JOBDIR


def is_excused(history, page, lost_at):
    failures = [answer for answer in history.answers_about(page) if not answer.is_served]
    if failures and is_not_retried(history, page, failures[-1]):
        return True
    if len(failures) >= TRIES and stock_does_no_better(history, page, failures[-1]):
        site = history.plan.sites[host_of(failures[-1].url)]
        if not site.has_one_plain_limit:
            return True
    return bypassed_the_scheduler_at_a_stop(history, page, lost_at) or any(
        was_forbidden_meanwhile(history, url, lost_at) or had_no_rules(history, page, url, lost_at)
        for url in page.urls
    )


def is_not_retried(history, page, last):
    """Scrapy would not send it again, or its cache would answer with the same failure."""
    is_cached = history.plan.has_cache and last.status == 502
    return page.dont_retry or last.status == 403 or is_cached


def stock_does_no_better(history, page, last):
    """Stock loses the page too, or gets no more at that site: which ones are lost is chance."""
    if page.final_url not in history.stock.served:
        return True
    ours = {answer.url for answer in history.answers[host_of(last.url)]}
    return len(ours & history.served) >= len(ours & history.stock.served)


def bypassed_the_scheduler_at_a_stop(history, page, lost_at):
    """Such a request is not kept for resume; docs/resuming.md."""
    stopped_at = history.run_at(lost_at).stopped_at
    return page.bypasses_the_scheduler and stopped_at is not None and lost_at >= stopped_at


def was_forbidden_meanwhile(history, url, lost_at):
    return path_of(url).startswith(FORBIDDEN_LATER) and any(
        FORBIDDEN_LATER in answer.forbids for answer in robots_answers(history, url, lost_at)
    )


def had_no_rules(history, page, url, lost_at):
    """Its site's robots.txt had failed for as long as the request is to wait."""
    failed = []
    for answer in robots_answers(history, url, lost_at):
        if not answer.gives_rules:
            failed.append(answer)
        elif answer.given_at <= lost_at:
            failed = []
    if not failed:
        return False
    is_dead_host = history.plan.sites[host_of(url)].robots.fault == "dns"
    if is_dead_host or lost_at >= history.gave_up_at:
        return True
    is_stored = history.plan.has_jobdir and not page.bypasses_the_scheduler
    is_kept = is_stored and were_worth_keeping(history, history.run_at(lost_at))
    return lost_at - failed[0].asked_at >= (LONGEST_KEPT if is_kept else OUTAGE_WAIT)


def were_worth_keeping(history, run):
    """Whether the run gave up more requests than it got pages."""
    lost = {loss.url for loss in run.losses if loss.reason.startswith("unreachable")}
    stored = [url for url in lost if not history.pages[url].bypasses_the_scheduler]
    return len(stored) > history.pages_in(run)


def robots_answers(history, url, until):
    answers = history.answers[host_of(url)]
    return [answer for answer in answers if answer.is_robots_txt and answer.asked_at <= until]
