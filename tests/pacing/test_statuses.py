"""Which answers are refusals, and a site that shuts the robot out."""

import pytest
from scrapy.settings import Settings
from scrapy.settings.default_settings import RETRY_HTTP_CODES

from scrapy_robots_ru.base.config import Config
from tests.support.limits import Bucket, busy
from tests.support.site import page, rules
from tests.support.virtual import EPOCH, During

pytestmark = pytest.mark.virtual

CODES = "ROBOTS_BACKOFF_HTTP_CODES"
NOT_RETRIED = "but RETRY_HTTP_CODES does not"


@pytest.mark.parametrize("status", [430, 403])
def test_a_limit_with_another_status(crawl, serve, status):
    site = serve(default=Bucket(4, status=status), latency=0.05)
    settings = {CODES: [429, 503, status], "RETRY_HTTP_CODES": [*RETRY_HTTP_CODES, status]}
    result = crawl(*site.urls(150), LOG_LEVEL="INFO", **settings)
    assert (len(result.items), NOT_RETRIED in result.log) == (150, False)


def test_a_status_that_is_taken_out_is_left_to_scrapy(crawl, serve, world):
    site = serve(default=busy(503, after=40))
    crawl(*site.urls(9), **{CODES: [429]})
    assert (len(site.pages), world.now < 2) == (27, True)


@pytest.mark.parametrize(
    ("settings", "level"), [({CODES: "429,430"}, "WARNING"), ({"RETRY_HTTP_CODES": [503]}, "INFO")]
)
def test_a_status_that_is_not_retried_is_named_at_start(crawl, settings, level):
    [line] = crawl(**settings).logged(level, NOT_RETRIED)
    assert f"has {430 if level == 'WARNING' else 429}, but" in line


@pytest.mark.parametrize("value", [430, "430", " 430, ", "[430]", ["430"], {430}])
def test_forms_of_the_setting(value):
    assert Config(Settings({CODES: value})).backoff_statuses == {430}


@pytest.mark.parametrize("value", [[200], "4xx", True, [429.5], 4.2])
def test_a_bad_setting(value):
    with pytest.raises(ValueError, match=f"{CODES} = .* statuses from 400 to 599"):
        Config(Settings({CODES: value}))


def test_the_cache_replays_no_status_of_the_setting(crawl, serve, tmp_path):
    site = serve(default=[busy(430), page()])
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache"), CODES: 430}
    assert [crawl(site.url("/a"), **settings).kept for _ in range(2)] == [[], ["/a"]]


@pytest.mark.parametrize("after", [EPOCH + 40, 1000 * (EPOCH + 40)])
def test_a_retry_after_that_is_a_unix_time(crawl, serve, after):
    site = serve(default=[busy(after=after), busy(after=EPOCH + 9000), page()])
    result = crawl(*site.urls(2), CONCURRENT_REQUESTS=1)
    assert [round(hit.time) for hit in site.page_hits] == [0, 40, 340, 340]
    assert result.logged("WARNING", "asks for a Retry-After of 8960 s")


@pytest.mark.parametrize(
    ("reply", "least"),
    [
        (busy(403, after=20), 20),
        (busy(430, after=20), 20),
        (busy(430), 10),
        (busy(403, after=0), 10),
    ],
)
def test_a_refusal_of_robots_txt_does_not_open_the_site(crawl, serve, reply, least):
    site = serve(During(0, 10, reply, rules("Disallow: /no")))
    result = crawl(site.url("/no"), site.url("/a"), **{CODES: [430]})
    assert (site.pages, result.failed) == (["/a"], [("/no", "RobotsForbidden")])
    assert site.page_hits[0].time >= least


def test_a_bare_403_for_robots_txt_stays_a_missing_file(crawl, serve):
    result = crawl(serve(busy(403)).url("/a"), **{CODES: [403]})
    assert (result.kept, result.stats["robotstxt/unreadable"]) == (["/a"], 1)


@pytest.mark.parametrize(
    ("replies", "is_blocked"),
    [
        ([page(), *[busy(403)] * 50, page(), busy(403)], True),
        ([page(), *[busy(403)] * 49, busy(404), *[busy(403)] * 49, page()], False),
        ([busy(404), busy(403)], False),
    ],
    ids=["twice", "never 50 in a row", "nothing served"],
)
def test_a_wall_of_403s_is_reported_and_changes_nothing(crawl, serve, replies, is_blocked):
    site = serve(default=list(replies))
    result = crawl(*site.urls(120), CONCURRENT_REQUESTS=1, LOG_LEVEL="INFO")
    assert (len(site.pages), len(result.items + result.errors)) == (120, 120)
    assert "robotstxt/paused" not in result.stats
    assert result.stats.get("robotstxt/blocked", 0) == is_blocked
    assert len(result.logged("WARNING", "shut your robot out")) == is_blocked
    assert (f"Most likely shut out, with 403: {site.origin}" in result.log) is is_blocked


def test_one_url_is_no_wall(crawl, serve):
    site = serve(routes={"/a": busy(403)})
    result = crawl(site.url(), *[{"url": site.url("/a"), "dont_filter": True}] * 60)
    assert (len(site.pages), "robotstxt/blocked" in result.stats) == (61, False)
