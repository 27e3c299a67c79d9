"""`scrapy robots report`."""

import gzip
import json
import tracemalloc

import pytest

from scrapy_robots_ru.command.report import Totals
from tests.support.process import SCRAPY, run
from tests.support.site import Reply, page, rules, tag


@pytest.fixture
def report(tmp_path):
    return lambda *args, **options: run(SCRAPY, "robots", "report", *args, cwd=tmp_path, **options)


def record(rule="Disallow: /", **fields):
    usual = {"version": 1, "reason": "disallow", "url": "http://a.test/", "robots_sha256": "0"}
    return json.dumps(usual | {"rule": rule} | fields) + "\n"


@pytest.mark.slow
@pytest.mark.virtual
def test_it_sums_up_what_crawls_wrote(report, crawl, serve, tmp_path):
    down = serve(Reply(status=503))
    home = page("http://elsewhere.test/", head=tag("nofollow"))
    site = serve(rules("Disallow: /no", "Disallow: /rare"), {"/": home})
    crawl(site.url(), site.url("/rare"), *site.urls(3, "/no"), ROBOTS_REPORT=tmp_path / "a.gz")
    crawl(*down.urls(3), *site.urls(2, "/no"), ROBOTS_REPORT=tmp_path / "b")
    done = report("a.gz", "-", "--json", stdin=(tmp_path / "b").read_text())
    assert (done.returncode, done.stderr) == (0, "")
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"site": site.origin, "reason": "disallow", "count": 6, "rule": "Disallow: /no"},
        {"site": down.origin, "reason": "unreachable", "count": 3, "rule": "HTTP 503"},
        {"site": site.origin, "reason": "nofollow", "count": 1, "rule": tag("nofollow")},
    ]
    assert report("b").stdout.splitlines() == [
        "COUNT  SITE               REASON       MOST FREQUENT RULE",
        "3      http://site1.test  unreachable  HTTP 503",
        "2      http://site2.test  disallow     Disallow: /no",
    ]


def test_damage_is_named_and_the_rest_is_counted(report, tmp_path):
    good = record("Disallow: /\x1b[2J")
    lines = ["\ufeff" + good, "{oops\n", "\n", "[]\n", record(url=5), record(version=2), good]
    (tmp_path / "plain.gz").write_text("".join(lines) + good[:30], "utf-8", newline="\r\n")
    whole = gzip.compress(good.encode() * 3)
    (tmp_path / "cut").write_bytes(whole + whole[:20])
    (tmp_path / "garbled").write_bytes(whole + b"rubbish")
    done = report("plain.gz", "cut", "garbled")
    assert [line.partition(": ")[2][:45] for line in done.stderr.splitlines()] == [
        "plain.gz, line 2: it is damaged",
        "plain.gz, line 4: it is not a record of a dro",
        "plain.gz, line 5: it is not a record of a dro",
        "plain.gz, line 6: it is of a later version of",
        "plain.gz, line 8: it is cut off",
        "cut is cut off after line 3",
        "garbled is damaged after line 3 (Not a gzippe",
    ]
    assert done.stdout.splitlines()[1] == "8      http://a.test  disallow  Disallow: /\\x1b[2J"
    assert done.returncode == 1


def test_memory_does_not_grow_with_the_records(tmp_path):
    def peak(count):
        rows = (record(f"Disallow: /{number % 2 and number}") for number in range(count))
        (tmp_path / "report").write_text("".join(rows))
        totals = Totals(pytest.fail)
        tracemalloc.start()
        totals.read(str(tmp_path / "report"))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert [(row.count, row.rule) for row in totals.rows()] == [(count, "Disallow: /0")]
        return size

    assert peak(40_000) < 1.1 * peak(8_000)
