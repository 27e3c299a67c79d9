"""An unreadable answer never takes the place of rules that we know, wherever those are kept."""

import json

import pytest

from scrapy_robots_ru.integrations.redis.source import KEPT_AFTER_EXPIRY
from tests.support.site import ROBOTS, Reply, page, rules
from tests.support.unreadable import UNREADABLE
from tests.support.virtual import During

TDMREP = "/.well-known/tdmrep.json"
RULES = rules("Disallow: /no")
RESERVED = json.dumps([{"location": "/reserved", "tdm-reservation": 1}])
FIREWALL = Reply(status=403)
DAY = 86_400


def days(count):
    """Pages that each outlast the rules under SHORT_DAYS, and link to the next and two more."""
    return {
        f"/{day}": Reply(page(f"/{day + 1}", f"/no{day + 1}", f"/reserved{day + 1}"), delay=110)
        for day in range(count)
    }


SHORT_DAYS = {"ROBOTS_CACHE_TTL": 100, "CONCURRENT_REQUESTS": 100}


@pytest.mark.virtual
@pytest.mark.parametrize("policy", ["allow", "forbid"])
def test_robots_txt_holds_until_it_can_be_read_again(crawl, serve, policy):
    later = During(0, 100, RULES, otherwise=rules("Disallow: /reserved"))
    sites = {
        cause: serve(During(100, 300, answer, otherwise=later), days(3))
        for cause, answer in UNREADABLE.items()
    }
    starts = [site.url("/0") for site in sites.values()]
    result = crawl(*starts, ROBOTS_UNREADABLE=policy, **SHORT_DAYS)
    for cause, site in sites.items():
        assert site.pages == ["/0", "/1", "/2", "/3", "/no3", "/reserved1", "/reserved2"], cause
        [warning] = result.logged("WARNING", site.origin)
        assert f"({cause}). The last good copy stays in force" in warning
    assert "robotstxt/unreadable" not in result.stats


@pytest.mark.virtual
def test_tdmrep_json_holds_and_a_file_that_is_gone_does_not(crawl, serve):
    answers = [FIREWALL, page(), "Access denied", '{"error": "blocked"}', Reply(status=202)]
    walled = [serve(RULES, {TDMREP: [RESERVED, each], **days(2)}) for each in answers]
    gone = [
        serve([RULES, each], {TDMREP: [RESERVED, each], **days(2)})
        for each in (Reply(status=404), Reply(status=410), "")
    ]
    never_had_one = serve(RULES, {TDMREP: page(), **days(2)})
    starts = [site.url("/0") for site in (*walled, *gone, never_had_one)]
    result = crawl(*starts, ROBOTS_PURPOSE="tdm", **SHORT_DAYS)
    dropped = {record["url"] for record in result.records}
    paths = ["/no1", "/no2", "/reserved1", "/reserved2"]
    assert dropped == {
        *(site.url(path) for site in walled for path in paths),
        *(never_had_one.url(path) for path in paths[:2]),
    }
    assert result.logged("WARNING", "robots_ru") == []


def check_a_later_crawl(crawl, serve, let_expire, **settings):
    """The second crawl has only the stored copies, which have expired."""
    walled, gone = (serve(RULES, {TDMREP: RESERVED}) for _ in range(2))
    crawl(walled.url(), gone.url(), ROBOTS_PURPOSE="tdm", **settings)
    walled.routes |= {ROBOTS: page(), TDMREP: FIREWALL}
    gone.routes |= {ROBOTS: Reply(status=404), TDMREP: Reply(status=404)}
    let_expire()
    for _ in range(2):  # the unreadable answers have not been stored in their place
        starts = [site.url(path) for site in (walled, gone) for path in ("/no", "/reserved")]
        result = crawl(*starts, ROBOTS_PURPOSE="tdm", **settings)
        assert sorted(item["url"] for item in result.items) == starts[2:]
        assert "/no" not in walled.pages
        assert len(result.logged("WARNING", "could not be renewed")) == 2
        assert f"{walled.url(TDMREP)} could not be renewed (HTTP 403)" in result.log


@pytest.mark.virtual
def test_the_copies_in_httpcache_hold(crawl, serve, world, tmp_path):
    def let_expire():
        world.now += 2 * DAY

    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    check_a_later_crawl(crawl, serve, let_expire, **cache)


def test_the_copies_in_redis_hold(crawl, serve, redis):
    def let_expire():
        for key in redis.client.keys("robotstxt:rules:*"):
            assert redis.client.ttl(key) > DAY + KEPT_AFTER_EXPIRY / 2
            entry = json.loads(redis.client.get(key))
            redis.client.set(key, json.dumps(entry | {"time": entry["time"] - DAY}), ex=600)

    check_a_later_crawl(crawl, serve, let_expire, ROBOTS_REDIS_URL=redis.url)
    assert min(map(redis.client.ttl, redis.client.keys("robotstxt:rules:*"))) > 600
