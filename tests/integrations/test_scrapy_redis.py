"""Backlogs in scrapy-redis's queue."""

import pickle

import pytest
from scrapy_redis.spiders import RedisSpider

from scrapy_robots_ru.integrations.scrapy_redis import merge_backlog
from tests.support.crawl import Follow, wait_until
from tests.support.process import SCRAPY, run
from tests.support.site import Reply, chain, rules
from tests.support.virtual import During

INDEX = "follow:requests:waiting:1"
QUEUES = [f"scrapy_redis.queue.{name}Queue" for name in ("Priority", "Fifo", "Lifo")]


@pytest.mark.virtual
def test_a_backlog_costs_a_healthy_site_nothing(crawl, serve, time_alone, redis):
    alone = time_alone(30, latency=0.1)
    slow, healthy = serve(rules("Crawl-delay: 10")), serve(routes=chain(30), latency=0.1)
    crawl(*slow.urls(500), healthy.url("/0"), CLOSESPIDER_TIMEOUT=15, **redis.scheduler)
    assert healthy.hits[-1].time < alone * 1.01
    assert redis.client.hgetall(INDEX) == {slow.origin.encode(): b"498"}


@pytest.mark.virtual
def test_the_users_queue_class_keeps_its_order(crawl, serve, redis):
    site = serve(rules("Crawl-delay: 10"))
    crawl(*site.urls(9), SCHEDULER_QUEUE_CLASS=QUEUES[1], **redis.scheduler)
    assert [hit.path for hit in site.page_hits] == [f"/p{n}" for n in range(9)]
    site.hits = []
    crawl(*({"url": site.url(f"/{n}"), "priority": n} for n in (2, 5, 1, 4)), **redis.scheduler)
    assert [hit.path for hit in site.page_hits] == ["/5", "/4", "/2", "/1"]
    assert redis.client.keys() == [b"follow:dupefilter"]


@pytest.mark.virtual
@pytest.mark.parametrize("persist", [True, False])
def test_an_outage_keeps_what_persists(crawl, serve, redis, persist):
    result = crawl(
        *serve(Reply(status=503)).urls(9), **redis.scheduler | {"SCHEDULER_PERSIST": persist}
    )
    assert result.stats["finish_reason"] == ("robots_unreachable" if persist else "finished")
    assert (len(result.errors), redis.client.hvals(INDEX)) == ((0, [b"9"]) if persist else (9, []))


@pytest.mark.virtual
@pytest.mark.parametrize(
    "flush", [{"SCHEDULER_PERSIST": False}, {"SCHEDULER_FLUSH_ON_START": True}]
)
def test_a_flush_clears_the_backlog(crawl, serve, redis, flush):
    site = serve(rules("Crawl-delay: 10"))
    crawl(*site.urls(9), CLOSESPIDER_TIMEOUT=5, **redis.scheduler)
    crawl(CLOSESPIDER_TIMEOUT=1, **redis.scheduler | flush)
    assert redis.client.keys() == []


class Fed(RedisSpider):
    name = "follow"
    parse = Follow.parse
    redis_batch_size = 5


@pytest.mark.virtual
def test_a_redis_spider_reads_on_and_stays_open(crawl, serve, redis):
    slow, healthy = serve(rules("Crawl-delay: 100")), serve()
    down = serve(During(0, 400, Reply(status=503)))
    urls = [*slow.urls(3), *down.urls(7), *healthy.urls(20)]
    redis.client.rpush("follow:start_urls", *(f'{{"url": "{url}"}}' for url in urls))
    result = crawl(spider=Fed, CLOSESPIDER_TIMEOUT=600, **redis.scheduler)
    assert (len(result.items), result.stats["finish_reason"]) == (30, "closespider_timeout")
    assert healthy.hits[-1].time < 10


@pytest.mark.virtual
@pytest.mark.parametrize("queue", QUEUES)
@pytest.mark.slow
def test_merge_lets_a_job_go_on_without_the_package(crawl, serve, redis, tmp_path, queue):
    site, settings = (
        serve(rules("Crawl-delay: 10")),
        redis.scheduler | {"SCHEDULER_QUEUE_CLASS": queue},
    )
    crawl(*site.urls(9), CLOSESPIDER_TIMEOUT=15, **settings)
    done = run(SCRAPY, "robots", "merge", "follow", "-s", f"REDIS_URL={redis.url}", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "Moved 7 requests back to follow:requests.\n")
    crawl(DOWNLOADER_MIDDLEWARES={}, **settings)
    assert site.pages == [f"/p{n}" for n in range(9)]
    assert redis.client.keys() == [b"follow:dupefilter"]


def test_a_killed_worker_loses_only_what_is_in_flight(launch, crawl, serve, redis):
    slow, down = (
        serve(rules("Crawl-delay: 200")),
        serve(Reply(status=503, headers={"Retry-After": 99})),
    )
    settings = redis.scheduler | {"ROBOTS_REDIS_URL": redis.url, "ROBOTS_REDIS_PREFIX": "first"}
    doomed = launch(*slow.urls(50), *down.urls(50), **settings)
    wait_until(lambda: slow.pages and sorted(redis.client.hvals(INDEX)) == [b"49", b"50"])
    doomed.kill()
    down.routes.clear()
    crawl(ROBOTS_MAX_CRAWL_DELAY=0, **redis.scheduler)
    assert slow.pages == down.pages == sorted(f"/p{n}" for n in range(50))


class Text:
    """A serializer whose output survives REDIS_DECODE_RESPONSES."""

    dumps = staticmethod(lambda value: pickle.dumps(value).hex())
    loads = staticmethod(lambda text: pickle.loads(bytes.fromhex(text)))


@pytest.mark.virtual
def test_with_decoded_responses(crawl, serve, redis):
    site = serve(rules("Crawl-delay: 10"))
    settings = redis.scheduler | {"REDIS_DECODE_RESPONSES": True, "SCHEDULER_SERIALIZER": Text}
    crawl(*site.urls(9), CLOSESPIDER_TIMEOUT=25, **settings)
    assert redis.client.hvals(INDEX) == [b"6"]
    log = crawl(**settings | {"SCHEDULER_SERIALIZER": None}, clean=False).log
    assert "SettingError: REDIS_DECODE_RESPONSES = True is not valid" in log
    crawl(**settings)
    assert site.pages == [f"/p{n}" for n in range(9)]


@pytest.mark.virtual
@pytest.mark.parametrize("policy", ["no-referrer", "unsafe-url"])
def test_a_drop_still_names_its_page(crawl, serve, redis, policy):
    site = serve(rules("Disallow: /2"), chain(3))
    result = crawl(site.url("/0"), REFERRER_POLICY=policy, **redis.scheduler)
    assert [record["page"] for record in result.records] == [site.url("/1")]


class LosesItsBacklog(Follow):
    """As if another worker had taken it, and had been killed before it could count that."""

    def parse(self, response):
        yield {"url": response.url}
        if response.url.endswith("/p1"):
            server = self.crawler.engine._slot.scheduler.server
            server.delete(*server.keys(f"{INDEX}:*"))


@pytest.mark.virtual
def test_a_wrong_count_does_not_keep_the_crawl_open(crawl, serve, redis):
    site = serve(rules("Crawl-delay: 10"))
    settings = redis.scheduler | {"SCHEDULER_QUEUE_CLASS": QUEUES[1]}
    assert crawl(*site.urls(6), spider=LosesItsBacklog, **settings).kept == ["/p0", "/p1"]
    assert not redis.client.exists(INDEX)


def test_merge_does_not_rewrite_the_main_queue(redis):
    redis.client.zadd("s:requests", {"old": 0})
    redis.client.zadd("s:requests:waiting:1:http://a", {"urgent": -5, "late": 1})
    redis.client.hset("s:requests:waiting:1", "http://a", 2)
    assert merge_backlog(redis.client, "s:requests") == 2
    merged = redis.client.zrange("s:requests", 0, -1, withscores=True)
    assert merged == [(b"urgent", -5), (b"old", 0), (b"late", 1)]
    assert not [name for name in redis.client.info("commandstats") if "store" in name]
