"""The dry run, the report, the signal and the summary."""

import gzip
import hashlib
import json
from datetime import datetime
from pathlib import Path

import pytest

from scrapy_robots_ru import robots_dropped
from tests.support.crawl import Follow, wait_until
from tests.support.reports import RULES, rows, site_with_drops
from tests.support.site import HANG, page, redirect, tag


@pytest.fixture
def site(serve):
    return site_with_drops(serve)


def test_report_explains_each_drop(crawl, site, tmp_path):
    report = {"ROBOTS_REPORT": str(tmp_path / "robots-%(name)s.jsonl")}
    result = crawl(site.url(), ROBOTS_UNREACHABLE_WAIT=0, REFERRER_POLICY="no-referrer", **report)
    written = rows(tmp_path / "robots-follow.jsonl")
    assert written == result.records
    by_reason = {row["reason"]: row for row in written}
    forbidden = by_reason["disallow"]
    fetched, dropped = (
        datetime.fromisoformat(forbidden.pop(k)) for k in ("robots_fetched_at", "time")
    )
    assert site.robots_hits[0].time - 1 < fetched.timestamp() <= dropped.timestamp()
    assert forbidden == {
        "version": 1,
        "reason": "disallow",
        "url": site.url("/no"),
        "page": site.url(),
        "agent": "Webalta",
        "group": "*",
        "rule": "Disallow: /no",
        "line": 2,
        "robots_sha256": hashlib.sha256(RULES.encode()).hexdigest(),
        "clean_url": None,
        "cause": None,
        "dry_run": False,
        "spider": "follow",
        "run": written[0]["run"],
    }
    assert by_reason["unreachable"]["cause"] == "HTTP 503"
    assert (by_reason["noindex"]["rule"], by_reason["noindex"]["line"]) == (tag("noindex"), 2)
    assert by_reason["nofollow"]["rule"] == "X-Robots-Tag: nofollow"
    assert by_reason["nofollow"]["page"] == site.url("/closed")
    assert len(result.logged("INFO", "Robots summary: dropped 4 (")) == 1
    assert f"Disallow: /no at {site.origin} (1)" in result.log


def test_report_appends_even_after_a_cut_line(crawl, serve, tmp_path):
    site, report = serve(RULES), tmp_path / "100% report.jsonl"
    report.write_text('{"version": 1, "ti')
    for path in ("/no1", "/no2"):
        crawl(site.url(path), ROBOTS_REPORT=report)
    later = report.read_text().splitlines()[1:]
    assert [json.loads(line)["url"] for line in later] == [site.url("/no1"), site.url("/no2")]


def test_a_compressed_report_in_a_new_folder_survives_a_kill(launch, crawl, serve, tmp_path):
    site, report = serve(RULES, {"/slow": HANG}), tmp_path / "new/folder/report.jsonl.gz"
    doomed = launch(site.url("/no1"), site.url("/slow"), ROBOTS_REPORT=report)
    wait_until(lambda: report.exists() and report.stat().st_size)
    doomed.kill()
    crawl(*site.urls(200, "/no"), ROBOTS_REPORT=report)
    written = [json.loads(line) for line in gzip.decompress(report.read_bytes()).splitlines()]
    assert (len(written), len({row["run"] for row in written})) == (201, 2)
    assert report.stat().st_size < 30 * 201


@pytest.mark.parametrize("name", ["crawl0.log/report.jsonl", ".", "%(nothing)s.jsonl"])
def test_unwritable_report_fails_at_start(crawl, site, tmp_path, name):
    result = crawl(site.url(), ROBOTS_REPORT=str(tmp_path / name), clean=False)
    assert "SettingError: ROBOTS_REPORT = " in result.log
    assert not site.hits


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_full_disk_leaves_enforcement_on(crawl, serve):
    site = serve(RULES)
    result = crawl(*site.urls(5, "/no"), site.url(), ROBOTS_REPORT="/dev/full", clean=False)
    assert len(result.logged("ERROR")) == 1
    assert site.pages == ["/"]


def test_text_from_the_site_stays_text(crawl, serve, tmp_path):
    site = serve(routes={"/": tag("noindex,\x1b[2J\n%s\u202e\x9b")})
    result = crawl(site.url(), ROBOTS_REPORT=tmp_path / "report")
    assert not set("\x1b\u202e\x9b") & set(result.log + rows(tmp_path / "report")[0]["rule"])
    assert "\\n%s" in result.log


class Listens(Follow):
    async def start(self):
        self.crawler.signals.connect(self.dropped, robots_dropped)
        async for request in super().start():
            yield request

    def dropped(self, record, request, item, spider):
        self.result.notes.append((record["reason"], request and request.url, item, spider.name))


def test_signal_carries_what_was_dropped(crawl, site):
    notes = crawl(site.url("/no"), site.url("/hidden"), spider=Listens).notes
    assert sorted(notes) == [
        ("disallow", site.url("/no"), None, "follow"),
        ("noindex", None, {"url": site.url("/hidden")}, "follow"),
    ]


class ExportsMeta(Follow):
    def parse(self, response):
        self.result.notes += [key for key in response.meta if "robots" in key]
        yield from super().parse(response)


@pytest.mark.virtual
def test_meta_has_no_source_page_where_referer_says_the_same(crawl, serve):
    site = serve(
        RULES, {"/a": page("/b", "/moved", "/no1"), "/moved": redirect("http://site1.test/no2")}
    )
    result = crawl("https://site1.test/a", spider=ExportsMeta)
    assert (result.kept, result.notes) == (["/a", "/b"], [])
    assert [record["page"] for record in result.records] == ["https://site1.test/a"] * 2
    assert site.pages == ["/a", "/b", "/moved"]
