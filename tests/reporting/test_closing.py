"""What the log and the stats say the next morning."""

import pytest
from scrapy import signals

from tests.support.crawl import Follow, wait_until
from tests.support.media import Media, image
from tests.support.site import HANG, Reply, page, rules, tag


@pytest.mark.virtual
@pytest.mark.parametrize("job", [None, "job"])
def test_what_was_left_waiting(crawl, serve, tmp_path, reactor, job):
    slow, down, hanging = serve(rules("Crawl-delay: 100")), serve(Reply(status=503)), serve(HANG)
    starts = [*slow.urls(37), *down.urls(70), *hanging.urls(2), *serve().urls(5)]
    result = crawl(*starts, CLOSESPIDER_TIMEOUT=20, JOBDIR=job and str(tmp_path / job), **reactor)
    assert result.stats["robotstxt/left_waiting"] == 108
    assert (
        f"Robots summary: dropped nothing\n  Left waiting: 108 requests for {down.origin} (70, "
        f"unreachable: HTTP 503); {slow.origin} (36, about 1:00:00 at its Crawl-delay); "
        f"{hanging.origin} (2, waiting for robots.txt)"
    ) in result.log
    assert not result.logged("ERROR")


def test_ctrl_c_says_so_too(launch, serve):
    site = serve(rules("Crawl-delay: 200"))
    running = launch(*site.urls(9), LOGSTATS_INTERVAL=0.1)
    wait_until(lambda: "8 requests held" in running.log)
    running.interrupt()
    assert running.result().stats["robotstxt/left_waiting"] == 8


class Monitors(Follow):
    async def start(self):
        self.crawler.signals.connect(self.look, signals.spider_closed)
        async for request in super().start():
            yield request

    def look(self):
        self.result.notes.append(self.crawler.stats.get_value("log_count/ERROR"))


@pytest.mark.virtual
def test_sites_that_were_given_up_are_one_counted_error(crawl, serve, reactor):
    down, healthy = serve(Reply(status=503)), serve()
    starts = [*down.urls(40), "http://typo.test/", healthy.url()]
    result = crawl(*starts, spider=Monitors, **reactor)
    [line] = result.logged("ERROR")
    assert f"41 request(s) were never sent: {down.origin} (40); http://typo.test (1). If" in line
    assert (result.notes, result.stats["finish_reason"]) == ([1], "finished")
    assert "robotstxt/left_waiting" not in result.stats
    assert not crawl(*down.urls(3), ROBOTS_DRY_RUN=True, ROBOTSTXT_OBEY=False).logged("ERROR")


@pytest.mark.virtual
def test_a_misspelled_setting_is_named(crawl, serve):
    meant = {
        "ROBOTS_PURPOSES": "ROBOTS_PURPOSE",
        "ROBOTS_DRYRUN": "ROBOTS_DRY_RUN",
        "robots_redis_url": "ROBOTS_REDIS_URL",
        "ROBOT_SITES": "ROBOTS_SITES",
        "ROBOTS_USER_AGENT": "ROBOTS_AGENT",
        "ROBOTS_MAX_DELAY": "ROBOTS_MAX_CRAWL_DELAY",
    }
    right = {"ROBOTS_ENABLED": True, "ROBOTS_UNREACHABLE_WAIT": None, "ROBOTS_OF_MY_OWN": 1}
    result = crawl(serve().url(), **dict.fromkeys(meant, "secret"), **right)
    assert [line.partition("WARNING: ")[2] for line in result.logged("WARNING", "a setting")] == [
        f"{name} is not a setting, and is ignored. Did you mean {its}?"
        for name, its in meant.items()
    ]


@pytest.mark.virtual
def test_files_are_counted_apart_from_items(crawl, serve, tmp_path):
    site = serve(routes={"/": page("/f0", "/f1", "/f2"), "/hidden": tag("noindex")})
    site.routes |= {f"/f{n}": image(**{"X-Robots-Tag": "noindex"}) for n in range(2)}
    result = crawl(
        site.url(),
        site.url("/hidden"),
        spider=Media,
        clean=False,
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path / "files"),
    )
    assert result.logged("INFO", "Robots summary: dropped 3 (noindex files 2, noindex 1)")
    assert (
        len(
            result.logged(
                "INFO", f"for noindex files (the rest are logged at DEBUG): {site.url('/f')}"
            )
        )
        == 1
    )
    assert len(result.logged("DEBUG", "Dropped a file, and kept its item")) == 2
    assert len(result.logged("DEBUG", "Dropped an item")) == 1
    assert (result.kept, result.stats["robotstxt/noindex"]) == (["/"], 3)
    assert {record["reason"] for record in result.records} == {"noindex"}


@pytest.mark.virtual
def test_a_backlog_that_cannot_finish_in_time_gets_one_warning(crawl, serve, tmp_path):
    slow = serve(rules("Crawl-delay: 10", "Disallow: /no"), host="slow.test")
    other_name = serve(rules("Crawl-delay: 10"), host="www.slow.test")
    quick = serve(rules("Crawl-delay: 1"))
    starts = [*slow.urls(20), *slow.urls(50, "/no"), *other_name.urls(12), *quick.urls(30)]
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}

    def warnings(seconds, **settings):
        result = crawl(*starts, CLOSESPIDER_TIMEOUT=seconds, **settings)
        return result.logged("WARNING", "CLOSESPIDER_TIMEOUT"), result.stats["finish_reason"]

    [warning], _ = warnings(250)
    assert "leaves 0:04:09, which is too short" in warning
    assert "slow.test and its other names (0:05:00 for 31 requests, 10 s apart). Raise" in warning
    assert warnings(320, **cache) == ([], "finished")
    assert warnings(250, **cache) == ([], "finished")
