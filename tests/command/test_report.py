"""`scrapy robots report`."""

import gzip
import json
import re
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
        "plain.gz, line 2: it is damaged, or is not JS",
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


def site(host, **fields):
    counts = dict.fromkeys(("refusals", "least_seconds", "paused_seconds", "left_waiting"), 0)
    nulls = dict.fromkeys(("first_sent", "last_sent", "shortest_gap", "crawl_delay", "problem"))
    usual = {"version": 1, "origin": f"http://{host}", "requests": 1, "dropped": {}}
    return json.dumps(usual | counts | nulls | fields) + "\n"


def test_summaries_are_added_up_with_the_sites_that_need_a_look_first(report, tmp_path):
    slow = {"crawl_delay": 5, "least_seconds": 225, "requests": 46}
    lines = [
        site("fine.test", dropped={"noindex": 1}),
        site("slow.test", **slow, shortest_gap=5.2, first_sent="2", last_sent="3"),
        site("paused.test", refusals=2, paused_seconds=61.2),
        site("cut.test", left_waiting=7),
        site("xn--p1ai\x1b[2J", problem="doubtful"),
        site("down.test", problem="unreachable", dropped={"unreachable": 3}),
    ]
    later = [
        site("slow.test", **slow, shortest_gap=5.003, first_sent="1", last_sent="2"),
        site("down.test", problem="doubtful", dropped={"disallow": 1, "unreachable": 1}),
        site("fine.test", requests="2"),
        site("fine.test", least_seconds=float("nan")),
        site("fine.test", version=2),
        site("fine.test", version="1"),
    ]
    (tmp_path / "a.gz").write_bytes(gzip.compress("".join(lines).encode()))
    (tmp_path / "b").write_text("".join(later) + record())
    done = report("a.gz", "b")
    assert [re.split("  +", line) for line in done.stdout.splitlines()] == [
        line.split("|")
        for line in (
            "SITE|PROBLEM|WAITING|SENT|REFUSED|PAUSED|DELAY|MIN GAP|NEEDS|DROPPED",
            "http://down.test|unreachable|0|2|0|-|-|-|-|unreachable 4, disallow 1",
            "http://рф\\x1b[2J|doubtful|0|1|0|-|-|-|-|-",
            "http://cut.test|-|7|1|0|-|-|-|-|-",
            "http://paused.test|-|0|1|2|0:01:01|-|-|-|-",
            "http://slow.test|-|0|92|0|-|5 s|5.003 s|0:07:30|-",
            "http://fine.test|-|0|1|0|-|-|-|-|noindex 1",
            "",
            "COUNT|SITE|REASON|MOST FREQUENT RULE",
            "1|http://a.test|disallow|Disallow: /",
        )
    ]
    assert [line.partition(": ")[2] for line in done.stderr.splitlines()] == [
        'b, line 3: its "requests" is not a count',
        'b, line 4: its "least_seconds" is not a number of seconds',
        "b, line 5: it is of a later version of the format",
        'b, line 6: its "version" is not a number',
    ]
    assert done.returncode == 1
    row = json.loads(report("a.gz", "b", "--json").stdout.splitlines()[4])
    assert (row["origin"], row["first_sent"], row["last_sent"]) == ("http://slow.test", "1", "3")
