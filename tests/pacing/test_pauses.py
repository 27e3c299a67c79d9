"""A site that asks us to slow down."""

from email.utils import formatdate
from itertools import pairwise

import pytest

from scrapy_robots_ru.base.events import Paused
from scrapy_robots_ru.crawl import RobotsCrawl
from tests.support.crawl import Follow
from tests.support.limits import busy
from tests.support.site import chain, page, rules
from tests.support.virtual import EPOCH, During

pytestmark = pytest.mark.virtual


def times(site):
    return sorted({round(hit.time) for hit in site.page_hits})


def test_three_seconds_of_429_cost_no_page(crawl, serve, time_alone, reactor):
    alone = time_alone(20, latency=0.01)
    site, healthy = serve(default=During(0, 3, busy())), serve(routes=chain(20))
    result = crawl(*site.urls(60), healthy.url("/0"), **reactor)
    assert len(result.items) == 80
    assert 3 <= result.stats["robotstxt/paused"] <= 4
    assert result.stats["retry/count"] - 3 == result.stats["robotstxt/refunded_retries"] <= 16 + 3
    assert healthy.hits[-1].time < alone * 1.01 + 0.02


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("after", [40, formatdate(EPOCH + 40, usegmt=True)])
def test_retry_after(crawl, serve, status, after):
    site = serve(default=During(0, 1, busy(status, after)))
    result = crawl(*site.urls(30), LOGSTATS_INTERVAL=10)
    assert (times(site)[:2], len(result.items)) == ([0, 40], 30)
    assert result.logged("INFO", "(30, paused for 0:00:30)")


@pytest.mark.parametrize("after", [None, 0, "soon", "nan", "-5", formatdate(EPOCH - 9)])
def test_without_a_usable_header_the_pause_grows(crawl, serve, after):
    site = serve(default=During(0, 20, busy(after=after)))
    crawl(*site.urls(30))
    probes = [hit.time for hit in site.page_hits if 0.5 < hit.time < 20]
    steps = [b - a for a, b in pairwise(b - a for a, b in pairwise(probes))]
    assert len(steps) > 5
    assert steps == pytest.approx([0.1] * len(steps), abs=0.01)


@pytest.mark.parametrize(
    "settings", [{"ROBOTS_BACKOFF": False}, {"ROBOTS_DRY_RUN": True}, {"ROBOTS_MAX_CRAWL_DELAY": 0}]
)
def test_switched_off(crawl, serve, settings):
    site = serve(default=busy(after=40))
    assert len(crawl(*site.urls(9), **settings).errors) == 9
    assert times(site) == [0]


@pytest.mark.parametrize(
    ("reply", "meta"),
    [
        (busy(500), {}),
        (busy(503), {"proxy": "http://proxy.test:3128"}),
        (busy(after=40), {"dont_obey_robotstxt": True}),
    ],
)
def test_what_is_no_refusal_and_who_is_exempt(crawl, serve, reply, meta):
    site = serve(default=reply)
    crawl(*({"url": url, "meta": meta} for url in site.urls(9)))
    assert (times(site), len(site.pages)) == ([0], 27)


def test_switched_off_for_one_site(crawl, serve):
    off, on = serve(default=busy(after=40)), serve(default=[busy(after=40), page()])
    result = crawl(*off.urls(9), on.url(), ROBOTS_SITES={off.host: {"backoff": False}})
    assert (times(off), len(off.pages), times(on)) == ([0], 27, [0, 40])
    assert result.logged("INFO", f"{off.host} (no backoff)")


def test_the_cap(crawl, serve):
    site = serve(default=[busy(after=86_400), busy(after=9000), page()])
    result = crawl(site.url(), ROBOTS_MAX_CRAWL_DELAY=40)
    assert times(site) == [0, 40, 80]
    assert len(result.logged("WARNING", "asks for a Retry-After")) == 1


def test_requests_in_the_slot_wait_too_and_keep_its_delay(crawl, serve, reactor):
    site = serve(default=[busy(after=40), page()])
    crawl(*site.urls(12), DOWNLOAD_DELAY=2, RANDOMIZE_DOWNLOAD_DELAY=False, **reactor)
    assert site.gaps[0] >= 40
    assert min(site.gaps) > 1.99
    assert len(site.pages) == 13


def test_a_pause_outlasts_a_stop_and_loses_nothing(crawl, serve, tmp_path):
    site = serve(default=[busy(after=100), page()])
    settings = {"JOBDIR": str(tmp_path / "job"), "DOWNLOAD_DELAY": 1}
    results = [crawl(*site.urls(12), CLOSESPIDER_TIMEOUT=20, **settings), crawl(**settings)]
    assert [(len(each.items), each.errors) for each in results] == [(0, []), (12, [])]
    assert site.gaps[0] >= 100


@pytest.mark.slow
@pytest.mark.parametrize("robots", [None, rules("Crawl-delay: 5")])
def test_a_site_that_never_serves_is_left_to_scrapy(crawl, serve, world, tmp_path, robots):
    site = serve(robots, default=busy())
    result = crawl(*site.urls(30), JOBDIR=str(tmp_path / "job"))
    assert [error.kinds[0] for error in result.errors] == ["HttpError"] * 30
    assert result.stats["finish_reason"] == "finished"
    assert 100 < world.now < (110 if robots is None else 110 + 3 * 30 * 5)
    assert len(result.logged("WARNING", "left to Scrapy's own retries")) == 1


class NotesSharedPauses(Follow):
    async def start(self):
        events = RobotsCrawl.of(self.crawler).context.events
        events.on(Paused, lambda event: self.result.notes.append(event.seconds))
        async for request in super().start():
            yield request


@pytest.mark.parametrize(("after", "longest"), [(None, 0.2), (10, 10)])
def test_other_workers_keep_what_the_site_asks_and_little_of_our_guess(
    crawl, serve, after, longest
):
    site = serve(default=During(0, 60, busy(after=after)))
    result = crawl(*site.urls(5), spider=NotesSharedPauses)
    assert (max(site.gaps) > 15, max(result.notes)) == (True, pytest.approx(longest))
