"""RFC 9309 and Webalta's rules."""

import pytest

from scrapy_robots_ru import RobotsTxt, Verdict
from scrapy_robots_ru.rules.lines import MAX_BYTES
from tests.support import shared

SITE = "http://example.ru"


def parse(text, agent="Webalta"):
    return RobotsTxt.parse(text.encode(), agent)


@pytest.mark.parametrize("name", ["robots-txt", "google-suite"])
def test_shared_cases(name):
    cases = shared.cases(f"cases/{name}.jsonl")
    assert cases
    for case in cases:
        robots = RobotsTxt.parse(case["robots"].encode(case["encoding"]), case["agent"])
        assert robots.allowed(case["url"]) is case["allowed"], case
        assert robots.explain(case["url"]).allowed is case["allowed"], case


def test_verdict_names_rule_line_and_group():
    robots = parse(
        "User-agent: *\nDisallow: /\n\n# ours\nUser-agent: WebAlta Crawler/2.0\n"
        "disallow: /корзина # cart\nAllow: /корзина/*.css$\nDisallow: /a\nDisallow: /a"
    )
    assert robots.explain(SITE + "/корзина/1") == Verdict(False, "Disallow: /корзина", 6, "Webalta")
    assert robots.explain(SITE + "/корзина/a.css").rule == "Allow: /корзина/*.css$"
    assert robots.explain(SITE + "/a") == Verdict(False, "Disallow: /a", 8, "Webalta")
    assert robots.explain(SITE) == Verdict(True, None, None, "Webalta")
    assert parse("").explain(SITE) == Verdict(True, None, None, None)


@pytest.mark.parametrize(
    ("agent", "group"),
    [
        ("YandexBot,Yandex", "Yandex"),
        (["Other", "YandexImages", "Yandex"], "YandexImages"),
        ("Mozilla/5.0 (compatible; YandexImages/3.0; +http://example.ru/a,b)", "YandexImages"),
        ("Yan", "*"),
    ],
)
def test_names_in_order_of_fallback(agent, group):
    text = "".join(f"User-agent: {name}\nDisallow: /\n" for name in ("Yandex", "*", "YandexImages"))
    assert parse(text, agent).explain(SITE).group == group


@pytest.mark.parametrize(
    ("rule", "path", "allowed"),
    [
        ("/a/ /b/", "/a/", True),
        ("/a/;/b/", "/b/", True),
        ("/foo/bar?baz=https://foo.bar", "/foo/bar?baz=https%3A%2F%2Ffoo.bar", False),
        ("/foo/bar?baz=https%3A%2F%2Ffoo.bar", "/foo/bar?baz=https://foo.bar", False),
        ("/a?b", "/a%3Fb", True),
        ("/*?f[", "/s?f%5B1%5D=2", False),
        ("/a$b", "/a$b", False),
        ("/*%", "/a%20b", False),
        ("/*%", "/a:b", True),
        ("/sale-50%a", "/sale-50%a", False),
        ("/%d", "/%D0%B0", False),
        ("/100%z", "/100%25z", False),
        ("/a*a$", "/a", True),
        ("/a$", "/a#fragment", False),
        ("/?a", "?a", False),
        ("/no", "/yes/../no", False),
        ("/no/", "/no/../yes", False),
        ("/no", "/yes?/../no", True),
        ("/", "/robots.txt", True),
        ("/", "/robots.txt.bak", False),
    ],
)
def test_matching(rule, path, allowed):
    assert parse(f"User-agent: *\nDisallow: {rule}").allowed(SITE + path) is allowed


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(("overhang", "obeyed"), [(-1, True), (0, True), (1, False)])
def test_a_line_cut_by_the_limit_is_dropped(end, overhang, obeyed):
    head, rule = b"User-agent: *" + end, end + b"Disallow: /ab"
    body = head + b"#" * (MAX_BYTES + overhang - len(head + rule)) + rule + end + b"Disallow: /"
    robots = RobotsTxt.parse(body, "Webalta")
    assert robots.allowed(SITE + "/ab") is not obeyed
    assert robots.allowed(SITE + "/a")


def test_wildcards_never_backtrack():
    robots = parse("User-agent: *\nDisallow: /" + "*a" * 5000 + "*b$")
    assert robots.allowed(SITE + "/b" + "a" * 20_000)
    assert not robots.allowed(SITE + "/" + "a" * 20_000 + "b")


@pytest.mark.parametrize(
    ("lines", "delay"),
    [
        *((f"Crawl-delay: {value}", 0.5) for value in ("0.5", ".5", "0,5", "0.5 # slow")),
        *((f"Crawl-delay: {value}", None) for value in ("-1", "inf", "nan", "", "x", "9" * 400)),
        ("Crawl-delay: 0", 0),
        ("Crawl-delay: 2\nCrawl-delay: 1\nCrawl-delay: x", 2),
        ("Request-rate: 10/1m", 6),
        ("Request-rate: 1/20 0600-0845", 20),
        ("Request-rate: 2/h", 1800),
        ("Request-rate: 0/1m", None),
        ("Request-rate: 10/1m\nCrawl-delay: 2", 6),
        ("Request-rate: 10/1m\nCrawl-delay: 7", 7),
    ],
)
def test_crawl_delay_values(lines, delay):
    assert parse(f"User-agent: *\n{lines}").crawl_delay == delay


def test_crawl_delay_belongs_to_the_agents_above_it():
    text = "User-agent: A\nCrawl-delay: 1\nUser-agent: B\nCrawl-delay: 0.5\nUser-agent: C\nAllow: /"
    text += "\nUser-agent: *\nCrawl-delay: 9"
    assert [parse(text, agent).crawl_delay for agent in "ABCD"] == [1, 0.5, None, 9]


def test_a_robots_own_delay_is_not_replaced_by_the_next_robots():
    text = "User-agent: *\nCrawl-delay: 1\nUser-agent: Slow\nCrawl-delay: 120\nDisallow: /a"
    assert [parse(text, agent).crawl_delay for agent in ("Webalta", "Slow")] == [1, 120]
    assert not parse(text).allowed(SITE + "/a")


@pytest.mark.parametrize(
    ("line", "allowed"),
    [("Content-Usage: train-ai=n", True), ("Content-Signal: ai-train=no", False)],
)
def test_which_usage_line_ends_a_group(line, allowed):
    robots = parse(f"User-agent: *\n{line}\nUser-agent: GPTBot\nDisallow: /")
    assert (robots.allowed(SITE + "/a"), robots.host) == (allowed, None)


def test_sitemaps_and_host_stand_anywhere():
    robots = parse(
        "Sitemap: http://a/1\nUser-agent: x\nHost: a.ru\nSitemap: http://a/я\nHost: b.ru"
    )
    assert (robots.sitemaps, robots.host) == (["http://a/1", "http://a/я"], "a.ru")
    assert (parse("").sitemaps, parse("").host) == ([], None)


def test_wrong_arguments_name_the_cause():
    with pytest.raises(TypeError, match="bytes"):
        RobotsTxt.parse("User-agent: *", "Webalta")
    with pytest.raises(ValueError, match="Latin"):
        RobotsTxt.parse(b"", "Webаlta")
