"""Robots' names in browsers' headers: ours, and those that people paste into robots.txt."""

import pytest

from scrapy_robots_ru import RobotsTxt
from scrapy_robots_ru.rules.agent import product_name

CHROME = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 "
    "Safari/537.36"
)
OURS = [
    *(
        f"{CHROME} {end}"
        for end in ("Webalta/2.0", "Webalta", "Webalta Crawler/2.0 (+http://a.ru)")
    ),
    *(f"{CHROME} ({end})" for end in ("Webalta/2.0", "compatible; Webalta", "Webalta; me@a.ru")),
    "Mozilla/5.0 (Webalta/2.0; +https://crawler.example/bot)",
    "Mozilla/5.0 (Windows NT 10.0; Webalta Crawler/2.0)",
    "Mozilla/5.0 (compatible) Webalta/2.0",
    "Mozilla/5.0 (compatible; MSIE 9.0; Trident/5.0; Webalta/2.0)",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; Webalta/1.0; +https://a.ru/b",
    "Mozilla/5.0 (Linux; Android 6; Nexus 5X Build/MMB29P) Chrome/1 Mobile (compatible; Webalta/2)",
    "Mozilla/5.0(compatible;Webalta/2.0)",
]
BROWSERS = [
    CHROME,
    f"{CHROME} Edg/120.0",
    CHROME.replace("Safari", "YaBrowser/24.1 Yowser/2.5 Safari"),
    "Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17 like Mac OS X) Version/17.1 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (Linux; Android 13; SM-S911B/S911B Build/TP1A) Chrome/120.0 Mobile Safari/537.36",
    "Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; Trident/4.0; .NET CLR 2.0.50727)",
]


def group(line, agent):
    body = f"User-agent: *\nDisallow: /a\nUser-agent: {line}\nDisallow: /b".encode()
    return RobotsTxt.parse(body, agent).explain("http://a/").group


@pytest.mark.parametrize("header", OURS)
def test_our_name_in_a_browsers_header(header):
    assert product_name(header) == group(header, "Webalta") == "Webalta"
    assert group(header, CHROME) == "*"


@pytest.mark.parametrize("header", BROWSERS)
def test_a_plain_browser_obeys_everyone_or_mozilla(header):
    assert [group(line, header) for line in ("Mozilla", "mozilla/5.0")] == ["Mozilla"] * 2
    assert group(CHROME, header) == group("Mozilla/5.0 (compatible; PriceBot/1.0)", header) == "*"


@pytest.mark.parametrize("line", ["webalta.ru/bot", "Webalta.RU", "www.webalta.net/bot.html"])
def test_our_site_names_us(line):
    assert group(line, "Webalta") == "Webalta"


def test_a_name_with_a_dot_stays_whole():
    assert [group("Mail.RU_Bot", name) for name in ("Mail", "Mail.RU_Bot")] == ["*", "Mail.RU_Bot"]
    assert group("Mail.Ru", "Mail,Mail.Ru") == "Mail.Ru"
    assert group("Webalta.Images", "Webalta") == "*"
