"""ROBOTS_SUMMARY, judged by what the sites received."""

import gzip
import json
from collections import Counter
from datetime import datetime

import pytest
import scrapy

from scrapy_robots_ru.crawl import RobotsCrawl
from tests.support.crawl import BY_PRIORITY, OURS, Follow
from tests.support.media import Media
from tests.support.nginx import access_log, limited_nginx
from tests.support.reports import by_origin
from tests.support.site import HANG, ROBOTS, Reply, page, redirect, rules, tag
from tests.support.virtual import EPOCH, During

DRY = {"ROBOTS_DRY_RUN": True}


@pytest.fixture
def summed(crawl, tmp_path):
    """Crawls, and returns the result and the summary's records by origin."""

    def run(*starts, **settings):
        path = tmp_path / "summary"
        path.unlink(missing_ok=True)
        result = crawl(*starts, ROBOTS_SUMMARY=path, **settings)
        return result, by_origin(path)

    return run


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


@pytest.mark.virtual
def test_a_line_says_what_the_site_received(summed, serve, reactor):
    refusal = Reply(status=429, headers={"Retry-After": "30"})
    routes = {
        "/": page("/no", "/hidden", "/moved", "/busy", "/broken", "data:,nothing"),
        "/hidden": tag("noindex"),
        "/moved": redirect("/new"),
        "/busy": [refusal, page()],
        "/broken": Reply(status=500),
    }
    site = serve(rules("Disallow: /no", "Crawl-delay: 5"), routes)
    result, sites = summed(site.url(), ROBOTS_PURPOSE="tdm", **reactor)
    hits = [hit for hit in site.page_hits if "tdmrep" not in hit.path]
    assert len(hits) == len(site.hits) - 2 == 9
    record = sites.pop(site.origin)
    assert seconds(record.pop("first_sent")) == pytest.approx(EPOCH + hits[0].time, abs=0.01)
    assert seconds(record.pop("last_sent")) == pytest.approx(EPOCH + hits[-1].time, abs=0.01)
    assert record == {
        "version": 1,
        "spider": "follow",
        "run": result.records[0]["run"],
        "dry_run": False,
        "origin": site.origin,
        "requests": 9,
        "refusals": 1,
        "shortest_gap": pytest.approx(min(site.gaps), abs=0.002),
        "crawl_delay": 5,
        "least_seconds": 40,
        "paused_seconds": pytest.approx(30, abs=1),
        "dropped": {"disallow": 1, "noindex": 1},
        "left_waiting": 0,
        "problem": None,
    }
    assert sites == {}


@pytest.mark.slow
def test_counts_agree_with_the_access_log_of_nginx(summed, tmp_path):
    (tmp_path / "robots.txt").write_text(rules("Disallow: /no", "Crawl-delay: 0.02"))
    with limited_nginx(tmp_path, "5r/s") as origin:
        _, sites = summed(*(f"{origin}/{name}{n}" for name in ("p", "no") for n in range(8)))
    hits = [hit for hit in access_log(tmp_path) if hit.path != ROBOTS]
    statuses = Counter(hit.status for hit in hits)
    record = sites[origin]
    assert statuses[200] == 8
    assert (record["requests"], record["refusals"]) == (len(hits), statuses[503])
    assert record["shortest_gap"] >= 0.02
    assert seconds(record["first_sent"]) <= hits[0].time + 0.002
    assert hits[-2].time - 0.1 < seconds(record["last_sent"]) <= hits[-1].time + 0.002


@pytest.mark.virtual
def test_each_problem_is_named(summed, serve):
    forbidden = Reply(status=403)
    sites = {
        "unreachable": serve(Reply(status=503)),
        "unreadable": serve(forbidden),
        "doubtful": serve(rules("Disallow: /a, /b")),
        # The problem that costs pages is named before the other.
        "blocked": serve(forbidden, default=During(0.05, 1e9, forbidden)),
        "left_to_scrapy": serve(default=Reply(status=429)),
        None: serve(),
    }
    starts = [url for site in sites.values() for url in site.urls(3)]
    starts += sites["blocked"].urls(200, "/more")
    _, records = summed(*starts, "http://typo.test/")
    for problem, site in sites.items():
        record = records[site.origin]
        assert (record["problem"], record["requests"]) == (problem, len(site.page_hits))
    assert records["http://typo.test"]["problem"] == "unreachable"
    down = records[sites["unreachable"].origin]
    assert down["dropped"] == {"unreachable": 3}
    assert (down["first_sent"], down["shortest_gap"], down["crawl_delay"]) == (None, None, None)


@pytest.mark.virtual
def test_a_site_that_lost_pages_stays_unreachable_after_it_came_back(summed, serve):
    down = serve(During(0, 100, Reply(status=503), rules()))
    late = serve(routes={"/": Reply(page(down.url("/later")), delay=170)})
    _, sites = summed(down.url(), late.url(), ROBOTS_UNREACHABLE_WAIT=0)
    assert (down.pages, sites[down.origin]["problem"]) == (["/later"], "unreachable")


@pytest.mark.virtual
def test_every_unsent_request_is_left_waiting(summed, serve, tmp_path):
    slow = serve(rules("Crawl-delay: 100"))
    down = serve(Reply(status=503))
    hanging = serve(HANG)
    busy = serve(default=Reply(delay=15))
    never_reached = serve()
    starts = [{"url": url, "priority": 2} for url in slow.urls(37) + down.urls(9) + hanging.urls(2)]
    starts += [{"url": url, "priority": 1} for url in busy.urls(100)] + never_reached.urls(4)
    settings = {"JOBDIR": str(tmp_path / "job"), "CLOSESPIDER_TIMEOUT": 20}
    _, sites = summed(*starts, spider=SchedulesAll, **settings, **BY_PRIORITY)
    assert {name: each["left_waiting"] for name, each in sites.items()} == {
        slow.origin: 36,
        down.origin: 9,
        hanging.origin: 2,
        busy.origin: 100 - len(busy.page_hits),
        never_reached.origin: 4,
    }
    assert (sites[slow.origin]["least_seconds"], sites[down.origin]["problem"]) == (
        3600,
        "unreachable",
    )


class SchedulesAll(Follow):
    async def start(self):
        async for request in super().start():
            self.crawler.engine.crawl(request)
        yield {"url": ""}


@pytest.mark.virtual
def test_files_that_a_stop_has_failed_are_left_waiting(summed, serve, tmp_path):
    files = serve(rules("Crawl-delay: 100"))
    site = serve(routes={"/": page(*files.urls(5))})
    result, sites = summed(
        site.url(),
        spider=Media,
        clean=False,
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path / "files"),
        CLOSESPIDER_TIMEOUT=20,
    )
    assert sites[files.origin]["left_waiting"] == result.stats["robotstxt/left_waiting"] == 4


@pytest.mark.virtual
def test_exempt_requests_count_and_cached_ones_do_not(summed, serve, tmp_path):
    site = serve(rules("Crawl-delay: 5"))
    exempt = [{"url": url, "meta": {"dont_obey_robotstxt": True}} for url in site.urls(4, "/free")]
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    record = summed(*site.urls(3), *exempt, **cache)[1][site.origin]
    assert (record["requests"], record["least_seconds"]) == (7, 10)
    record = summed(*site.urls(5), *exempt, **cache)[1][site.origin]
    assert (record["requests"], len(site.page_hits)) == (2, 9)


class ToService:
    def process_request(self, request):
        if "service" not in request.url and not request.url.endswith(ROBOTS):
            return request.replace(url=f"http://service.test/?url={request.url}")
        return None


@pytest.mark.virtual
def test_a_page_that_a_service_fetches_counts_for_its_own_site(summed, serve):
    site = serve()
    service = serve(host="service.test")
    _, sites = summed(*site.urls(3), DOWNLOADER_MIDDLEWARES={OURS: 100, ToService: 600})
    assert len(service.page_hits) == 3
    assert (sites[site.origin]["requests"], sites[service.origin]["requests"]) == (3, 0)


@pytest.mark.virtual
def test_it_works_with_page_rules_alone(summed, serve):
    site = serve(redirect("/rules"), {"/p0": tag("noindex")})
    _, sites = summed(
        *site.urls(3),
        DOWNLOADER_MIDDLEWARES={},
        SPIDER_MIDDLEWARES={"scrapy_robots_ru.MetaRobotsMiddleware": 10},
    )
    assert len(site.hits) == 5  # with those of Scrapy's own middleware
    assert (sites[site.origin]["requests"], sites[site.origin]["dropped"]) == (3, {"noindex": 1})


class OneAfterAnother(Follow):
    """Notes how many tallies there are. Every other site is exempt, and so has no rules."""

    async def start(self):
        yield self.request(0)

    def request(self, number):
        meta = {"dont_obey_robotstxt": number % 2, "number": number}
        return scrapy.Request(self.starts[number], meta=meta)

    def parse(self, response):
        self.result.notes.append(len(RobotsCrawl.of(self.crawler)._hooks.tallies._tallies))
        if response.meta["number"] + 1 < len(self.starts):
            yield self.request(response.meta["number"] + 1)


@pytest.mark.virtual
def test_forgotten_origins_are_written_and_leave_memory(crawl, serve, tmp_path):
    sites = [serve() for _ in range(40)]
    result = crawl(
        *(site.url(path) for path in ("/a", "/b") for site in sites),
        spider=OneAfterAnother,
        ROBOTS_CACHE_SIZE=3,
        ROBOTS_SUMMARY=str(tmp_path / "new/%(name)s.jsonl.gz"),
    )
    requests = Counter()
    for line in gzip.decompress((tmp_path / "new/follow.jsonl.gz").read_bytes()).splitlines():
        record = json.loads(line)
        requests[record["origin"]] += record["requests"]
    assert requests == {site.origin: 2 for site in sites}
    assert max(result.notes) <= 9


@pytest.mark.virtual
def test_a_pause_is_not_counted_again_for_an_origin_that_comes_later(summed, serve):
    other_name = serve(host="www.site.test")
    refusal = Reply(status=429, headers={"Retry-After": "30"})
    site = serve(routes={"/": [refusal, page(other_name.url())]}, host="site.test")
    _, sites = summed(site.url())
    paused = [round(sites[each.origin]["paused_seconds"]) for each in (site, other_name)]
    assert paused == [30, 0]


def test_a_bad_path_fails_at_start(crawl, serve, tmp_path):
    site = serve()
    result = crawl(site.url(), ROBOTS_SUMMARY=str(tmp_path), clean=False)
    assert "SettingError: ROBOTS_SUMMARY = " in result.log
    assert not site.hits


@pytest.mark.virtual
@pytest.mark.parametrize("robots_delay", [0, 3], ids=["rules first", "pages first"])
def test_a_dry_run_foresees_the_time_of_the_real_crawl(summed, serve, robots_delay):
    def sites():
        robots = Reply(rules("Disallow: /no", "Crawl-delay: 5"), delay=robots_delay)
        links = [f"/{name}{n}" for name in ("p", "no") for n in range(44)]
        routes = {"/": page("/closed", *links), "/closed": page("/link", head=tag("nofollow"))}
        return serve(robots, routes), serve(latency=4)  # the second keeps the crawl open

    real, other = sites()
    _, records = summed(real.url(), other.url())
    assert real.page_hits[-1].time - real.page_hits[0].time == pytest.approx(225, abs=1)
    assert records[real.origin]["least_seconds"] == 225

    tried, other = sites()
    tried.routes["/p0"] = Reply(status=429)  # as it comes too fast; its retries need no time
    record = summed(tried.url(), other.url(), ROBOTSTXT_OBEY=False, **DRY)[1][tried.origin]
    assert (record["dry_run"], record["crawl_delay"], record["least_seconds"]) == (True, 5, 225)
    assert record["requests"] == len(tried.page_hits) == 93
    assert record["dropped"] == records[real.origin]["dropped"] == {"disallow": 44, "nofollow": 1}


@pytest.mark.virtual
def test_a_dry_run_names_the_slowest_sites_without_a_setting(crawl, serve):
    sites = [serve(rules(f"Crawl-delay: {delay}")) for delay in range(8)]
    names = [serve(rules("Crawl-delay: 4"), host=host) for host in ("a.test", "www.a.test")]
    starts = [url for site in sites + names for url in site.urls(11)]
    log = crawl(*starts, **DRY, ROBOTS_MAX_CRAWL_DELAY=6.5).log
    [line] = [line for line in log.splitlines() if line.startswith("  Would take longest")]
    assert line.partition(": ")[2].replace("www.", "").split("; ") == [
        "http://a.test and its other names (0:01:24 for 22 requests, 4 s apart)",
        f"{sites[7].origin} (0:01:05 for 11 requests, 6.5 s apart)",
        f"{sites[6].origin} (0:01:00 for 11 requests, 6 s apart)",
        f"{sites[5].origin} (0:00:50 for 11 requests, 5 s apart)",
        f"{sites[4].origin} (0:00:40 for 11 requests, 4 s apart)",
    ]
