"""A JOBDIR keeps an unreachable site's requests only if they are worth it, and not for ever."""

import json
import os
import pickle
import re
from pathlib import Path

import pytest

from tests.support.crawl import BY_PRIORITY
from tests.support.limits import busy
from tests.support.process import SCRAPY, run
from tests.support.shared import ROOT
from tests.support.site import Reply, page, rules
from tests.support.virtual import EPOCH, During

virtual = pytest.mark.virtual

DOWN = Reply(status=500)
KEPT = "robots_unreachable"
HOUR = 3600


@pytest.fixture
def job(tmp_path):
    return {"JOBDIR": str(tmp_path / "job"), "LOG_LEVEL": "INFO"}


def outcome(result):
    return result.stats["finish_reason"], len(result.items), len(result.errors)


@virtual
@pytest.mark.parametrize(
    ("pages", "waiting", "is_kept"),
    [
        (20, 20, False),
        (20, 21, True),
        pytest.param(1100, 1000, False, marks=pytest.mark.slow),
        pytest.param(1100, 1001, True, marks=pytest.mark.slow),
    ],
)
def test_which_backlog_is_worth_a_resume(crawl, serve, job, pages, waiting, is_kept):
    healthy, down = serve(), serve(DOWN)
    result = crawl(*healthy.urls(pages), *down.urls(waiting), **job)
    assert outcome(result) == ((KEPT, pages, 0) if is_kept else ("finished", pages, waiting))
    errors = result.logged("ERROR", f"{down.origin} ({waiting})")
    assert ['{"robotstxt": False}' in line for line in errors] == ([] if is_kept else [True])
    assert down.pages == []


@virtual
@pytest.mark.parametrize("queue", [{}, BY_PRIORITY], ids=["default", "by priority"])
def test_a_site_that_is_still_down_after_twelve_hours_is_given_up(crawl, serve, world, job, queue):
    job |= queue
    down, later = serve(DOWN), serve(DOWN)
    assert outcome(crawl(*down.urls(5), **job)) == (KEPT, 0, 0)
    stored = json.loads(Path(job["JOBDIR"], "robots-outages.json").read_text())
    assert stored == {"version": 1, "down_since": {down.origin: pytest.approx(EPOCH, abs=1)}}
    world.now = 6 * HOUR
    assert outcome(crawl(CLOSESPIDER_TIMEOUT=1, **job)) == ("closespider_timeout", 0, 0)
    world.now = 11.9 * HOUR
    assert outcome(crawl(*later.urls(3), **job)) == (KEPT, 0, 0)
    world.now = 12 * HOUR
    assert outcome(crawl(**job)) == (KEPT, 0, 5)
    later.routes.clear()
    assert outcome(crawl(**job)) == ("finished", 3, 0)


@virtual
def test_an_outage_that_has_ended_is_forgotten(crawl, serve, world, job):
    site = serve(During(HOUR, 2 * HOUR, rules("Crawl-delay: 100"), DOWN))
    assert outcome(crawl(*site.urls(5), **job)) == (KEPT, 0, 0)
    world.now = HOUR
    assert len(crawl(CLOSESPIDER_TIMEOUT=50, **job).items) == 1
    world.now = 24 * HOUR
    assert outcome(crawl(**job)) == (KEPT, 0, 0)


@pytest.mark.slow
@virtual
def test_a_ban_counts_its_own_pages_for_nothing_and_ends_in_scrapys_hands(crawl, serve, world, job):
    site = serve(default=[*[page()] * 700, busy()])
    assert outcome(crawl(*site.urls(1300), **job)) == (KEPT, 700, 0)
    world.now += 24 * HOUR
    result = crawl(**job)
    assert outcome(result) == ("finished", 0, 600)
    assert {error.kinds[0] for error in result.errors} == {"HttpError"}


@virtual
def test_a_damaged_file_is_named_and_stops_nothing(crawl, serve, job):
    os.mkdir(job["JOBDIR"])
    Path(job["JOBDIR"], "robots-outages.json").write_text('{"version": 1, "down_s')
    result = crawl(serve(DOWN).url(), **job)
    assert outcome(result) == (KEPT, 0, 0)
    assert result.logged("WARNING", "robots-outages.json could not be read")


NIGHTLY_PROJECT = """
import pathlib, pickle, scrapy
from tests.support.crawl import SETTINGS

globals().update(SETTINGS)
world = pickle.loads(pathlib.Path("world").read_bytes())
globals().update(world.enter())
SPIDER_MODULES = ["nightly"]
LOG_LEVEL = "WARNING"
ROBOTS_REPORT = "drops.jsonl"
FEEDS = {"items.jsonl": {"format": "jsonlines", "overwrite": True}}


class Books(scrapy.Spider):
    name = "books"
    start_urls = [site.url() for site in world.sites.values()]

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


@pytest.mark.slow
@virtual
def test_the_manuals_nightly_job_for_three_nights(serve, world, tmp_path):
    manual = (ROOT / "docs/unattended.md").read_text("utf-8")
    script = re.search(r"(?s)## A nightly job.*?```sh\n(.*?)```", manual)[1]
    home = {"/": page(*(f"/p{number}" for number in range(19)))}
    for robots in (None, None, None, During(0, 47 * HOUR, DOWN, rules())):
        serve(robots, home)
    (tmp_path / "nightly.py").write_text(NIGHTLY_PROJECT)
    items = []
    for night in range(3):
        world.now = night * 24 * HOUR
        (tmp_path / "world").write_bytes(pickle.dumps(world))
        run(
            *("bash", "-ec", script),
            cwd=tmp_path,
            PATH=f"{SCRAPY.parent}{os.pathsep}{os.environ['PATH']}",
            PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}",
            SCRAPY_SETTINGS_MODULE="nightly",
        )
        items.append(len((tmp_path / "items.jsonl").read_text().splitlines()))
    assert items == [60, 60, 80]
    drops = map(json.loads, (tmp_path / "drops.jsonl").read_text().splitlines())
    assert [(drop["reason"], drop["url"]) for drop in drops] == [
        ("unreachable", "http://site4.test/")
    ] * 2
