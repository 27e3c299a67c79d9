"""Putting a request back in the scheduler, as if it had never left."""

from collections.abc import Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.statscollectors import StatsCollector

from . import internals

_QUEUES = ("", "/memory", "/disk", "/redis")  # how the scheduler's stats end; "" is for all


def schedule_once(crawler: Crawler, is_coming_back: Callable[[Request], bool]) -> None:
    """Keep a request that `is_coming_back` from counting twice, in signals and in the stats."""
    if internals.missing(crawler, internals.FOR_SCHEDULING_ONCE):
        return
    engine: Any = crawler.engine
    schedule = engine._schedule_request

    def schedule_or_put_back(request: Request) -> None:
        if is_coming_back(request):
            _put_back(crawler, engine._slot.scheduler, request)
        else:
            schedule(request)

    engine._schedule_request = schedule_or_put_back


def _put_back(crawler: Crawler, scheduler: Any, request: Request) -> None:
    stats = crawler.stats
    assert stats
    before = _enqueued(stats)
    if not scheduler.enqueue_request(request):
        crawler.signals.send_catch_log(
            signals.request_dropped, request=request, spider=crawler.spider
        )
    for queue, count in _enqueued(stats).items():
        if count != before[queue]:
            stats.inc_value(f"scheduler/enqueued{queue}", -1)
            stats.inc_value(f"scheduler/dequeued{queue}", -1)


def _enqueued(stats: StatsCollector) -> dict[str, int | None]:
    counts = stats.get_stats()
    return {queue: counts.get(f"scheduler/enqueued{queue}") for queue in _QUEUES}


def is_scheduled(crawler: Crawler, request: Request) -> bool:
    """Schedule a request, and return whether the scheduler took it. The engine does not tell, and
    a handler of `request_scheduled` may have it ignored."""
    engine: Any = crawler.engine
    scheduler = engine._slot.scheduler
    enqueue = scheduler.enqueue_request
    is_taken = False

    def enqueue_and_note(each: Request) -> bool:
        nonlocal is_taken
        result = bool(enqueue(each))
        is_taken = is_taken or (result and each is request)
        return result

    scheduler.enqueue_request = enqueue_and_note
    try:
        engine.crawl(request)
    finally:
        scheduler.enqueue_request = enqueue
    return is_taken
