"""The installed `scrapy robots`, as a subprocess."""

import json
import subprocess
from datetime import datetime, timezone
from hashlib import sha256

import pytest

from tests.support.process import SCRAPY, run
from tests.support.site import RESET, Reply, page, redirect, rules, tag

RULES = rules("Disallow: /") + rules(
    "Disallow: /корзина", "Crawl-delay: 0.1", "Clean-param: ref", agent="Webalta"
)
AGENT = ("--agent", "Webalta")


@pytest.fixture
def robots(tmp_path):
    (tmp_path / "draft.txt").write_text(RULES, encoding="utf-8")
    return lambda *args, **options: run(SCRAPY, "robots", *args, cwd=tmp_path, **options)


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_check_json(robots, serve):
    site = serve(RULES)
    stdin = f"\ufeff{site.url('/корзина')}\r\n\r\n"
    done = robots("check", site.url("/a"), "-", *AGENT, "--json", stdin=stdin)
    common = {"group": "Webalta", "crawl_delay": 0.1}
    common |= {"robots_status": 200, "robots_sha256": sha256(RULES.encode()).hexdigest()}
    rows = objects(done)
    assert {datetime.fromisoformat(row.pop("robots_fetched_at")).tzinfo for row in rows} == {
        timezone.utc
    }
    assert [row.pop("verdict") for row in rows] == ["allowed", "forbidden"]
    assert [row.pop("action") for row in rows] == ["keep", "purge"]
    assert [row.pop("reason") for row in rows] == [None, "disallow"]
    assert rows == [
        {"url": site.url("/a"), "allowed": True, "rule": None, "line": None, **common},
        {
            "url": site.url("/корзина"),
            "allowed": False,
            "rule": "Disallow: /корзина",
            "line": 4,
            **common,
        },
    ]
    assert (done.returncode, done.stderr) == (1, "")
    assert [hit.path for hit in site.hits] == ["/robots.txt"]


def test_check_a_draft_offline(robots):
    urls = ["http://u:secret@xn--e1afmkfd.invalid/%EA%EE%F0%E7%E8%ED%E0", "/a?ref=1&b"]
    assert robots("check", *urls, "--robots", "draft.txt", *AGENT).stdout.splitlines() == [
        "Agent: Webalta",
        "VERDICT    URL                            GROUP    DELAY  RULE",
        "forbidden  http://пример.invalid/корзина  Webalta  0.1 s  line 4: Disallow: /корзина",
        "allowed    /a?ref=1&b                     Webalta  0.1 s  -",
        "           Clean-param: /a?b (if ROBOTS_CLEAN_PARAM is on)",
    ]


def test_the_table_and_the_totals_of_pages(robots, serve):
    site = serve(rules("Disallow: /d"), {"/b": redirect("/a", 301), "/c": tag("noindex")})
    done = robots("check", *map(site.url, ["/a", "/a", "/b", "/c", "/d"]), "--page")
    table = [line.split() for line in done.stdout.splitlines()[1:] if not line.startswith(" ")]
    assert [cells[4:6] for cells in table] == [
        ["ACTION", "REASON"],
        ["keep", "-"],
        ["keep", "-"],
        ["keep", "moved"],
        ["purge", "noindex"],
        ["purge", "disallow"],
    ]
    totals = "5 checked: 2 keep, 1 keep (moved), 1 purge (disallow), 1 purge (noindex)\n"
    assert done.stderr == totals


@pytest.mark.slow
def test_check_pages(robots, serve):
    site = serve(
        RULES,
        {
            "/a": tag("noindex, \x1b[2J"),
            "/b": redirect("/%D0%BA%D0%BE%D1%80%D0%B7%D0%B8%D0%BD%D0%B0"),
        },
    )
    done = robots("check", site.url("/a"), "--page", *AGENT)
    assert done.returncode == 0
    assert 'noindex: <meta name="robots" content="noindex, \\x1b[2J">' in done.stdout
    assert "\x1b" not in done.stdout
    done = robots("check", site.url("/b"), site.url("/корзина"), "--page", "--json", *AGENT)
    assert objects(done)[0]["page"] == {"forbidden_by": "Disallow: /корзина (line 4)"}
    assert site.pages == ["/a", "/b"]


def test_check_uses_the_project(robots, serve, tmp_path):
    site, proxy = serve(), serve()
    proxy.routes[site.url("/robots.txt")] = RULES
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    (tmp_path / "project.py").write_text(
        f"""
class Proxy:
    def process_request(self, request):
        request.meta["proxy"] = {proxy.origin!r}
DOWNLOADER_MIDDLEWARES = {{"project.Proxy": 350}}
USER_AGENT = "Webalta Crawler/2.0"
DEFAULT_REQUEST_HEADERS = {{"From": "bot@example.ru"}}
FEEDS = {{"items.json": {{"format": "json"}}}}
ROBOTS_SUMMARY = "summary.jsonl"
ROBOTS_REPORT, JOBDIR, LOG_FILE, LOG_STDOUT = "report.jsonl", "job", "log", True
"""
    )
    done = robots("check", site.url("/a"), "--json")
    assert (done.returncode, objects(done)[0]["group"]) == (0, "Webalta")
    assert (site.hits, proxy.hits[0].headers["From"]) == ([], "bot@example.ru")
    assert not any(
        (tmp_path / name).exists() for name in ("items.json", "report.jsonl", "job", "log")
    )


@pytest.mark.slow
def test_lint(robots, serve, tmp_path):
    done = robots("lint", serve(RULES).url("/any"), "--json", *AGENT)
    assert done.returncode == 1
    assert [(each["line"], each["code"], each["severity"]) for each in objects(done)] == [
        (2, "ignored-by-agent", "note"),
        (4, "raw-cyrillic", "warning"),
    ]
    assert set(objects(done)[0]) == {"line", "code", "severity", "message"}
    (tmp_path / "clean.txt").write_text(rules("Disallow: /a") + rules("Disallow:", agent="Webalta"))
    assert robots("lint", "clean.txt", *AGENT).returncode == 0
    assert robots("lint", "clean.txt").stdout == "No findings.\n"


def test_a_terminal_without_cyrillic(robots):
    done = robots("check", "/корзина", "--robots", "draft.txt", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "expected check"),
        (["check"], "expected check"),
        (["check", "example.ru"], "not an http"),
        (["check", "{down}", "--what"], "--what"),
        (["check", "{down}", "--agent", "Бот"], "--agent"),
        (["check", "{down}", "-s", "ROBOTS_MAX_HELD=x"], "ROBOTS_MAX_HELD"),
        (["check", "/a", "--robots", "missing.txt"], "missing.txt"),
        (["check", "{down}", "--purpose", "all"], "any of search, ai-input"),
        (["lint", "."], "cannot read"),
        (["lint", "draft.txt", "--problems"], "not to lint"),
        (["report"], "expected check"),
        (["report", "missing.jsonl"], "cannot read missing.jsonl"),
        (["report", "draft.txt", "--page"], "not to report"),
        (["check", "{down}", "{down}b"], "HTTP 503"),
        (["lint", "{down}"], "HTTP 503"),
    ],
)
@pytest.mark.slow
def test_errors_are_one_line_and_status_2(robots, serve, args, cause):
    site = serve(Reply(status=503))
    done = robots(*(arg.format(down=site.url()) for arg in args))
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert len(site.hits) <= 1


def test_a_bad_line_costs_only_its_own_row(serve, tmp_path):
    site, down = serve(RULES), serve(Reply(status=503))
    lines = [site.url("/a"), "ftp://u:secret@a.test/", "http://[", down.url(), site.url("/корзина")]
    stdin = "\n".join(lines).encode() + b"\n\xff\n" + b"a" * 300_000 + b"\r" + lines[0].encode()
    command = [SCRAPY, "robots", "check", "-", "--json", *AGENT]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=tmp_path, check=False)
    rows = objects(done)
    assert [row["verdict"][0] for row in rows] == list("auuufuua")
    assert ["error" in row for row in rows] == [row["verdict"] == "unknown" for row in rows]
    assert (rows[3]["allowed"], rows[3]["robots_status"], done.returncode) == (False, 503, 2)
    assert b"secret" not in done.stdout + done.stderr


@pytest.mark.slow
def test_check_with_a_purpose(robots, serve):
    tdmrep = '[{"location": "/reserved", "tdm-reservation": 1}]'
    site = serve(rules("Content-Signal: /no ai-train=no"), {"/.well-known/tdmrep.json": tdmrep})
    done = robots(
        "check", site.url("/no"), site.url("/reserved"), "--page", "--purpose", "ai-train"
    )
    assert "line 2: Content-Signal: /no ai-train=no" in done.stdout
    assert "usage: tdmrep.json: /reserved has tdm-reservation 1" in done.stdout
    assert (done.returncode, robots("check", site.url("/no")).returncode) == (1, 0)


def test_check_shows_when_site_settings_decided(robots, serve):
    site = serve(RULES)
    done = robots(
        "check", site.url(), "-s", f'ROBOTS_SITES={{"{site.host}": {{"robotstxt": false}}}}'
    )
    assert f"ROBOTS_SITES: {site.host} (no robots.txt)" in done.stdout
    assert (done.returncode, site.hits) == (0, [])


@pytest.mark.slow
def test_a_feed_gives_an_action_for_each_row(robots, serve):
    pages = {
        "/open": (page(), "keep", None),
        "/nofollow": (tag("nofollow"), "keep", None),
        "/no": (page(), "purge", "disallow"),
        "/search": (page(), "purge", "usage"),
        "/noai": (tag("noai"), "purge", "usage"),
        "/hidden": (tag("noindex"), "purge", "noindex"),
        "/into": (redirect("/no", 301), "purge", "disallow"),
        "/captcha": (redirect("/no"), "unknown", None),
        "/moved-to-captcha": (redirect("/captcha", 301), "unknown", None),
        "/to-moved": (redirect("/into", 303), "unknown", None),
        "/refresh": ('<meta http-equiv="refresh" content="0; url=/no">', "unknown", None),
        "/to-search": (redirect("/search"), "unknown", None),
        "/to-noai": (redirect("/noai"), "unknown", None),
        "/to-gone": (redirect("/gone"), "unknown", "error"),
        "/to-missing": (redirect("/missing"), "unknown", "error"),
        "/moved": (redirect("/open", 301), "keep", "moved"),
        "/for-now": (redirect("/open"), "keep", None),
        "/merged": (redirect("/hidden", 308), "purge", "noindex"),
        "/consent": (redirect("/hidden", 307), "unknown", None),
        "/moved-to-consent": (redirect("/consent", 301), "unknown", None),
        "/cookie": ([redirect("/cookie"), tag("noindex")], "purge", "noindex"),
        "/gone": (Reply(status=410), "purge", "gone"),
        "/missing": (Reply(status=404), "unknown", "gone"),
        "/repairs": (Reply(tag("noindex"), status=500), "unknown", "error"),
        "/broken": (RESET, "unknown", "error"),
    }
    robots_txt = rules("Disallow: /no$", "Content-Usage: /search search=n")
    site = serve(robots_txt, {path: reply for path, (reply, *_) in pages.items()})
    unread = serve(routes={"/.well-known/tdmrep.json": Reply(status=500)})
    feed = [json.dumps({"text": "я" * 99_999, "url": site.url(path)}) for path in pages]
    feed += [unread.url(), '{"url": null}', '{"url": "http://cut']
    purposes = "--purpose", "ai-train", "--purpose", "search"
    done = robots("check", "-", "--page", "--json", *purposes, stdin="\n".join(feed))
    assert [[row["action"], row["reason"]] for row in objects(done)] == [
        *(advice for _, *advice in pages.values()),
        *[["unknown", "error"]] * 3,
    ]
    finals = {row["url"]: row.get("final_url") for row in objects(done)}
    for path, final in {"/open": "/open", "/into": "/no", "/moved": "/open"}.items():
        assert finals[site.url(path)] == site.url(final)
    assert f"final URL: {site.url('/open')}" in robots("check", site.url("/moved"), "--page").stdout
    assert 'has no "url"' in done.stderr


FOLLOWS_REDIRECTS = """
class Service:
    def process_response(self, request, response):
        return response.replace(url=response.url.replace("/via", ""))
DOWNLOADER_MIDDLEWARES = {"project.Service": 999}
"""


def test_a_redirect_that_a_service_has_followed_may_be_temporary(robots, serve, tmp_path):
    site = serve(rules("Disallow: /no"), {"/via/hidden": tag("noindex")})
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    (tmp_path / "project.py").write_text(FOLLOWS_REDIRECTS)
    urls = map(site.url, ["/via/no", "/via/hidden", "/via/open"])
    done = robots("check", *urls, "--page", "--json")
    assert [row["action"] for row in objects(done)] == ["unknown", "unknown", "keep"]


def test_an_unreadable_robots_txt_purges_nothing(robots, serve):
    walled = serve(Reply(status=403))
    site = serve(routes={"/": redirect(walled.url(), 301)})
    options = "--page", "--json", "-s", "ROBOTS_UNREADABLE=forbid"
    done = robots("check", walled.url(), site.url(), *options)
    assert [(row["action"], row["reason"]) for row in objects(done)] == [("unknown", "error")] * 2
    assert (done.returncode, walled.pages) == (1, [])


def test_lint_explains_rules_that_come_with_a_404(robots, serve):
    done = robots("lint", serve(Reply(RULES, 404)).url())
    assert "sends its rules with HTTP 404" in done.stderr


def test_only_the_headers_of_a_large_file_are_read(robots, serve):
    sent = []

    def video():
        for _ in range(200):
            sent.append(1)
            yield bytes(2**20)

    headers = {"Content-Type": "video/mp4", "X-Robots-Tag": "noindex"}
    routes = {"/video": Reply(video, headers=headers), "/to": redirect("/video", 301)}
    site = serve(routes=routes | {"/long": page(body="text " * 300_000 + tag("noindex"))})
    done = robots("check", site.url("/to"), site.url("/long"), "--page", "--json")
    assert [(row["action"], row["reason"]) for row in objects(done)] == [("purge", "noindex")] * 2
    assert len(sent) < 100  # the sockets hold a few
