"""What the manual of a release has shown. Nothing may leave these lists."""

import inspect
import json
import pickle
from operator import attrgetter

import pytest
from scrapy.exceptions import IgnoreRequest
from scrapy.settings import Settings

import scrapy_robots_ru
from scrapy_robots_ru import PageRules, RobotsTxt, Verdict
from scrapy_robots_ru.base.config import Config, why_disabled
from scrapy_robots_ru.exceptions import SettingError
from tests.support.process import SCRAPY, run
from tests.support.site import Reply, page, rules, tag

ARGUMENTS = {
    "PageRules": "noindex nofollow directives unavailable_after noindex_rule noindex_line "
    "nofollow_rule nofollow_line",
    "RobotsForbidden": "verdict",
    "RobotsTxt.allowed": "self url",
    "RobotsTxt.clean_url": "self url keep",
    "RobotsTxt.explain": "self url",
    "RobotsTxt.parse": "body agent purpose also_obey",
    "RobotsUnreachable": "origin reason",
    "Verdict": "allowed rule line group",
    "check_url": "crawler url",
    "page_rules": "response agent purpose tdmrep",
    "strip_noindex": "response",
}
SETTINGS = (
    "AGENT ENABLED META_ENABLED HEADER_ENABLED NOFOLLOW_SCOPE UNREACHABLE_WAIT CACHE_TTL "
    "CACHE_SIZE MAX_HELD MAX_CRAWL_DELAY DRY_RUN REPORT CLEAN_PARAM CLEAN_PARAM_KEEP "
    "STRIP_NOINDEX REL_NOFOLLOW REDIS_URL REDIS_PREFIX SITES BACKOFF PACE_BY UNREADABLE "
    "BROWSER_SCOPE PURPOSE ALSO_OBEY AUDIT"
)
STATS = (
    "forbidden unreachable noindex nofollow rel_nofollow noindex_block clean_param "
    "request_count response_count response_status_count/200 "
    "exception_count/<class 'twisted.internet.error.DNSLookupError'>"
)
PICKLES = (
    b"\x80\x04\x95\x8f\x00\x00\x00\x00\x00\x00\x00]\x94(\x8c scrapy_robots_"
    b"ru.rules.robotstxt\x94\x8c\x07Verdict\x94\x93"
    b"\x94)\x81\x94]\x94(\x89\x8c\x0bDisallow: /\x94K\x02\x8c\x01*\x94eb"
    b"\x8c\x1bscrapy_robots_ru.rules.page\x94"
    b"\x8c\tPageRules\x94\x93\x94)\x81\x94]\x94(\x88\x89(\x91\x94NNNNN"
    b"ebe."
)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_names_and_arguments(name):
    assert name.partition(".")[0] in scrapy_robots_ru.__all__
    parameters = inspect.signature(attrgetter(name)(scrapy_robots_ru)).parameters
    released = ARGUMENTS[name].split()
    assert list(parameters)[: len(released)] == released
    later = list(parameters.values())[len(released) :]
    assert all(each.default is not each.empty for each in later)


def test_attributes_and_exceptions():
    robots = RobotsTxt.parse(b"User-agent: *\nCrawl-delay: 1\nHost: a\nSitemap: b", "Webalta")
    assert (robots.crawl_delay, robots.host, robots.sitemaps) == (1, "a", ["b"])
    names = {"robots_dropped", "Addon", "RobotsTxtMiddleware", "MetaRobotsMiddleware"}
    assert names <= set(scrapy_robots_ru.__all__)
    for error in (scrapy_robots_ru.RobotsForbidden, scrapy_robots_ru.RobotsUnreachable):
        assert issubclass(error, IgnoreRequest)
        assert error.__module__ == "scrapy_robots_ru.exceptions"  # it stands in Scrapy's stats


def test_pickled_values():
    assert pickle.loads(PICKLES) == [Verdict(False, "Disallow: /", 2, "*"), PageRules(True)]


@pytest.mark.parametrize("name", SETTINGS.split())
def test_each_setting_is_read(name):
    settings = Settings({f"ROBOTS_{name}": object()})
    with pytest.raises(SettingError, match=f"ROBOTS_{name} = "):
        why_disabled(settings) or Config(settings)


@pytest.mark.virtual
def test_stats(crawl, serve):
    body = '<noindex>a</noindex><a rel="nofollow" href="/rel">a</a>'
    routes = {
        "/": page("/no", "/none", "/?ref=1", "http://typo.test/", body=body),
        "/none": page("/link", head=tag("none")),
    }
    site = serve(rules("Disallow: /no$", "Clean-param: ref"), routes)
    options = {f"ROBOTS_{name}": True for name in ("CLEAN_PARAM", "STRIP_NOINDEX", "REL_NOFOLLOW")}
    stats = crawl(site.url(), **options).stats
    assert {f"robotstxt/{name}" for name in STATS.split(" ", 10)} <= set(stats)


def test_command_flags_and_json_fields(serve, tmp_path):
    def fields(*arguments):
        done = run(SCRAPY, "robots", *arguments, "--json", "--agent", "Webalta", cwd=tmp_path)
        return json.loads(done.stdout)

    (tmp_path / "draft").write_text(rules("Clean-param: ref", "Disallow: a"))
    row = fields("check", serve().url("/?ref"), "--robots", "draft", "--page")
    assert {"url", "allowed", "rule", "line", "group", "crawl_delay", "clean_url"} <= set(row)
    assert {"status", "noindex", "nofollow", "noindex_rule", "nofollow_rule", "directives"} <= set(
        row["page"]
    )
    assert "error" in fields("check", serve(Reply(status=503)).url())
    assert {"line", "code", "severity", "message"} <= set(fields("lint", "draft"))
