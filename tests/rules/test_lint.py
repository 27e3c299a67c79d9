import pytest

from scrapy_robots_ru.rules.lint import lint

STAR = "User-agent: *\n"


@pytest.mark.parametrize(
    ("text", "line", "code", "fix"),
    [
        (STAR + "Disallow: /a/ /b/", 2, "several-paths", "one Disallow line each"),
        (STAR + "Disallow: /a/;/b/", 2, "several-paths", "one Disallow line each"),
        (STAR + "Allow: /a, /b", 2, "several-paths", "one Allow line each"),
        (STAR + "Allow: /a Disallow: /b", 2, "joined-lines", "a line of its own"),
        (STAR + "Disallow: /Sitemap: https://a.ru/m.xml", 2, "joined-lines", "Sitemap is read as"),
        (STAR + "Allow: /feed/User-agent: *", 2, "joined-lines", "User-agent is read as"),
        (r"User-agent: *\nDisallow: /a\n", 1, "joined-lines", r'"\n" does not end a line'),
        (r'"User-agent: *\r\nDisallow: /a"', 1, "joined-lines", r'"\r\n" does not end a line'),
        (STAR + "Disallow: /a<br />", 2, "joined-lines", '"<br />" does not end a line'),
        ("User-agent:\nDisallow: /a", 1, "bad-user-agent", "names no robot"),
        ("User-agent: * Disallow: /", 1, "joined-lines", "a line of its own"),
        ("Disallow: /a\n" + STAR, 1, "no-user-agent", "User-agent: *"),
        (STAR + "Disallow: admin", 2, "no-leading-slash", "Disallow: /admin"),
        (STAR + "Disallow: https://a.ru/b", 2, "full-url", "Disallow: /b"),
        (STAR + "Disalow: /a", 2, "misspelled-key", '"Disallow"'),
        (STAR + "Dsiallow: /a", 2, "misspelled-key", '"Disallow"'),
        (STAR + "Disallow /a:b", 2, "missing-colon", '"Disallow:"'),
        (STAR + "Сrawl-delay: 1", 2, "look-alike-key", '"Crawl-delay"'),
        (STAR + "Disallow: /я", 2, "raw-cyrillic", "/%D1%8F"),
        (STAR.encode() + b"Disallow: /\xff", 2, "windows-1251", "/%D1%8F"),
        (
            "User-agent: a\nCrawl-delay: 1\nUser-agent: b\nDisallow: /",
            1,
            "group-runs-on",
            "Disallow:",
        ),
        (STAR + "\nUser-agent: b\nDisallow: /", 1, "group-runs-on", "Disallow:"),
        ("User-agent: Webalta\n\nUser-agent: b\nDisallow: /", 1, "group-runs-on", "Disallow:"),
        ("User-agent: Webаlta\nDisallow: /", 1, "bad-user-agent", "Latin"),
        ("User-agent: Yandex, Webalta\nDisallow: /", 1, "bad-user-agent", "one User-agent line"),
        (STAR + "Crawl-delay: 5s", 2, "bad-crawl-delay", '"0.5"'),
        (STAR + "Request-rate: 5", 2, "bad-request-rate", "10/1m"),
        ("Clean-param: /book ref", 1, "bad-clean-param", "ref&sid /book"),
        ("Clean-param: a,b", 1, "bad-clean-param", "ref&sid /book"),
        ("\n<!DOCTYPE html>\n<p>\nallow: me", 2, "html", "plain text"),
        ((STAR + "Disallow: /").encode("utf-16-le"), 1, "not-text", "UTF-8"),
        (STAR + "#" * 512_000 + "\nDisallow: /", 2, "too-long", "500 KiB"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_finding(text, line, code, fix):
    (finding,) = lint(text.encode() if isinstance(text, str) else text)
    assert finding[:3] == (line, code, "warning")
    assert fix in finding.message


def test_what_is_not_a_mistake():
    text = """\ufeff# Для всех
        User-agent: Yandex
        # and
        user-agent: Mozilla/5.0 (compatible; a, b)
        Disallow:
        Disallow: /my files/ # кириллица
        Disallow: *.php$
        Disallow: /%D1%8F,1;jsessionid
        Disallow: /wiki/Sitemap:Index # Sitemap: http://a.ru/<br>
        Disallow: /wiki/Host:*
        Disallow: /wiki/Sitemap: # all of that namespace
        Disallow: /a\\news|(.|\\n)
        Allow: /go?to=http://a.ru/
        Crawl-delay: 0,5
        Clean-param: &ref&utm_source /book/*.php
        Host: пример.рф
        Sitemap: https://a.ru/карта.xml
    """
    assert lint(text.encode()) == []
    assert lint(STAR.encode() + b"Disallow: /soci\xe9t\xe9") == []


def test_rules_that_the_agent_ignores():
    body = f"{STAR}Disallow: /a\nDisallow: /b\nUser-agent: Webalta\nDisallow: /b".encode()
    assert [each[:3] for each in lint(body, ["Webalta"])] == [(2, "ignored-by-agent", "note")]
    assert lint(body, ["Other"]) == lint(body) == []


@pytest.mark.parametrize("value", ["cdn.shop.test/", "https://shop.test", "https://shop.test/*"])
def test_a_mirror_is_not_closed_by_closing_the_site(value):
    (finding,) = lint(f"{STAR}Disallow: {value}".encode())
    assert "its own host only" in finding.message
    assert "Disallow: /" not in finding.message


@pytest.mark.parametrize(
    ("text", "line", "code", "words"),
    [
        ("Allow: /a\nDisallow: /%61", 3, "allow-and-disallow", "Allow (line 2)"),
        (f"Disallow: /a\n{STAR}Allow: /a", 4, "allow-and-disallow", "Disallow (line 2)"),
        ("noindex : /a", 2, "noindex-line", "robots tag"),
        ("Visit-time: 0100-0500", 2, "visit-time", "Crawl-delay"),
        ("Sitemap: /map.xml", 2, "relative-sitemap", "/map.xml"),
        ("Crawl-delay: 21600", 2, "long-crawl-delay", "4 pages a day"),
        ("Request-rate: 2/1d", 2, "long-crawl-delay", "2 pages a day"),
    ],
)
def test_note(text, line, code, words):
    (finding,) = lint((STAR + text).encode())
    assert finding[:3] == (line, code, "note")
    assert words in finding.message


def test_one_robot_may_be_allowed_what_another_is_not():
    assert lint(f"{STAR}Disallow: /a\nCrawl-delay: 60\nUser-agent: b\nAllow: /a".encode()) == []
