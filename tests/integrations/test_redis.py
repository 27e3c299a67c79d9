"""Several workers and a real Redis."""

import asyncio
import base64
import json
import re
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

import pytest
import redis as redis_py
import scrapy

from scrapy_robots_ru.integrations.redis.pauses import _PAUSE
from scrapy_robots_ru.integrations.redis.turns import GRACE
from tests.support.crawl import REACTORS, Follow, wait_until
from tests.support.limits import Bucket
from tests.support.redis_server import PASSWORD, RedisServer
from tests.support.shared import ROOT
from tests.support.site import HANG, Reply, gaps, page, rules

DELAY = 0.25
FLOOR = DELAY - 0.02  # the time to the first byte varies, and the least of it is deducted
PACED = rules(f"Crawl-delay: {DELAY}", "Disallow: /no")
RULES = rules("Disallow: /no")
QUEUE = "follow:requests"


@pytest.fixture
def fleet(redis):
    """The recipe in docs/redis.md."""
    return {
        **redis.scheduler,
        "ROBOTS_REDIS_URL": redis.url,
        "CONCURRENT_REQUESTS": 3,
    }


@pytest.mark.slow
def test_three_workers_are_one_polite_crawler(launch, serve, fleet):
    site = serve(Reply(PACED, delay=1))
    workers = [launch(*site.urls(24), *site.urls(6, "/no"), **fleet) for _ in range(3)]
    results = [worker.result() for worker in workers]
    assert len(site.robots_hits) == 1
    assert site.pages == sorted(f"/p{n}" for n in range(24))
    assert min(site.gaps) >= FLOOR
    assert sum(len(result.errors) for result in results) == 6
    assert sum(bool(result.items) for result in results) > 1
    assert not any(PASSWORD in result.log for result in results)


def test_graceful_stop_returns_held_requests(launch, serve, fleet, redis):
    site = serve(rules("Crawl-delay: 200"))
    workers = [launch(*site.urls(30), **fleet) for _ in range(2)]
    wait_until(lambda: all("has a Crawl-delay" in worker.log for worker in workers))
    wait_until(lambda: redis.client.scard("follow:dupefilter") == 30)
    wait_until(lambda: site.pages and redis.client.zcard(f"{QUEUE}:waiting:1:{site.origin}") == 29)
    for worker in workers:
        worker.interrupt()
    assert [worker.result().errors for worker in workers] == [[], []]
    assert redis.client.hgetall(f"{QUEUE}:waiting:1") == {site.origin.encode(): b"29"}
    launch(**fleet, ROBOTS_MAX_CRAWL_DELAY=0).result()
    assert site.pages == sorted(f"/p{n}" for n in range(30))


def test_worker_killed_in_mid_fetch(launch, crawl, serve, redis):
    site = serve([HANG, RULES])
    doomed = launch(site.url("/a"), ROBOTS_REDIS_URL=redis.url)
    wait_until(lambda: site.hits)
    doomed.kill()
    assert crawl(site.url("/b"), site.url("/no"), ROBOTS_REDIS_URL=redis.url).kept == ["/b"]


@pytest.mark.slow
def test_a_slow_fetch_keeps_its_lease(launch, serve, redis):
    site = serve(Reply(RULES, delay=5.5))
    workers = [launch(site.url(f"/{n}"), ROBOTS_REDIS_URL=redis.url) for n in range(2)]
    assert [worker.result().kept for worker in workers] == [["/0"], ["/1"]]
    assert len(site.robots_hits) == 1


def test_killed_worker_leaves_one_turn_at_most(launch, serve, redis):
    site = serve(rules("Crawl-delay: 200"))
    doomed = launch(*site.urls(100), ROBOTS_REDIS_URL=redis.url)
    wait_until(lambda: site.pages)
    doomed.kill()
    assert 0 < redis.client.pttl(f"robotstxt:turn:*:{site.origin}") <= (200 + GRACE) * 1000


def test_outage_backoff_is_shared(launch, serve, redis):
    site = serve([Reply(status=503), Reply(status=503), RULES])
    workers = [launch(site.url(f"/{n}"), ROBOTS_REDIS_URL=redis.url) for n in range(3)]
    assert [worker.result().kept for worker in workers] == [["/0"], ["/1"], ["/2"]]
    first, second = gaps(site.robots_hits)
    assert first >= 1
    assert second >= 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["restart", "freeze"])
def test_redis_goes_away_and_returns(launch, serve, redis, fault):
    site = serve(PACED)
    workers = [
        launch(*site.urls(200, f"/w{n}-"), site.url("/no"), ROBOTS_REDIS_URL=redis.url)
        for n in range(2)
    ]
    wait_until(lambda: all("Crawled (200) <GET " + site.url("/w") in each.log for each in workers))
    redis.stop() if fault == "restart" else redis.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: all("is away" in worker.log for worker in workers))
    alone = len(site.hits)
    wait_until(lambda: len(site.hits) > alone + 6)
    redis.start() if fault == "restart" else redis.process.send_signal(signal.SIGCONT)
    wait_until(lambda: all("is back" in worker.log for worker in workers))
    shared = len(site.hits) + 2
    wait_until(lambda: len(site.hits) > shared + 6)
    for number, worker in enumerate(workers):
        worker.interrupt()
        result = worker.result()
        assert len(result.logged("WARNING", "Redis")) == 1
        assert PASSWORD not in result.log
        assert min(gaps(hit for hit in site.hits if f"/w{number}" in hit.path)) >= FLOOR
    assert min(gaps(site.hits[shared:])) >= FLOOR
    assert "/no" not in site.pages


def test_entries_are_plain_data_for_any_agent(crawl, serve, redis, tmp_path):
    robots = rules("Disallow: /a", agent="A") + rules("Disallow: /b", "Crawl-delay: 9", agent="B")
    site = serve(robots)
    urls = {"A": redis.url, "B": f"unix://{tmp_path}/redis.sock?password={PASSWORD}"}
    for agent, kept in (("A", ["/b"]), ("B", ["/a"])):
        settings = {"ROBOTS_REDIS_URL": urls[agent], "ROBOTS_REDIS_PREFIX": "ours"}
        settings |= REACTORS.get("none", {}) if agent == "B" else {}
        assert crawl(site.url("/a"), site.url("/b"), ROBOTS_AGENT=agent, **settings).kept == kept
    assert len(site.robots_hits) == 1
    keys = sorted(key.decode() for key in redis.client.scan_iter())
    assert keys == [f"ours:rules:{site.origin}", f"ours:turn:b:{site.origin}"]
    assert all(redis.client.pttl(key) > 0 for key in keys)
    entry = json.loads(redis.client.get(keys[0]))
    assert entry.pop("time") == pytest.approx(site.hits[0].time, abs=5)
    assert entry == {
        "version": 1,
        "status": 200,
        "body": base64.b64encode(robots.encode()).decode(),
    }


def test_corrupt_entries_are_misses(crawl, serve, redis):
    good = {"version": 1, "status": 200, "time": time.time(), "body": ""}
    changes = [{"version": 2}, {"body": "?"}, {"body": None}, {"time": 1}, {"status": 503}]
    changes.append({"status": 403})  # as 0.1.0 stored it
    values = [b"\xff", "[]", "[" * 99_999, *(json.dumps(good | change) for change in changes), None]
    sites = [serve(PACED) for _ in values]
    for site, value in zip(sites, values, strict=True):
        for kind in ("rules", "outage", "lease", "turn:*"):
            key = f"robotstxt:{kind}:{site.origin}"
            redis.client.set(key, value) if value else redis.client.lpush(key, "wrong type")
    starts = [site.url(path) for site in sites for path in ("/yes", "/no")]
    result = crawl(*starts, ROBOTS_REDIS_URL=redis.url)
    assert result.kept == ["/yes"] * len(sites)
    assert not result.logged("WARNING", "Redis")


class Authorized(Follow):
    http_user, http_pass, http_auth_domain = "user", "pass", None


def test_rules_fetched_with_credentials_are_not_shared(crawl, serve, redis):
    site = serve(lambda hit: RULES if hit.headers["Authorization"] else Reply(status=403))
    shared = {"ROBOTS_REDIS_URL": redis.url}
    assert crawl({"url": site.url("/no"), "headers": {"Authorization": "x"}}, **shared).kept == []
    assert redis.client.dbsize() == 0
    assert crawl(site.url("/no"), **shared).kept == ["/no"]
    assert crawl(site.url("/no"), spider=Authorized, **shared).kept == []


class LogsIn:
    def process_request(self, request):
        request.headers["Authorization"] = "Bearer token"


def test_nor_those_for_which_a_middleware_logs_in(crawl, serve, redis):
    middlewares = {"scrapy_robots_ru.RobotsTxtMiddleware": 100, LogsIn: 300}
    crawl(serve(RULES).url(), ROBOTS_REDIS_URL=redis.url, DOWNLOADER_MIDDLEWARES=middlewares)
    assert redis.client.dbsize() == 0


def test_known_origin_without_a_delay_makes_no_call(crawl, serve, redis):
    site = serve(RULES, {"/": page(*(f"/p{n}" for n in range(100)))})
    assert len(crawl(site.url(), ROBOTS_REDIS_URL=redis.url).items) == 101
    assert redis.client.info("commandstats")["cmdstat_eval"]["calls"] < 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace(".200", ".201"), "Cannot use Redis at ROBOTS_REDIS_URL"),
        (lambda url: url.replace(PASSWORD, PASSWORD + "x"), "AuthenticationError"),
        (lambda url: url.replace(PASSWORD, PASSWORD + "/x"), "percent-encoded"),
        (lambda url: url.replace("redis:", "http:"), "starts with redis://"),
    ],
)
def test_unusable_redis_fails_at_start(crawl, serve, redis, change, message):
    site = serve()
    result = crawl(site.url(), ROBOTS_REDIS_URL=change(redis.url), clean=False)
    assert message in result.log
    assert PASSWORD not in result.log
    assert not site.hits


class WithoutRedisPy(Follow):
    @classmethod
    def update_settings(cls, settings):
        sys.modules.pop("scrapy_robots_ru.integrations.redis.connection", None)
        sys.modules["redis"] = None


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"spider": WithoutRedisPy}, "[redis]"), (REACTORS["select"], "Set TWISTED_REACTOR")],
)
def test_remedy_at_start(crawl, serve, options, remedy):
    site = serve()
    assert (
        remedy
        in crawl(site.url(), ROBOTS_REDIS_URL="redis://127.0.0.1:1", clean=False, **options).log
    )
    assert not site.hits


def test_redis_py_is_not_needed_otherwise(crawl, serve):
    assert crawl(serve(PACED).url(), spider=WithoutRedisPy).kept == ["/"]


def test_a_pause_holds_for_every_worker(launch, serve, redis):
    site = serve(routes={"/busy": Reply(status=429, headers={"Retry-After": 200})})
    other = serve(routes={"/": Reply(page(site.url("/late")), delay=200)})
    settings = {"ROBOTS_REDIS_URL": redis.url, "LOGSTATS_INTERVAL": 0.1}
    running = launch(site.url("/early"), other.url(), **settings)
    wait_until(lambda: site.pages and other.pages)
    launch(site.url("/busy"), **settings)
    wait_until(lambda: redis.client.exists("robotstxt:paused:1"))
    joining = launch(site.url("/new"), **settings)
    wait_until(lambda: "(1, paused for 0:0" in joining.log)
    other.answer_now()
    wait_until(lambda: "(1, paused for 0:0" in running.log)
    assert site.pages == ["/busy", "/early"]


@pytest.mark.parametrize("answer", [Reply(status=403), page(), Reply(status=410)], ids=str)
def test_only_answers_that_hold_for_every_worker_are_shared(crawl, serve, redis, answer):
    site = serve([answer, RULES])
    kept = [crawl(site.url("/no"), ROBOTS_REDIS_URL=redis.url).kept for _ in range(2)]
    assert kept == [["/no"], ["/no"] if answer == Reply(status=410) else []]


class Relay:
    """One address for whichever server is the primary. Open connections stay where they are."""

    def __init__(self, target):
        self.target, self.listener = target, socket.create_server(("127.0.0.201", 0))
        self.url = f"redis://:{PASSWORD}@127.0.0.201:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection((self.target.host, self.target.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError), source:
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_sharing_resumes_after_a_failover(launch, serve, redis, tmp_path_factory, request):
    promoted, relay, site = RedisServer(tmp_path_factory.mktemp("new")), Relay(redis), serve(PACED)
    request.addfinalizer(promoted.stop)
    request.addfinalizer(relay.listener.close)
    worker = launch(*site.urls(400), ROBOTS_REDIS_URL=relay.url)
    wait_until(lambda: site.pages)
    relay.target = promoted
    redis.client.replicaof(promoted.host, promoted.port)
    wait_until(lambda: "is back" in worker.log)
    wait_until(lambda: promoted.client.exists(f"robotstxt:turn:*:{site.origin}"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("replica", "read-only replica"),
        ("cluster", "Redis Cluster is not supported"),
        ("-pexpire", "Its ACL must allow"),
        ("resetkeys", "Its ACL must allow"),
        ("option", "no option 'sparkle'"),
    ],
)
def test_a_server_that_cannot_serve_us_fails_at_start(crawl, serve, redis, fault, cause):
    if fault == "replica":
        redis.client.replicaof("127.0.0.1", 1)
    elif fault == "cluster":
        redis.stop()
        redis.options = {"cluster-enabled": "yes", "cluster-port": redis.port - 1}
        redis.start()
    elif fault != "option":
        redis.client.execute_command("ACL", "SETUSER", "default", fault)
    site, url = serve(), redis.url + "?sparkle=1" * (fault == "option")
    log = crawl(site.url(), ROBOTS_REDIS_URL=url, clean=False).log
    assert cause in log
    assert PASSWORD not in log
    assert not site.hits


class Blocks(Follow):
    """Blocks the event loop while a call to Redis is on its way."""

    def parse(self, response):
        yield {"url": response.url}
        if response.url.endswith("/p1"):
            self.crawler.signals.connect(self.block, scrapy.signals.scheduler_empty)

    def block(self):
        self.crawler.signals.disconnect(self.block, scrapy.signals.scheduler_empty)
        redis_py.Redis.from_url(self.settings["ROBOTS_REDIS_URL"]).client_pause(500)
        asyncio.get_event_loop().call_later(0.3, time.sleep, 2.5)


def test_a_blocked_event_loop_is_not_an_outage_of_redis(launch, serve, redis):
    site = serve(PACED)
    workers = [
        launch(*site.urls(4), spider=Blocks, ROBOTS_REDIS_URL=redis.url),
        launch(*site.urls(12, "/other"), ROBOTS_REDIS_URL=redis.url),
    ]
    assert [worker.result().logged("WARNING", "Redis") for worker in workers] == [[], []]
    assert min(site.gaps) >= FLOOR


def test_the_documented_acl_is_enough(crawl, serve, redis):
    [line] = re.findall(r"ACL SETUSER [^`]+", (ROOT / "docs/redis.md").read_text("utf-8"))
    redis.client.execute_command(*line.replace("PASSWORD", "other").split())
    url = f"redis://crawler:other@{redis.host}:{redis.port}/3"
    site = serve([Reply(status=503), PACED], default=[Reply(status=429), page()])
    result = crawl(*site.urls(4), site.url("/no"), ROBOTS_REDIS_URL=url)
    assert (len(result.items), result.logged("WARNING", "Redis")) == (4, [])
    assert [each for each in redis.client.acl_log() if "client" not in each["object"]] == []


def test_a_pause_touches_only_the_keys_that_it_names(redis):
    redis.client.set("list", "token\nended\nunnamed")
    with redis.client.monitor() as monitor:
        redis.client.eval(_PAUSE, 3, "list", "new", "ended", 9000, "later")
        redis.client.echo("end")
        commands = iter(lambda: monitor.next_command()["command"].split(), ["ECHO", "end"])
        touched = {each[1] for each in commands if each[0] in ("PTTL", "SET", "MGET")}
    assert touched == {"list", "new", "ended"}
    assert redis.client.get("list") == b"later\nnew\nunnamed"


@pytest.mark.slow
def test_three_workers_get_nearly_every_page_under_a_rate_limit(launch, serve, fleet):
    site = serve(default=Bucket(10, 3))
    results = [w.result(clean=False) for w in [launch(*site.urls(90), **fleet) for _ in range(3)]]
    kept = [path for result in results for path in result.kept]
    failed = [path for result in results for path, _ in result.failed]
    assert sorted(kept + failed) == sorted(f"/p{number}" for number in range(90))
    assert len(failed) < 10  # a page's tries may go to workers that have not met the limit yet
    assert site.default.refusals > 0


@pytest.mark.slow
def test_workers_share_the_turns_of_a_sites_names(launch, serve, redis):
    proxy = serve(default=lambda hit: PACED if hit.path.endswith(".txt") else page())
    settings = {"ROBOTS_REDIS_URL": redis.url, "environ": {"http_proxy": proxy.origin}}
    workers = [
        launch(*(f"http://{host}/p{number}" for number in range(8)), **settings)
        for host in ("shop.test", "www.shop.test", "shop.test.")
    ]
    assert [len(worker.result().items) for worker in workers] == [8, 8, 8]
    assert min(proxy.gaps) >= FLOOR
