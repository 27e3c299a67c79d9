"""Lines that may be meant to close something, and close nothing."""

import gzip

import pytest

from scrapy_robots_ru import RobotsTxt
from scrapy_robots_ru.rules.doubts import doubtful_line
from scrapy_robots_ru.rules.lint import lint
from tests.support.site import Reply, rules

OWN = rules("Disallow: /own", agent="Webalta")
CDN = rules("Content-Signal: ai-train=no", "Allow: /") + rules("Disallow: /", agent="GPTBot")
PADDING = "# 10 bytes\n" * 46_545  # five bytes short of 500 KiB


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (rules("Disallow: /a", "Disallow: admin"), (3, "no-leading-slash")),
        (rules("Disallow: http://a.ru/b", agent="Webalta"), (2, "full-url")),
        (rules("Disallow: /a/ /b/"), (2, "several-paths")),
        (rules("Allow: /a Disallow: /b"), (2, "joined-lines")),
        (rules("Crawl-delay: 1 Disallow: /b"), (2, "joined-lines")),
        ("User-agent: * Disallow: /", (1, "joined-lines")),
        (rules("Disallow: /Sitemap: https://a.ru/map.xml"), (2, "joined-lines")),
        (rules("Disallow:/aDisallow:/b"), (2, "joined-lines")),
        (rules("Allow: /feed/User-agent: *", "Disallow: /a", agent="Yandex"), (2, "joined-lines")),
        (r"User-agent: *\nDisallow: /a/\n", (1, "joined-lines")),
        (r'"User-agent: *\nDisallow: /a/\n"', (1, "joined-lines")),
        (r'{"robots":"user-agent: *\r\ndisallow: \/a\/"}', (1, "joined-lines")),
        ("User-agent: *<br />Disallow: /a/<br />", (1, "joined-lines")),
        ("User-agent: *<br />\nDisallow: /a/<br />\n", (2, "joined-lines")),
        ("User-agent: Webalta<BR>\nDisallow: /a/<BR>\n", (2, "joined-lines")),
        ("User-agent:\nDisallow: /a/", (1, "bad-user-agent")),
        ("User-agent:\nDisallow: /a/\n" + OWN, None),
        (rules("Allow: /feed/User-agent: Other", "Disallow: /a", agent="Yandex"), None),
        (rules("Disallow: /aSitemap: https://a.ru/map.xml") + OWN, None),
        (rules("Disallow: /wiki/Sitemap:Index", "Allow: /a # Disallow: /b"), None),
        (rules("// Disallow: /a"), None),
        ("<html><p>User-agent: *<br>Disallow: /</p>", None),
        ("Disallow: /a\n" + OWN, (1, "no-user-agent")),
        (rules("Disallow: /", agent="Yandex, Webalta"), (1, "bad-user-agent")),
        (rules("Disallow: /", agent="Yandex; *"), (1, "bad-user-agent")),
        (CDN + rules("Disallow: /"), (7, "allow-and-disallow")),
        (CDN + rules("Disallow: *"), (7, "allow-and-disallow")),
        (rules("Disallow: /", "Allow: /"), (3, "allow-and-disallow")),
        (CDN + rules("Disallow: /admin"), None),
        (CDN + rules("Disallow: /", "Disallow: /*"), None),
        (CDN + rules("Disallow: /") + OWN, None),
        (CDN + rules("Disallow: /", agent="Webalta"), None),
        (rules("Disallow: /", "Allow: /$", "Allow: /open"), None),
        pytest.param(PADDING + OWN, (46_546, "too-long"), id="long"),
        pytest.param(PADDING + "#####", None, id="just fits"),
        pytest.param("<html>\n" + PADDING, None, id="a long page"),
        (rules("Disallow: /", agent="Yandex, *") + OWN, None),
        (rules("Disallow: /", agent="Webalta, Yandex"), None),
        (rules("Disallow: admin") + OWN, None),
        (rules("Disallow: admin", agent="Other"), None),
        ("Allow: /\nDisallow:\n" + rules("Allow: admin", "Disallow: /my files/"), None),
    ],
)
def test_only_those_that_could_concern_us(text, doubt):
    group = RobotsTxt.parse(text.encode(), "Webalta").explain("http://a/").group
    assert doubtful_line(text.encode(), ["Webalta"], group) == doubt
    assert not doubt or doubt in [finding[:2] for finding in lint(text.encode())]


@pytest.mark.virtual
def test_the_verdict_stays_and_the_crawl_says_so(crawl, serve):
    first, second = serve(rules("Disallow: admin")), serve("Disallow: /", latency=1)
    result = crawl(first.url("/admin"), second.url(), serve(OWN).url())
    assert (len(result.items), result.stats["robotstxt/doubtful"]) == (3, 2)
    (warning,) = result.logged("WARNING", "robots_ru")
    assert first.origin in warning
    assert "(line 2, no-leading-slash)" in warning
    assert f"no-leading-slash); {second.origin} (line 1, no-user-agent)" in result.log


@pytest.mark.virtual
def test_each_silent_kind_is_named(crawl, serve):
    packed = Reply(gzip.compress(OWN.encode()), 410, {"Content-Encoding": "gzip"})
    causes = {
        serve(PADDING + OWN): "line 46546, too-long",
        serve(CDN + rules("Disallow: /")): "line 7, allow-and-disallow",
        serve(Reply(rules("Allow: /a", "Disallow: /"), 404)): "line 3, sent with an error status",
        serve(packed): "line 2, sent with an error status",
    }
    result = crawl(*(site.url("/own") for site in causes))
    assert (result.kept, result.stats["robotstxt/doubtful"]) == (["/own"] * 4, 4)
    [summary] = [line for line in result.log.splitlines() if "closes nothing" in line]
    assert [
        site for site, cause in causes.items() if f"{site.origin} ({cause})" not in summary
    ] == []


@pytest.mark.virtual
def test_a_404_with_no_rules_for_us_is_an_ordinary_one(crawl, serve):
    answers = [
        Reply("<html><h1>Not found</h1><pre>\n" + rules("Disallow: /") + "</pre>", 404),
        Reply(rules("Disallow:"), 404),
        Reply(rules("Disallow: /", agent="Other"), 404),
        Reply(rules("Disallow: /") + rules("Allow: /", agent="Webalta"), 404),
        Reply("This user agent is disallowed", 404),
        Reply(OWN, 404, {"Content-Encoding": "gzip"}),
        Reply(PADDING * 2, 404),
    ]
    result = crawl(*(serve(answer).url() for answer in answers))
    assert (len(result.items), result.logged("WARNING", "robots_ru")) == (len(answers), [])


@pytest.mark.parametrize("store", ["redis", "httpcache"])
def test_a_stored_404_with_rules_is_named_too(crawl, serve, request, tmp_path, store):
    site = serve(Reply(OWN, 404))
    if store == "redis":
        settings = {"ROBOTS_REDIS_URL": request.getfixturevalue("redis").url}
    else:
        settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        result = crawl(site.url("/own"), **settings)
        assert (result.kept, result.stats["robotstxt/doubtful"]) == (["/own"], 1)
    assert len(site.robots_hits) == 1
