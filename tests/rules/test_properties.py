"""What holds for every input of the parsers. Hypothesis shrinks one that fails."""

import re
from datetime import datetime, timezone
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import HtmlResponse

from scrapy_robots_ru import RobotsTxt, page_rules, strip_noindex
from scrapy_robots_ru.rules.doubts import doubtful_line
from scrapy_robots_ru.rules.lint import lint
from scrapy_robots_ru.rules.page import Source, may_restrict, read_page_rules
from tests.support.properties import noise, quick, text_of

SITE = "http://example.ru"
PIECES = ["a", "b", "/", "?", "=", "%61", "%2F", "%2f", "я", "%D1%8F", "%2A"]

patterns = st.builds(
    "/{}{}".format, text_of([*PIECES, *"***"], most=5), st.sampled_from(["", "", "$"])
)
agent_lines = st.tuples(st.just("User-agent"), st.sampled_from(["*", "webalta", "Web", "other"]))
rule_lines = st.tuples(st.sampled_from(["Disallow", "Allow"]), patterns)
empty_rules = st.lists(st.sampled_from([("Disallow", ""), ("Allow", "")]), max_size=1)


@st.composite
def files(draw):
    """The keys and values of a file's lines. It may have rules before its first group."""
    lines = draw(st.lists(rule_lines, max_size=1))
    for _ in range(draw(st.integers(1, 3))):
        lines += draw(st.lists(agent_lines, min_size=1, max_size=2))
        lines += draw(empty_rules)
        lines += draw(st.lists(rule_lines, max_size=5))
    return lines


def parsed(lines):
    return RobotsTxt.parse("\n".join(map(": ".join, lines)).encode(), "Webalta")


def paths_near(lines):
    """Paths that the file's rules match, or only just miss."""
    stems = [value.rstrip("$") for _, value in lines if value.startswith("/")]
    filled = [stem.replace("*", filler) for stem in stems for filler in ("", "/я")]
    return sorted({path + end for path in filled for end in ("", "b", "%61")})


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


@quick(150)
@given(files())
def test_matcher_equals_a_naive_one(lines):
    robots = parsed(lines)
    for path in paths_near(lines):
        verdict = robots.explain(SITE + path)
        assert verdict.allowed == naive_allowed(lines, path), path
        assert verdict.rule == (verdict.line and ": ".join(lines[verdict.line - 1])), path


def all_paths(characters):
    return ["/" + "".join(each) for size in range(5) for each in product(characters, repeat=size)]


@pytest.mark.parametrize("end", ["", "$"])
def test_every_short_pattern_matches_as_a_regular_expression_does(end):
    """With two letters, the parts of a pattern often overlap in a path."""
    for pattern in all_paths("ab*"):
        lines = [("User-agent", "*"), ("Disallow", pattern + end)]
        robots = parsed(lines)
        for path in all_paths("ab"):
            assert robots.allowed(SITE + path) == naive_allowed(lines, path), (pattern, path)


ways_to_write_a_line = st.tuples(
    st.sampled_from(["", " ", "\t"]),
    st.sampled_from([str, str.upper, str.swapcase]),
    st.sampled_from([":", " : ", ":\t"]),
    st.sampled_from(["", " ", "#", " # Всё… Disallow: /"]),
)


@quick(60)
@given(
    files(),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1251"]),
    st.data(),
)
def test_the_way_a_file_is_saved_changes_no_verdict(lines, line_end, encoding, data):
    written = []
    for key, value in lines:
        indent, case, colon, comment = data.draw(ways_to_write_a_line)
        written.append(indent + case(key) + colon + value + comment)
    clean = parsed(lines)
    saved = RobotsTxt.parse(line_end.join(written).encode(encoding), "Webalta")
    for path in paths_near(lines):
        assert saved.explain(SITE + path) == clean.explain(SITE + path), path


@quick(300)
@given(text_of([*PIECES, *"%%%dD0 ;:|[\\^$ё", "%FF", "://", ".."], most=6))
def test_a_rule_closes_the_url_that_is_spelled_like_it(text):
    path = f"/{text}".rstrip("$ ")
    assert not parsed([("User-agent", "*"), ("Disallow", path)]).allowed(SITE + path)


@quick(60)
@given(files(), st.sampled_from(["", " ", "<br />", "<br>\n", r"\n"]))
def test_a_ban_that_is_lost_with_the_line_ends_is_doubted(lines, line_end):
    lines = [("User-agent", "*"), *lines]
    body = line_end.join(map(": ".join, lines)).encode()
    meant = parsed(lines)
    read = RobotsTxt.parse(body, "Webalta")
    urls = [SITE + path for path in paths_near(lines)]
    if any(read.allowed(url) and not meant.allowed(url) for url in urls):
        assert doubtful_line(body, ["Webalta"], read.explain(SITE).group)
        assert "joined-lines" in [finding.code for finding in lint(body)]


KEYS = ["User-agent: *", "Disallow:", "Allow: /", "Clean-param: a&", "Crawl-delay:", "Host:"]
MARKS = [*"/*$%#&?= 1.я\ufeff", "%FF"]


@quick(150)
@given(
    st.sampled_from([b"", b"", b"\xff\xfe", b"\0\0\xfe\xff"]),
    noise([*KEYS, *(f"\n{key}" for key in KEYS), "\nRequest-rate: 1/", "<br>", r"\n", *MARKS]),
    noise(MARKS),
)
def test_no_bytes_break_robots_txt(bom, text, query):
    body = bom + text
    robots = RobotsTxt.parse(body, "Webalta")
    url = SITE + "/?a&" + query.decode("utf-8", "surrogateescape")
    assert robots.explain(url).allowed is robots.allowed(url)
    assert len(robots.clean_url(url)) <= len(url)
    findings = lint(body, ["Webalta"])
    assert all(finding.message.isprintable() for finding in findings)
    doubt = doubtful_line(body, ["Webalta"], robots.explain(url).group)
    assert not doubt or findings, doubt


@quick(150)
@given(
    noise(["unavailable_after:", "2001-01-01", "1 Jan 99999999999 1:1 +9999", "webalta:", *",; :"])
)
def test_no_bytes_break_a_header(header):
    sources = [Source(header.decode("latin-1")), Source("nofollow")]
    assert read_page_rules(sources, ["webalta"], datetime.now(timezone.utc)).nofollow


@quick(150)
@given(
    noise(["<noindex>", "</noindex>", "<!--noindex-->", "<script>", "<a b=", *"<>\"'я", "<!--"]),
    st.sampled_from(["utf-8", "cp1251", "utf-16", "shift_jis"]),
)
def test_no_bytes_break_noindex_blocks(body, encoding):
    stripped = strip_noindex(HtmlResponse(SITE, body=body, encoding=encoding))
    assert strip_noindex(stripped).body == stripped.body


clutter = text_of(["<meta ", "<!--", "-->", "a=it's ", *">><\"'= /"], most=3)
tag_parts = st.tuples(
    clutter,
    st.sampled_from(["<meta ", "<META\n"]),
    clutter,
    st.sampled_from(["name=robots ", 'name="Webalta"']),
    clutter,
    st.sampled_from(["content=none ", 'content="&#110;oindex"', "content='a>b nofollow'"]),
    clutter,
)


@quick(300)
@given(tag_parts)
def test_the_quick_check_misses_no_restriction(parts):
    body = f"<p>{''.join(parts)}>".encode()
    rules = page_rules(HtmlResponse(SITE, body=body), "Webalta")
    if rules.noindex or rules.nofollow:
        assert may_restrict(body, ["webalta"])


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
