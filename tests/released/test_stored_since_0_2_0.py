"""What 0.2.0 (d98fe44), 0.3.0 (a7f5a2d), 0.4.0 (bb846db) and 0.5.0 (e99e684) stored opens whole.

write_since_0_2_0.py made it.
"""

import base64
import gzip
import json
import shutil

import pytest
import scrapy

from tests.support.crawl import Follow, wait_until
from tests.support.process import SCRAPY, run
from tests.support.site import Reply, rules

from .write import QUEUES
from .write_since_0_2_0 import HERE, PATHS, REPORTS, sites

WRITTEN_WITH = "2.19" if scrapy.version_info >= (2, 19) else "2.14"


@pytest.fixture(params=REPORTS)
def release(request):
    return HERE / request.param


def assert_whole(paced, opened, down, paused):
    assert paced.pages == opened.pages == down.pages == paused.pages == PATHS
    assert min(paced.gaps) >= 100


@pytest.mark.virtual
@pytest.mark.parametrize("queue", QUEUES)
def test_jobdir(crawl, world, tmp_path, release, queue):
    job = shutil.copytree(release / f"jobdir-{queue}-{WRITTEN_WITH}", tmp_path / "job")
    paced, *_, paused = every = sites(world)
    world.now = 70
    crawl(JOBDIR=str(job), SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}")
    assert_whole(*every)
    assert paced.page_hits[0].time > 100  # its last turn and the pause still hold
    assert paused.page_hits[0].time > 250


def restore(redis, stored):
    for key, queued in stored["queues"].items():
        redis.client.zadd(key, {base64.b64decode(data): score for data, score in queued.items()})
    redis.client.hset("follow:requests:waiting:1", mapping=stored["counts"])


@pytest.mark.slow
@pytest.mark.virtual
def test_backlogs_in_redis(crawl, world, redis, release):
    restore(redis, json.loads((release / "redis.json").read_text()))
    every = sites(world)
    crawl(**redis.scheduler)
    assert_whole(*every)
    assert redis.client.keys("follow:requests*") == []


class ExportsMeta(Follow):
    def parse(self, response):
        yield {"url": response.url, "meta": dict(response.meta)}


@pytest.mark.virtual
@pytest.mark.parametrize("place", ["jobdir", "redis"])
def test_requests_with_the_private_keys_of_0_4_0(crawl, world, tmp_path, request, place):
    if place == "jobdir":
        job = shutil.copytree(HERE / f"0.4.0/jobdir-private-keys-{WRITTEN_WITH}", tmp_path / "job")
        stored = b"".join(path.read_bytes() for path in job.rglob("*") if path.is_file())
        settings = {"JOBDIR": str(job)}
    else:
        entries = json.loads((HERE / "0.4.0/redis.json").read_text())["private keys"]
        stored = b"".join(base64.b64decode(data) for q in entries["queues"].values() for data in q)
        restore(redis := request.getfixturevalue("redis"), entries)
        settings = redis.scheduler
    assert b"_robots_refunds" in stored
    assert b"_robots_source_page" in stored

    linking = world.serve(rules("Disallow: /no"), host="linking.test")
    refusing = world.serve(host="refusing.test")
    world.now = 300
    refusing.default = [Reply(status=429, headers={"Retry-After": 5}), Reply()]
    result = crawl(spider=ExportsMeta, **settings)

    metas = {item["url"]: item["meta"] for item in result.items}
    assert metas.keys() == {linking.url("/p0"), refusing.url("/p0")}
    assert metas[refusing.url("/p0")]["own"] == 1
    assert refusing.gaps[0] < 5  # its stored key says that it has asked for a wait before
    assert [key for meta in metas.values() for key in meta if key.startswith("_robots")] == []
    [record] = result.records
    assert (record["url"], record["page"]) == (linking.url("/no"), linking.url())


def test_a_pause_in_redis(launch, serve, redis):
    site = serve()
    key = f"robotstxt:pause:1:{site.origin}"
    redis.client.set(key, "", px=200_000)
    redis.client.set("robotstxt:paused:1", f"token\n{key}", px=200_000)
    running = launch(site.url(), ROBOTS_REDIS_URL=redis.url, LOGSTATS_INTERVAL=0.1)
    wait_until(lambda: "(1, paused for 0:0" in running.log)
    assert site.pages == []


@pytest.mark.virtual
def test_an_audit_goes_on_with_every_field(crawl, world, tmp_path, release):
    def home(path):
        varying = dict.fromkeys(("time", "robots_fetched_at", "run"))
        return json.loads(path.read_text().splitlines()[0]) | varying

    folder = shutil.copytree(release / "audit", tmp_path / "audit")
    [old] = folder.glob("*.jsonl")
    crawl(sites(world)[1].url(), ROBOTS_AUDIT=folder)
    [new] = set(folder.glob("*.jsonl")) - {old}
    assert home(old).items() <= home(new).items()


@pytest.mark.slow
def test_the_reports_of_several_releases_are_read(tmp_path, release):
    files = release / REPORTS[release.name], HERE / "report.jsonl"
    done = run(SCRAPY, "robots", "report", *files, "--json", cwd=tmp_path)
    assert [(row["site"], row["reason"]) for row in map(json.loads, done.stdout.splitlines())] == [
        *(("http://paced.test", reason) for reason in ("disallow", "noindex")),
        *(("http://shop.test", reason) for reason in ("clean_param", "disallow", "noindex")),
    ]


@pytest.mark.virtual
def test_a_plain_report_named_gz_stays_plain(crawl, world, tmp_path):
    report = shutil.copy(HERE / "0.2.0/report.jsonl", tmp_path / "report.gz")
    crawl(sites(world)[0].url("/no"), ROBOTS_REPORT=report)
    assert len([json.loads(line) for line in report.read_text().splitlines()]) == 3


@pytest.mark.virtual
def test_a_gzipped_report_goes_on(crawl, world, tmp_path):
    report = shutil.copy(HERE / "0.3.0/report.jsonl.gz", tmp_path / "report.gz")
    crawl(sites(world)[0].url("/no"), ROBOTS_REPORT=report)
    old, _, new = map(json.loads, gzip.decompress(report.read_bytes()).splitlines())
    assert list(old) == list(new)


@pytest.mark.parametrize("written_by", ["0.3.0", "0.4.0"])
@pytest.mark.parametrize("host", ["shop.test", "www.shop.test"])
def test_a_sites_turn_in_redis(launch, serve, redis, host, written_by):
    stored = json.loads((HERE / written_by / "redis.json").read_text())
    for key, (value, left) in stored["turns"].items():
        redis.client.set(key, value, px=left)
    proxy = serve(default=rules("Crawl-delay: 100"))
    start = {"url": f"http://{host}/", "meta": {"proxy": proxy.origin}}
    running = launch(start, ROBOTS_REDIS_URL=redis.url, LOGSTATS_INTERVAL=0.1)
    wait_until(lambda: running.log.count("at its Crawl-delay") > 5)
    assert [hit.path for hit in proxy.hits] == [f"http://{host}/robots.txt"]
