"""The evidence for what was kept."""

import json
import resource
import signal
from hashlib import sha256

import pytest

from tests.support.crawl import Follow, path_of
from tests.support.site import Reply, page, redirect, rules, tag

RULES = rules("Disallow: /no", "Allow: /no/but")


def records(folder):
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    return sorted(map(json.loads, lines), key=lambda record: record["url"])


@pytest.mark.virtual
def test_a_record_for_each_page_that_was_kept(crawl, serve, tmp_path):
    routes = {"/hidden": tag("noindex"), "/ai": tag("noai"), "/old": redirect("/no/but")}
    site = serve(RULES, routes | {"/gone": Reply(status=404), "/": page(*routes, "/no", "/gone")})
    start = site.url().replace("//", "//user:secret@")
    site.routes["/.well-known/tdmrep.json"] = "[]"
    result = crawl(start, ROBOTS_AUDIT=tmp_path / "a/%(name)s", ROBOTS_PURPOSE="ai-train")
    home, kept = records(tmp_path / "a/follow")
    assert kept.pop("robots_fetched_at") <= kept.pop("time")
    assert kept == {
        "version": 1,
        "url": site.url("/no/but"),
        "agent": "Webalta",
        "also_obey": [],
        "purposes": ["ai-train"],
        "group": "*",
        "rule": "Allow: /no/but",
        "line": 3,
        "exemptions": [],
        "robots_status": 200,
        "robots_unreadable": None,
        "robots_sha256": sha256(RULES.encode()).hexdigest(),
        "dry_run": False,
        "spider": "follow",
        "run": result.records[0]["run"],
        "body_sha256": sha256(page().encode()).hexdigest(),
        "tdmrep_sha256": sha256(b"[]").hexdigest(),
        "tdmrep_unreadable": None,
    }
    assert (tmp_path / f"a/follow/{kept['tdmrep_sha256']}.json").read_text() == "[]"
    assert (home["url"], home["rule"]) == (site.url(), None)
    assert (tmp_path / f"a/follow/{kept['robots_sha256']}.txt").read_text() == RULES


@pytest.mark.virtual
def test_exemptions_and_unreadable_files_are_named(crawl, serve, tmp_path):
    site, own, walled = serve(RULES, {"/b": tag("noindex")}), serve(RULES), serve(Reply(status=403))
    starts = [
        {"url": site.url("/b"), "meta": {"dont_obey_meta_robots": True}},
        {"url": site.url("/no"), "meta": {"dont_obey_robotstxt": True}},
    ]
    settings = {"ROBOTS_AUDIT": tmp_path, "ROBOTS_SITES": {own.host: {"robotstxt": False}}}
    crawl(*starts, own.url("/no"), walled.url(), **settings)
    assert [
        (r["exemptions"], r["robots_status"], r["robots_unreadable"]) for r in records(tmp_path)
    ] == [
        (["dont_obey_meta_robots"], 200, None),
        (["dont_obey_robotstxt"], None, None),
        ([f"ROBOTS_SITES: {own.host} (no robots.txt)"], None, None),
        ([], 403, "HTTP 403"),
    ]


@pytest.mark.virtual
def test_page_rules_that_are_off_are_named(crawl, serve, tmp_path):
    crawl(serve(default=tag("noindex")).url(), ROBOTS_AUDIT=tmp_path, ROBOTS_META_ENABLED=False)
    assert [record["exemptions"] for record in records(tmp_path)] == [["ROBOTS_META_ENABLED"]]


def test_workers_and_resumes_add_to_one_folder(launch, crawl, serve, tmp_path):
    site, folder = serve(RULES), tmp_path / "audit"
    for worker in [launch(*site.urls(30, f"/{n}-"), ROBOTS_AUDIT=folder) for n in range(3)]:
        worker.result()
    crawl(site.url("/later"), ROBOTS_AUDIT=folder)
    assert [path_of(record["url"]) for record in records(folder)] == site.pages
    assert sorted(path.suffix for path in folder.iterdir()) == [".jsonl"] * 4 + [".txt"]


class HasLittleDisk(Follow):
    async def start(self):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        async for request in super().start():
            yield request

    def parse(self, response):
        pass


@pytest.mark.parametrize(("padding", "count"), [(200_000, 2), (0, 12)])
def test_a_full_disk_leaves_enforcement_on(crawl, serve, tmp_path, padding, count):
    site = serve(RULES + "#" * padding)
    starts = [{"url": site.url(f"/{n}#" + "a" * 10_000)} for n in range(count)]
    settings = {"ROBOTS_AUDIT": tmp_path / "audit", "LOG_LEVEL": "ERROR", "URLLENGTH_LIMIT": 0}
    result = crawl(*starts, site.url("/no"), spider=HasLittleDisk, clean=False, **settings)
    assert len(result.logged("ERROR", "ROBOTS_AUDIT: cannot write")) == 1
    assert site.pages == sorted(f"/{n}" for n in range(count))
    assert not list(tmp_path.glob("audit/.*"))


def test_a_folder_that_cannot_be_made_fails_at_start(crawl, serve, tmp_path):
    (tmp_path / "file").touch()
    site = serve()
    log = crawl(site.url(), ROBOTS_AUDIT=str(tmp_path / "file/audit"), clean=False).log
    assert "SettingError: ROBOTS_AUDIT = " in log
    assert not site.hits
