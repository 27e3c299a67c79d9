"""The only excuses for an open page that does not arrive.

Each is the luck that stock Scrapy has too, or a limit that the manual states. A rate limit or a
passing ban is none, although stock loses pages to them.
"""

from itertools import takewhile

from .plan import FORBIDDEN_LATER, host_of, path_of, section_of
from .troubles import PATIENCE, PATIENCE_WITH_RETRY_AFTER, SHORT_PATIENCE, ClosedUrls, Limit

TRIES = 3  # RETRY_TIMES, and the first
REFUNDS = 18  # docs/pace.md
OUTAGE_WAIT = 120  # seconds; docs/outages.md
MOST_REFUSALS_IN_A_ROW = 1000  # then a site is given up; docs/pace.md
TELLING_URLS = 4  # so many different ones must be refused to speak for their whole site


def is_excused(history, page, lost_at):
    failures = [answer for answer in history.answers_about(page) if not answer.is_served]
    if failures and (
        is_not_retried(history, page, failures[-1])
        or had_its_tries(failures)
        or had_no_retry_left(history, failures)
        or is_always_refused(history, page)
        or outlasted_patience(history, failures[-1])
        or (is_stated_limit(history, failures) and stock_does_no_better(history, page))
    ):
        return True
    return is_file_at_a_stop(history, page, lost_at) or any(
        was_forbidden_meanwhile(history, url, lost_at)
        or had_no_rules(history, page, url, lost_at)
        or was_given_up(history, url, lost_at)
        for url in page.urls
    )


def is_not_retried(history, page, last):
    """Scrapy would not send it again, or its cache would answer with the same failure."""
    is_cached = history.plan.has_cache and last.status == 502
    return page.dont_retry or last.status == 403 or is_cached


def had_its_tries(failures):
    """It failed as often as Scrapy tries, for causes that no waiting cures."""
    return sum(not answer.trouble.is_cured_by_waiting for answer in failures) >= TRIES


def is_always_refused(history, page):
    """It is a closed URL, although a limit or a ban may have answered for it first."""
    troubles = history.plan.sites[host_of(page.url)].troubles
    return any(isinstance(each, ClosedUrls) and page.url in each.urls for each in troubles)


def outlasted_patience(history, last):
    """Its site had refused everything for as long as such a site is waited for."""
    began = history.run_at(last.asked_at).began
    answers = page_answers(history, last.url, last.asked_at)
    earlier, in_a_row = split_at_last_page([each for each in answers if each.asked_at >= began])
    sections = {section_of(answer.url) for answer in earlier if answer.is_served}
    refused = {answer.url for answer in in_a_row}
    first_attempts = refused - {answer.url for answer in earlier}
    telling = [url for url in first_attempts if section_of(url) in sections]
    if len(telling) < min(TELLING_URLS, len(refused)):
        patience = SHORT_PATIENCE
    elif last.retry_after:
        patience = PATIENCE_WITH_RETRY_AFTER
    else:
        patience = PATIENCE
    since = earlier[-1].asked_at if earlier else began
    return last.is_refusal and last.given_at - since >= patience


def split_at_last_page(answers):
    """The answers up to the last one that was served, and the failures since."""
    served = [place for place, answer in enumerate(answers) if answer.is_served]
    end = served[-1] + 1 if served else 0
    return answers[:end], answers[end:]


def is_stated_limit(history, failures):
    """One of the ways in which a rate limit can cost pages; docs/pace.md."""
    return (
        hid_behind_closed_urls(history, failures[-1])
        or len(failures) >= TRIES + REFUNDS
        or was_retried_in_vain(history, failures)
    )


def was_retried_in_vain(history, failures):
    """A page was served after its first refusal, or with it. So its later refusals were only those
    of a retry, and its site has served nothing for as long as that is waited for."""
    last = failures[-1]
    served = [each for each in page_answers(history, last.url, last.asked_at) if each.is_served]
    if not served or served[-1].asked_at < failures[0].asked_at - 0.001:
        return False
    return last.given_at - served[-1].asked_at >= SHORT_PATIENCE


def had_no_retry_left(history, failures):
    """Faults took its retries, or bare 503s that came for too few URLs to pause the site.

    It was then tried as in stock Scrapy, where the same is a matter of chance; docs/pace.md.
    """
    counted = [
        answer
        for answer in failures[:-1]
        if not answer.trouble.is_cured_by_waiting or is_lone_503(history, answer)
    ]
    return len(counted) >= TRIES - 1


def is_lone_503(history, answer):
    earlier, in_a_row = split_at_last_page(page_answers(history, answer.url, answer.asked_at))
    known = {each.url for each in in_a_row if each.given_at <= answer.asked_at}
    first_attempts = known - {each.url for each in earlier}
    return answer.status == 503 and not answer.retry_after and len(first_attempts) <= TELLING_URLS


def hid_behind_closed_urls(history, last):
    earlier = page_answers(history, last.url, last.asked_at)
    return isinstance(last.trouble, Limit) and any(
        isinstance(answer.trouble, ClosedUrls) for answer in earlier
    )


def stock_does_no_better(history, page):
    """Stock loses the page too, or as many of its site's: which ones a limit takes is chance."""
    host = host_of(page.final_url)
    if page.url not in history.stock.arrived or has_item_pages(history, host):
        return True
    ours = [url for url in history.arrived if host_of(url) == host]
    asked = {answer.url for answer in history.answers[host]}  # stock gets forbidden ones too
    return len(ours) >= len(asked & history.stock.arrived)


def has_item_pages(history, host):
    """Stock asks for no item's page, and so has more of the site's limit left for the others."""
    entries = [entry for page in history.plan.spider_pages() for entry in page.entries]
    return any(
        host_of(each.url) == host for entry in entries for each in history.answers_about(entry)
    )


def is_file_at_a_stop(history, page, lost_at):
    """A media pipeline's request is not kept for resume; docs/resuming.md."""
    stopped_at = history.run_at(lost_at).stopped_at
    return page.is_file and stopped_at is not None and lost_at >= stopped_at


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
    is_stored = history.plan.has_jobdir and not page.is_file
    return not is_stored and lost_at - failed[0].asked_at >= OUTAGE_WAIT


def was_given_up(history, url, lost_at):
    """Its site is banned for good, and the user or the count of refusals has ended the wait."""
    answers = page_answers(history, url, lost_at)
    if lost_at >= history.gave_up_at:
        return bool(answers) and answers[-1].is_banned_for_good
    in_a_row = list(takewhile(lambda answer: answer.is_refusal, reversed(answers)))
    is_told = bool(in_a_row and in_a_row[0].retry_after)
    if is_told and in_a_row[0].given_at - in_a_row[-1].asked_at >= PATIENCE_WITH_RETRY_AFTER:
        return True
    return len({answer.url for answer in in_a_row}) >= MOST_REFUSALS_IN_A_ROW


def robots_answers(history, url, until):
    answers = history.answers[host_of(url)]
    return [answer for answer in answers if answer.is_robots_txt and answer.asked_at <= until]


def page_answers(history, url, until):
    answers = history.answers[host_of(url)]
    return [answer for answer in answers if not answer.is_for_rules and answer.asked_at <= until]
