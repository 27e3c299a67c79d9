"""Seeded property tests."""

import random
import re
from datetime import datetime, timezone

import pytest
from scrapy.http import HtmlResponse

from scrapy_robots_ru import RobotsTxt, page_rules, strip_noindex
from scrapy_robots_ru.rules.lint import lint
from scrapy_robots_ru.rules.page import Source, may_restrict, read_page_rules

SITE = "http://example.ru"
PIECES = ["a", "b", "/", "?", "=", "%61", "%2F", "%2f", "я", "%D1%8F", "%2A"]


@pytest.fixture(params=range(3))
def rng(request):
    return random.Random(request.param)


def random_path(rng, pieces=PIECES):
    return "/" + "".join(rng.choices(pieces, k=rng.randrange(6)))


def random_lines(rng):
    lines = []
    for _ in range(rng.randrange(14)):
        if rng.random() < 0.3:
            lines.append(("User-agent", rng.choice(["*", "webalta", "Web", "other"])))
        else:
            pattern = random_path(rng, [*PIECES, *"***"]) + rng.choice(["", "", "$"])
            lines.append((rng.choice(["Allow", "Disallow"]), rng.choice([*[pattern] * 9, ""])))
    return lines


def naive_allowed(lines, path):
    """RFC 9309, 2.2, word for word."""

    def normal(text):
        return text.replace("я", "%D1%8F").replace("%2f", "%2F").replace("%61", "a")

    groups = []
    for key, value in lines:
        if key == "User-agent":
            if not groups or groups[-1][1]:
                groups.append(([], []))
            groups[-1][0].append(value)
        elif groups:
            groups[-1][1].append((key, normal(value)))
    name = "webalta" if any("webalta" in agents for agents, _ in groups) else "*"
    matching = [
        (len(value), key == "Allow")
        for agents, rules in groups
        if name in agents
        for key, value in rules
        if value and re.match(value.replace("?", r"\?").replace("*", ".*"), normal(path))
    ]
    return max(matching, default=(0, True))[1]


def test_matcher_equals_a_naive_one(rng):
    forbidden = 0
    for _ in range(1500):
        lines = random_lines(rng)
        robots = RobotsTxt.parse("\n".join(map(": ".join, lines)).encode(), "Webalta")
        for path in (random_path(rng) for _ in range(10)):
            verdict = robots.explain(SITE + path)
            assert verdict.allowed == naive_allowed(lines, path), (lines, path)
            assert verdict.rule == (verdict.line and ": ".join(lines[verdict.line - 1]))
            forbidden += not verdict.allowed
    assert forbidden > 1000


def test_the_way_a_file_is_saved_changes_no_verdict(rng):
    for _ in range(500):
        lines = random_lines(rng)
        clean = RobotsTxt.parse("\n".join(map(": ".join, lines)).encode(), "Webalta")
        text = rng.choice(["\n", "\r\n", "\r"]).join(
            rng.choice(["", " ", "\t"])
            + rng.choice([key, key.upper(), key.swapcase()])
            + rng.choice([":", " : ", ":\t"])
            + value
            + rng.choice(["", " ", "#", " # Всё… Disallow: /"])
            for key, value in lines
        )
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1251"])
        saved = RobotsTxt.parse(text.encode(encoding), "Webalta")
        for url in (SITE + random_path(rng) for _ in range(10)):
            assert saved.explain(url) == clean.explain(url), (text, encoding)


def test_a_rule_closes_the_url_that_is_spelled_like_it(rng):
    for _ in range(3000):
        path = random_path(rng, [*PIECES, *"%%%dD0 ;:|[\\^$ё", "%FF", "://", ".."]).rstrip("$ ")
        robots = RobotsTxt.parse(f"User-agent: *\nDisallow: {path}".encode(), "Webalta")
        assert not robots.allowed(SITE + path), path


def noise(rng, words):
    def piece():
        return rng.choice(words).encode() if rng.random() < 0.8 else rng.randbytes(rng.randrange(4))

    return b"".join(piece() for _ in range(rng.randrange(40)))


@pytest.mark.slow
def test_no_bytes_break_robots_txt(rng):
    keys = ["User-agent: *", "Disallow:", "Allow: /", "Clean-param: a&", "Crawl-delay:", "Host:"]
    words = [*(f"\n{key}" for key in keys), "\nRequest-rate: 1/", *"/*$%#&?= 1.я\ufeff", "%FF"]
    for _ in range(2000):
        body = rng.choice([b"", b"", b"\xff\xfe", b"\0\0\xfe\xff"]) + noise(rng, words)
        robots = RobotsTxt.parse(body, "Webalta")
        url = SITE + "/?a&" + noise(rng, words[7:]).decode("utf-8", "surrogateescape")
        assert robots.explain(url).allowed is robots.allowed(url)
        assert len(robots.clean_url(url)) <= len(url)
        assert all(finding.message.isprintable() for finding in lint(body, ["Webalta"]))


def test_no_bytes_break_a_header(rng):
    words = ["unavailable_after:", "2001-01-01", "1 Jan 99999999999 1:1 +9999", "webalta:", *",; :"]
    for _ in range(2000):
        header = Source(noise(rng, words).decode("latin-1"))
        sources = [header, Source("nofollow")]
        assert read_page_rules(sources, ["webalta"], datetime.now(timezone.utc)).nofollow


def test_no_bytes_break_noindex_blocks(rng):
    words = ["<noindex>", "</noindex>", "<!--noindex-->", "<script>", "<a b=", *"<>\"'я", "<!--"]
    for _ in range(2000):
        encoding = rng.choice(["utf-8", "cp1251", "utf-16", "shift_jis"])
        response = HtmlResponse(SITE, body=noise(rng, words), encoding=encoding)
        stripped = strip_noindex(response)
        assert strip_noindex(stripped).body == stripped.body


@pytest.mark.slow
def test_the_quick_check_misses_no_restriction(rng):
    parts = ["<meta ", "<META\n", "name=robots ", 'name="Webalta"', "content=none ", "<!--", "-->"]
    parts += ['content="&#110;oindex"', "content='a>b nofollow'", "a=it's ", *">><\"'= /"]
    restricted = 0
    for _ in range(6000):
        body = ("<p>" + "".join(rng.choices(parts, k=rng.randrange(3, 14)))).encode()
        rules = page_rules(HtmlResponse(SITE, body=body), "Webalta")
        if rules.noindex or rules.nofollow:
            restricted += 1
            assert may_restrict(body, ["webalta"]), body
    assert restricted > 20


@pytest.mark.parametrize(
    "html",
    [
        '<meta a=b="c x="q>r" name=robots content=none>',
        '<meta a="<b>" name = "robots" content = "none">',
        """<!-- <meta a=' --><meta b="'>" name=robots content=none>""",
    ],
)
def test_the_quick_check_is_not_misled_by_quotes(html):
    assert page_rules(HtmlResponse(SITE, body=html.encode()), "Webalta").noindex
    assert may_restrict(html.encode(), ["webalta"])
