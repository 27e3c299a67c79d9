"""ROBOTS_SITES."""

import json

import pytest
from scrapy.settings import Settings

from scrapy_robots_ru.base.config import Config
from scrapy_robots_ru.exceptions import SettingError
from tests.support.site import Reply, page, redirect, rules, tag

CLOSED = rules("Disallow: /", "Crawl-delay: 50")


def sites(value):
    return Config(Settings({"ROBOTS_SITES": value})).sites


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://example.ru:8/", ".Example.RU"),
        ("http://a.b.example.ru/", ".Example.RU"),
        ("http://shop.example.ru./", "shop.example.ru"),
        ("http://a.shop.example.ru/", ".shop.example.ru"),
        ("http://notexample.ru/", None),
        ("http://xn--e1afmkfd.xn--p1ai/", "Пример.РФ"),
        ("http://www.пример.рф/", None),
        ("http://[::1]:80/", "::1"),
        ("data:,a", None),
    ],
)
def test_the_most_specific_key_wins(url, key):
    keys = [".Example.RU", "shop.example.ru", ".shop.example.ru", "Пример.РФ", "::1"]
    assert sites(json.dumps({each: {} for each in keys})).of_url(url).key == key


@pytest.mark.parametrize(
    ("value", "valid"),
    [
        (["a.ru"], "a dict, or JSON"),
        ("{'a.ru': {}}", "a dict, or JSON"),
        *(
            ({key: {}}, "a host as the key")
            for key in ("http://u:secret@a.ru", "a.ru:80", "*.a.ru")
        ),
        *(({key: {}}, "a host as the key") for key in ("", ".", "a.ru/b", "a..ru", 5)),
        ({"a.ru": False}, "a dict with any of"),
        ({"a.ru": {"robots": False}}, "a dict with any of"),
        ({"a.ru": {"robotstxt": "no"}}, "True or False"),
        *(({"a.ru": {"crawl_delay": each}}, "a number of seconds") for each in (-1, "1", True)),
        ({"a.ru": {}, "A.ru": {}}, "one entry for a host"),
    ],
    ids=str,
)
def test_a_bad_entry_fails_at_start(value, valid):
    with pytest.raises(SettingError, match=f"ROBOTS_SITES = .* expected {valid}") as error:
        sites(value)
    assert "secret" not in str(error.value)


@pytest.mark.virtual
def test_each_is_decided_anew_at_a_redirect(crawl, serve):
    stranger, hidden = serve(CLOSED), serve(default=tag("noindex"))
    routes = {"/a": redirect(stranger.url()), "/b": redirect(hidden.url()), "/c": tag("none")}
    routes["/busy"] = [Reply(status=429, headers={"Retry-After": 100}), page()]
    own = serve(CLOSED, routes)
    entry = {own.host: {"robotstxt": False, "page_rules": False}}
    result = crawl(*map(own.url, routes), ROBOTS_SITES=entry)
    assert (result.kept, result.dropped) == (["/busy", "/c"], [("disallow", "/"), ("noindex", "/")])
    assert not own.robots_hits
    assert own.hits[-1].time < 1
    assert result.logged("INFO", f"ROBOTS_SITES: {own.host} (no robots.txt, no page rules)")


@pytest.mark.virtual
@pytest.mark.parametrize("robotstxt", [True, False])
@pytest.mark.parametrize("delay", [0, 2, 500])
def test_the_delay_is_replaced_up_or_down(crawl, serve, delay, robotstxt):
    site = serve(rules("Crawl-delay: 50"))
    crawl(*site.urls(4), ROBOTS_SITES={".test": {"crawl_delay": delay, "robotstxt": robotstxt}})
    assert site.gaps == pytest.approx([delay] * 3, abs=0.02)
    assert min(site.gaps) >= delay
