"""How long a crawl stood idle, and how long it may, beside stock Scrapy's run of the same plan."""

import math
from itertools import groupby

from .losses import OUTAGE_WAIT

HEARTBEATS = 10  # seconds in a run: two of the engine's
WRONG_GUESS = 120  # seconds for a site that refuses
FOR_A_REFUSED_URL = 10
FOR_A_PAGE_GAINED = 60  # one that stock does not get
LONGEST_ROBOTS_PAUSE = 600  # between two attempts at robots.txt; docs/reference.md


def idle_seconds(history):
    """The time in which nothing was downloaded or processed, and nobody had asked for a wait."""
    return sum(idle_in(run, busy_times(history, run)) for run in history.runs)


def idle_in(run, busy):
    idle = 0
    reached = run.began
    for start, end in sorted([*busy, (run.ended, run.ended)]):
        if start <= run.ended:
            idle += max(start - reached, 0)
            reached = max(reached, end)
    return idle


def busy_times(history, run):
    plan = history.plan
    own_delay = 1.5 * plan.settings.get("DOWNLOAD_DELAY", 0)  # with its jitter
    for start in run.pipeline_starts:
        yield start, start + plan.pipeline_seconds
    for host, answers in history.answers.items():
        for answer in answers:
            # A page may ask for a wait once. To believe it again is a guess of ours.
            is_believed = answer.is_for_rules or history.is_first_refusal(answer)
            told = max(plan.sites[host].robots.delay, answer.retry_after if is_believed else 0)
            # Scrapy before 2.16 rests 0.1 s at two points of each request's way.
            yield answer.asked_at, answer.given_at + told + own_delay + 0.2


def may_idle(history):
    for_each_run = HEARTBEATS
    for_the_crawl = idle_seconds(history.stock)
    for host, site in history.plan.sites.items():
        for_each_run += outage_may_cost(site.robots)
        answers = [answer for answer in history.answers[host] if not answer.is_for_rules]
        if any(answer.is_refusal for answer in answers):
            gained = {answer.url for answer in answers} & history.served - history.stock.served
            for_the_crawl += FOR_A_PAGE_GAINED * len(gained)
            for_each_run += WRONG_GUESS + FOR_A_REFUSED_URL * refused_urls(history, answers)
    return for_the_crawl + for_each_run * len(history.runs)


def outage_may_cost(robots):
    if not robots.fault:
        return 0
    outage = robots.down_for if robots.down_for < math.inf else OUTAGE_WAIT
    return outage + min(outage, LONGEST_ROBOTS_PAUSE)


def refused_urls(history, answers):
    """Those of a site's longest row of refusals, and those that it never served."""
    rows = [
        {answer.url for answer in row}
        for is_refusal, row in groupby(answers, lambda answer: answer.is_refusal)
        if is_refusal
    ]
    return len(max(rows, key=len) | (set().union(*rows) - history.served))
