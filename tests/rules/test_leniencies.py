"""Files as people save and type them."""

from urllib.parse import quote

import pytest

from scrapy_robots_ru import RobotsTxt
from scrapy_robots_ru.rules.lint import lint

SITE = "http://example.ru"
DEBRIS = [
    "\u200d",
    "\u2060\u202a",
    "\xad",
    "ï»¿",
    "\ufeffï»¿",
    "п»ї",
    "Ã¯Â»Â¿",
    "???",
    "\ufffd",
]


@pytest.mark.parametrize(
    "text",
    [
        *(f"User-agent: *\n{key}: /a" for key in ("Dissallow", "dissalow", "disalow", "DISALLAW")),
        *(f"{key}: *\nDisallow: /a" for key in ("Useragent", "user agent", "User–agent")),
        "User-agent *\nDisallow /a",
        "User-agent: *\nDisаllоw: /a",
        "User-agent： *\nDisallow： /a",
        "\xa0User-agent\xa0:\xa0*\xa0\n\xa0\xa0Disallow:\u202f/a\u200b",
        "User-agent: *\nDisallow: /a\x1a",
        "\ufeff\ufeffUser-agent: *\nDisallow: /a",
        *(f"{debris}User-agent: *\nDisallow: /a" for debris in DEBRIS),
        "User-agent: *\n\u200eDisallow: /a",
        "User-agent: *\nDisallow: /a\nПример Allow: /a",
        "User-agent: other\nDisallow: /\n\ufeffUser-agent: *\nDisallow: /a",
    ],
)
def test_as_typed(text):
    robots = RobotsTxt.parse(text.encode(), "Webalta")
    assert (robots.allowed(SITE + "/a"), robots.allowed(SITE + "/b")) == (False, True)


@pytest.mark.parametrize("debris", DEBRIS)
def test_lint_names_what_stands_before_a_key(debris):
    findings = lint(f"{debris}User-agent: *\nDisallow: /a".encode())
    assert [finding[:2] for finding in findings] == [(1, "hidden-characters")]


def test_windows_1251_keys_and_blanks():
    text = "User-agent:\xa0*\nСrawl-delay: 2\nDisallow:\xa0/я\xa0"
    robots = RobotsTxt.parse(text.encode("cp1251"), "Webalta")
    assert (robots.crawl_delay, robots.explain(SITE + "/яр").rule) == (2, "Disallow: /я")


def test_missing_colon_before_a_value_with_one():
    robots = RobotsTxt.parse(b"User-agent: *\nDisallow /a:b\nSitemap http://a/s", "Webalta")
    assert (robots.allowed(SITE + "/a:b"), robots.sitemaps) == (False, ["http://a/s"])


def test_index_html_opens_its_folder():
    robots = RobotsTxt.parse(b"User-agent: *\nDisallow: /\nAllow: /x/index.html", "Webalta")
    assert robots.explain(SITE + "/x/").rule == "Allow: /x/index.html"
    assert not robots.allowed(SITE + "/x/y")


ENCODINGS = ["utf-8", "cp1251"]


@pytest.mark.parametrize("word", ["корзина", "Её", "Р", "ё", "№1"])
@pytest.mark.parametrize("in_file", ENCODINGS)
@pytest.mark.parametrize("escaped", [False, True])
def test_cyrillic_in_every_spelling(word, in_file, escaped):
    rule = quote(word, encoding=in_file) if escaped else word
    robots = RobotsTxt.parse(f"User-agent: *\nDisallow: /{rule}/".encode(in_file), "Webalta")
    for spelling in (word, *(quote(word, encoding=each) for each in ENCODINGS)):
        assert not robots.allowed(f"{SITE}/{spelling}/")
    assert robots.allowed(SITE + "/Москва/")


@pytest.mark.parametrize("in_file", ENCODINGS)
def test_one_letter_is_not_half_of_another(in_file):
    robots = RobotsTxt.parse("User-agent: *\nDisallow: /Р".encode(in_file), "Webalta")
    assert (robots.allowed(SITE + "/Россия"), robots.allowed(SITE + "/Москва")) == (False, True)


@pytest.mark.parametrize("in_url", ENCODINGS)
def test_longest_match_whatever_the_encodings(in_url):
    text = f"User-agent: *\nDisallow: /дом\nAllow: /{quote('дома', encoding='cp1251')}\n"
    robots = RobotsTxt.parse(f"{text}Disallow: /дома?q=я".encode(), "Webalta")
    assert robots.allowed(f"{SITE}/{quote('дома', encoding=in_url)}")
    assert not robots.allowed(f"{SITE}/{quote('дома')}?q={quote('я', encoding=in_url)}")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *((value, 5) for value in ("5s", "5 Seconds", "5 сек", "5 сек.", "5с", '"5"', "5;", "«5»")),
        *((value, 120) for value in ("2 min", "2m", "2 минуты", "'2 minutes';")),
        *(("500ms", 0.5), ("0,5 sec", 0.5), ("1 hour", 3600)),
        *((value, None) for value in ("5 pages", "5-10", "5 10", "s", "1e3", "-5s")),
    ],
)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_delay_with_a_unit(value, seconds, encoding):
    body = f"User-agent: *\nCrawl-delay: {value}".encode(encoding)
    assert RobotsTxt.parse(body, "Webalta").crawl_delay == seconds
    assert [finding.code for finding in lint(body)] == ["bad-crawl-delay"]


@pytest.mark.parametrize(
    "start",
    ["<pre>", '<html><head><meta name="a"></head><body><PRE style="a: b;">', "<html>\n<pre>"],
)
def test_a_file_that_a_browser_wrapped(start):
    body = f"{start}User-agent: *\nDisallow: /*?a&amp;b\nDisallow: /z</pre></body></html>".encode()
    robots = RobotsTxt.parse(body, "Webalta")
    assert [robots.allowed(SITE + path) for path in ("/?a&b", "/z", "/y")] == [False, False, True]
    assert robots.explain(SITE + "/z").line == 3 + start.count("\n")
    assert [finding.code for finding in lint(body)] == ["html"]
