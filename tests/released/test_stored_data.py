"""What release 0.1.0 (4d7b7d1) stored opens whole. write.py made the files."""

import base64
import json
import shutil
import time

import pytest
import scrapy

from .write import HERE, QUEUES, shop

WAITING = ["/clean", "/hidden", *(f"/p{number}" for number in range(6))]


@pytest.mark.virtual
@pytest.mark.parametrize("queue", QUEUES)
def test_jobdir(crawl, world, tmp_path, queue):
    written_with = "2.19" if scrapy.version_info >= (2, 19) else "2.14"
    job = shutil.copytree(HERE / f"jobdir-{queue}-{written_with}", tmp_path / "job")
    site = shop(world)
    result = crawl(site.url(), JOBDIR=str(job), SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}")
    assert site.pages == WAITING
    assert min(site.gaps) >= 100
    assert result.dropped == [("noindex", "/hidden")]


@pytest.mark.virtual
def test_requests_in_redis(crawl, world, redis):
    queued = json.loads((HERE / "redis.json").read_text())["requests"]
    redis.client.zadd("follow:requests", {base64.b64decode(k): v for k, v in queued.items()})
    site = shop(world)
    assert crawl(**redis.scheduler).errors == []
    assert site.pages == WAITING


def test_rules_in_redis(crawl, serve, redis):
    site = serve()
    entry = json.loads(json.loads((HERE / "redis.json").read_text())["rules"])
    redis.client.set(f"robotstxt:rules:{site.origin}", json.dumps(entry | {"time": time.time()}))
    assert crawl(site.url("/no"), site.url("/a"), ROBOTS_REDIS_URL=redis.url).kept == ["/a"]
    assert not site.robots_hits


@pytest.mark.virtual
def test_report_goes_on_in_the_same_form(crawl, world, tmp_path):
    def timeless(lines):
        rows = [json.loads(line) | {"time": 0, "robots_fetched_at": 0} for line in lines]
        return sorted(([row[field] for field in json.loads(old[0])] for row in rows), key=str)

    report = shutil.copy(HERE / "report.jsonl", tmp_path / "report.jsonl")
    old = report.read_text().splitlines()
    crawl(shop(world).url(), ROBOTS_REPORT=report, ROBOTS_CLEAN_PARAM=True, CLOSESPIDER_TIMEOUT=50)
    lines = report.read_text().splitlines()
    assert len(old) == 3
    assert lines[:3] == old
    assert timeless(lines[3:]) == timeless(old)
