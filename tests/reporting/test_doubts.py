"""Lines that may be meant to close something, and close nothing."""

import pytest

from scrapy_robots_ru import RobotsTxt
from scrapy_robots_ru.rules.doubts import doubtful_line
from scrapy_robots_ru.rules.lint import lint
from tests.support.site import rules

OWN = rules("Disallow: /own", agent="Webalta")


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (rules("Disallow: /a", "Disallow: admin"), (3, "no-leading-slash")),
        (rules("Disallow: http://a.ru/b", agent="Webalta"), (2, "full-url")),
        (rules("Disallow: /a/ /b/"), (2, "several-paths")),
        (rules("Allow: /a Disallow: /b"), (2, "joined-lines")),
        (rules("Crawl-delay: 1 Disallow: /b"), (2, "joined-lines")),
        ("User-agent: * Disallow: /", (1, "joined-lines")),
        ("Disallow: /a\n" + OWN, (1, "no-user-agent")),
        (rules("Disallow: /", agent="Yandex, Webalta"), (1, "bad-user-agent")),
        (rules("Disallow: /", agent="Yandex; *"), (1, "bad-user-agent")),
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
