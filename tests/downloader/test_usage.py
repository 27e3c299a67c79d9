"""ROBOTS_PURPOSE in real crawls."""

import json

import pytest

from tests.support import shared
from tests.support.crawl import path_of
from tests.support.media import Media, image
from tests.support.site import HANG, Reply, chain, page, redirect, rules, tag
from tests.support.virtual import REFUSED, During

TDMREP = "/.well-known/tdmrep.json"
RESERVED = json.dumps([{"location": "/p", "tdm-reservation": 1}])


@pytest.mark.parametrize("purpose", ["search", "ai-input", "ai-train", "tdm", None])
def test_shared_cases(crawl, serve, purpose):
    cases = [c for c in shared.cases("cases/usage.jsonl") if purpose in (c["purpose"], None)]
    urls, sites = {}, []
    for case in cases:
        headers = dict(line.split(": ", 1) for line in case.get("headers", ()))
        routes = {TDMREP: case.get("tdmrep", Reply(status=404))}
        answer = Reply(case.get("html", page()), headers=headers)
        sites.append(serve(case.get("robots"), routes, default=answer))
        urls[case["name"]] = sites[-1].url(path_of(case["url"]))
    result = crawl(*urls.values(), ROBOTS_PURPOSE=purpose)
    kept = {name: {"url": url} in result.items for name, url in urls.items()}
    if purpose:
        assert kept == {case["name"]: case["allowed"] for case in cases}
        assert len(result.records) == len(cases) - len(result.items) > 0
    else:
        assert {record["reason"] for record in result.records} == {"disallow"}
    assert any(TDMREP in site.pages for site in sites) is (purpose not in ("search", None))


@pytest.mark.virtual
@pytest.mark.parametrize("settings", [{}, {"ROBOTS_META_ENABLED": False}, {"ROBOTS_DRY_RUN": True}])
def test_robots_txt_stops_the_request_and_a_page_only_its_items(crawl, serve, settings):
    routes = {"/": page("/closed", "/open", "/p", head="\n" + tag("noai")), TDMREP: RESERVED}
    site = serve(rules("Content-Usage: /closed train-ai=n"), routes)
    result = crawl(site.url(), ROBOTS_PURPOSE="search, ai-train", **settings)
    assert sorted((each["reason"], each["rule"], each["line"]) for each in result.records) == [
        ("usage", tag("noai"), 2),
        ("usage", "Content-Usage: /closed train-ai=n", 2),
        ("usage", "tdmrep.json: /p has tdm-reservation 1", None),
    ]
    assert result.stats["robotstxt/usage"] == 3
    if "ROBOTS_DRY_RUN" in settings:
        assert len(result.items) == 4
    else:
        assert (result.kept, result.failed) == (["/open"], [("/closed", "RobotsForbidden")])


@pytest.mark.virtual
def test_tdmrep_json_is_fetched_once_first_and_in_turn(crawl, serve, reactor):
    routes = {TDMREP: redirect("/moved"), "/moved": [Reply(status=500), RESERVED]}
    site, other = serve(rules("Crawl-delay: 10"), routes), serve(routes=chain(9))
    result = crawl(*site.urls(20), site.url("/a"), other.url("/0"), ROBOTS_PURPOSE="tdm", **reactor)
    assert [hit.path for hit in site.page_hits[:5]] == [TDMREP, "/moved"] * 2 + ["/p0"]
    assert (len(site.pages), len(result.items), result.stats["robotstxt/request_count"]) == (
        25,
        10,
        2,
    )
    assert 10 <= min(site.gaps) <= max(site.gaps) < 10.1
    assert other.hits[-1].time < 2


@pytest.mark.virtual
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_file_that_cannot_be_had_reserves_nothing(crawl, serve, dry_run):
    closed = serve(rules("Disallow: /.well"), {TDMREP: RESERVED})
    moved = serve(rules("Disallow: /no"), {TDMREP: redirect("/no"), "/no": RESERVED})
    failing = [serve(routes={TDMREP: answer}) for answer in (Reply(status=503), HANG)]
    starts = [site.url("/p") for site in (closed, moved, *failing)]
    result = crawl(*starts, ROBOTS_PURPOSE="tdm", ROBOTS_DRY_RUN=dry_run)
    assert (len(result.items), result.records, result.stats["robotstxt/tdmrep_failed"]) == (
        4,
        [],
        2,
    )
    assert (closed.pages, moved.pages) == (["/p"], [TDMREP, "/p"])
    assert [site.pages.count(TDMREP) for site in failing] == [9, 2]


@pytest.mark.virtual
def test_a_stop_while_it_is_on_its_way_loses_nothing(crawl, serve, tmp_path):
    site = serve(routes={TDMREP: [HANG, RESERVED]})
    settings = {"ROBOTS_PURPOSE": "tdm", "JOBDIR": str(tmp_path / "job")}
    assert crawl(*site.urls(12), CLOSESPIDER_TIMEOUT=5, **settings).errors == []
    assert crawl(**settings).stats["robotstxt/usage"] == 12


@pytest.mark.virtual
def test_site_settings_and_also_obey(crawl, serve):
    robots = rules("Content-Signal: ai-train=no")
    own = serve(robots, {TDMREP: RESERVED}, default=tag("noai"))
    other = serve(rules("Disallow: /p0", agent="GPTBot"))
    sites = {own.host: {"robotstxt": False, "page_rules": False}}
    options = {"ROBOTS_PURPOSE": '["ai-train"]', "ROBOTS_ALSO_OBEY": "GPTBot,CCBot"}
    result = crawl(own.url("/p"), *other.urls(2), ROBOTS_SITES=sites, **options)
    assert (result.kept, len(own.hits)) == (["/p", "/p1"], 1)
    assert [(each["reason"], each["group"]) for each in result.records] == [("disallow", "GPTBot")]


def test_workers_share_tdmrep_json(crawl, serve, redis):
    site = serve(routes={TDMREP: RESERVED})
    for url in site.urls(2):
        assert crawl(url, ROBOTS_PURPOSE="tdm", ROBOTS_REDIS_URL=redis.url).kept == []
    assert site.pages == [TDMREP, "/p0", "/p1"]


def test_files_that_refuse_are_not_stored(crawl, serve, tmp_path):
    routes = {"/a": image(**{"X-Robots-Tag": "noimageai"}), "/b": image(), "/p": image()}
    site = serve(routes=routes | {"/": page(*routes), TDMREP: RESERVED})
    pipeline = {"ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1}}
    folders = {"IMAGES_STORE": str(tmp_path / "store"), "ROBOTS_AUDIT": tmp_path / "audit"}
    result = crawl(  # older pipelines log an error for each file that they do not get
        site.url(), spider=Media, ROBOTS_PURPOSE="ai-train", clean=False, **pipeline, **folders
    )
    assert [each["url"] for each in result.items[0]["images"]] == [site.url("/b")]
    assert result.dropped == [("usage", "/a"), ("usage", "/p")]
    (audit,) = tmp_path.glob("audit/*.jsonl")
    assert [path_of(json.loads(line)["url"]) for line in audit.open()] == ["/", "/b"]


@pytest.mark.virtual
def test_also_obey_holds_for_tags_and_headers(crawl, serve):
    routes = {
        "/tag": tag("noindex", "CCBot"),
        "/header": Reply(page(), headers={"X-Robots-Tag": "ccbot: none"}),
        "/other": tag("noindex", "GPTBot"),
    }
    urls = list(map(serve(routes=routes).url, routes))
    assert crawl(*urls, ROBOTS_ALSO_OBEY="CCBot").kept == ["/other"]
    assert len(crawl(*urls).kept) == 3


@pytest.mark.virtual
@pytest.mark.parametrize(
    ("purpose", "kept"),
    [
        ("search", ["/noml", "/reference"]),
        ("tdm", ["/noml", "/reference"]),
        ("ai-train", ["/reference"]),
        ("ai-input", ["/header", "/immediate", "/reference"]),
    ],
)
def test_noml_and_use(crawl, serve, purpose, kept):
    immediate = "search=yes, ai-train=yes, use=immediate"
    robots = rules(f"Content-Signal: /imm {immediate}", "Content-Signal: /ref use=reference")
    routes = {"/noml": tag("NoML"), "/header": Reply(page(), headers={"Content-Signal": immediate})}
    site = serve(robots, routes)
    starts = map(site.url, [*routes, "/immediate", "/reference"])
    assert crawl(*starts, ROBOTS_PURPOSE=purpose).kept == kept


@pytest.mark.slow
@pytest.mark.virtual
@pytest.mark.parametrize("seconds", [3, 110])
@pytest.mark.parametrize("fault", [Reply(status=503), REFUSED], ids=["503", "refused"])
def test_a_passing_outage_of_tdmrep_json_is_waited_out(crawl, serve, time_alone, seconds, fault):
    alone = time_alone(20, latency=0.1)
    site = serve(routes={TDMREP: During(0, seconds, fault, RESERVED)})
    healthy = serve(routes=chain(20), latency=0.1)
    result = crawl(*site.urls(50), healthy.url("/0"), ROBOTS_PURPOSE="ai-train")
    assert (len(result.items), result.stats["robotstxt/usage"], result.errors) == (20, 50, [])
    assert healthy.hits[-1].time < alone + 1.2


@pytest.mark.virtual
@pytest.mark.parametrize("unreadable", ["allow", "forbid"])
def test_after_a_long_one_it_is_tried_again(crawl, serve, tmp_path, unreadable):
    routes = {TDMREP: During(0, 300, Reply(status=503), '[{"tdm-reservation": 1}]')}
    site = serve(routes=routes | chain(40), latency=10)
    settings = {"ROBOTS_UNREADABLE": unreadable, "ROBOTS_AUDIT": tmp_path / "audit"}
    result = crawl(site.url("/0"), ROBOTS_PURPOSE="tdm", **settings)
    audit = [json.loads(line) for path in tmp_path.glob("audit/*.jsonl") for line in path.open()]
    assert len(result.items + result.records) == 40
    assert "has tdm-reservation 1" in result.records[-1]["rule"]
    if unreadable == "allow":
        assert 10 < len(audit) == len(result.items) < 25
        assert {record["tdmrep_unreadable"] for record in audit} == {"HTTP 503"}
    else:
        assert audit == result.items == []
        assert result.records[0]["rule"] == "tdmrep.json is unreadable: HTTP 503"


@pytest.mark.virtual
def test_tdmrep_json_expires_with_robots_txt_and_its_last_good_copy_holds(crawl, serve):
    site = serve(rules("Crawl-delay: 10"), {TDMREP: ["[]", RESERVED, Reply(status=503)]})
    result = crawl(*site.urls(30), ROBOTS_PURPOSE="tdm", ROBOTS_CACHE_TTL=95)
    assert result.kept == [f"/p{number}" for number in range(9)]
    assert (len(result.records), min(site.gaps) >= 10) == (21, True)
    assert "robotstxt/tdmrep_failed" not in result.stats
