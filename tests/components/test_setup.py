"""The ways to switch the package on and off."""

import pytest
from scrapy.settings import BaseSettings

from scrapy_robots_ru import MetaRobotsMiddleware, RobotsTxtMiddleware
from tests.support.crawl import ADDON, OURS, Follow
from tests.support.site import page, rules, tag

META = "scrapy_robots_ru.MetaRobotsMiddleware"


@pytest.fixture
def site(serve):
    robots = rules("Disallow: /star") + rules("Disallow: /own", agent="Webalta")
    return serve(robots, {"/": page("/star", "/own", "/hidden"), "/hidden": tag("noindex")})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ROBOTSTXT_OBEY": False},
        {"DOWNLOADER_MIDDLEWARES": {OURS: 1}},
        {"DOWNLOADER_MIDDLEWARES": {RobotsTxtMiddleware: 999}},
        {"SPIDER_MIDDLEWARES": {META: 543}},
        {"SPIDER_MIDDLEWARES": {MetaRobotsMiddleware: 10}},
        {**ADDON, "DOWNLOADER_MIDDLEWARES": {}},
        ADDON,
    ],
    ids=str,
)
def test_one_entry_is_enough(crawl, site, settings):
    result = crawl(site.url(), **settings)
    assert site.pages == ["/", "/hidden", "/star"]
    assert len(site.robots_hits) == 1
    assert result.kept == ["/", "/star"]
    assert result.dropped == [("disallow", "/own"), ("noindex", "/hidden")]
    assert len(result.logged("INFO", "as Webalta (from ROBOTS_AGENT)")) == 1
    assert site.hits[-1].headers["User-Agent"] == "Webalta/2.0"


def test_spider_middleware_alone(crawl, site):
    settings = {"DOWNLOADER_MIDDLEWARES": {}, "ROBOTSTXT_OBEY": False}
    assert crawl(site.url(), SPIDER_MIDDLEWARES={META: 10}, **settings).kept == [
        "/",
        "/own",
        "/star",
    ]
    assert not site.robots_hits


class Off(Follow):
    custom_settings = {"ROBOTS_ENABLED": False}


@pytest.mark.parametrize("settings", [{"SPIDER_MIDDLEWARES": {META: 10}}, ADDON], ids=str)
def test_everything_off(crawl, site, settings):
    result = crawl(site.url(), spider=Off, ROBOTSTXT_OBEY=False, ROBOTS_MAX_HELD=-1, **settings)
    assert result.kept == ["/", "/hidden", "/own", "/star"]
    assert not site.robots_hits


def test_off_leaves_the_stock_middleware_as_it_was(crawl, site):
    assert crawl(site.url(), spider=Off, USER_AGENT="Other", **ADDON).kept == [
        "/",
        "/hidden",
        "/own",
    ]


@pytest.mark.parametrize(
    "settings", [{"ROBOTS_META_ENABLED": "0"}, {"SPIDER_MIDDLEWARES": {META: None}}], ids=str
)
def test_page_rules_off(crawl, site, settings):
    assert crawl(site.url(), **settings).kept == ["/", "/hidden", "/star"]


class FreezesDeeply:
    @classmethod
    def from_crawler(cls, crawler):
        BaseSettings.freeze(crawler.settings["SPIDER_MIDDLEWARES"])
        return cls()


class UndoesOurEntry:
    @classmethod
    def from_crawler(cls, crawler):
        del crawler.settings["SPIDER_MIDDLEWARES"][META]
        return cls()


@pytest.mark.parametrize("other", [{FreezesDeeply: 1}, {UndoesOurEntry: 200}], ids=str)
def test_no_crawl_without_page_rules(crawl, site, other, reactor):
    result = crawl(site.url(), DOWNLOADER_MIDDLEWARES={OURS: 100, **other}, clean=False, **reactor)
    assert "be installed" in result.log
    assert not site.hits


def test_bad_setting_fails_at_start(crawl, site):
    result = crawl(site.url(), ROBOTS_NOFOLLOW_SCOPE="outer", clean=False)
    assert "ROBOTS_NOFOLLOW_SCOPE = 'outer' is not valid: expected 'all' or" in result.log
    assert not site.hits


@pytest.mark.parametrize(
    ("settings", "level"),
    [
        ({"USER_AGENT": "Scrapy/2.19 (+https://scrapy.org)"}, "WARNING"),
        (
            {"DEFAULT_REQUEST_HEADERS": {"user-agent": "Mozilla/5.0 (compatible; Other/1)"}},
            "WARNING",
        ),
        (
            {"USER_AGENT": "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/2010 Firefox/120"},
            "INFO",
        ),
        ({"USER_AGENT": "Mozilla/5.0 (compatible; WebAlta Crawler/2.0)"}, None),
    ],
)
def test_a_header_without_our_name_is_pointed_out_and_left_alone(crawl, site, settings, level):
    result = crawl(site.url("/star"), **settings)
    lines = [line for line in result.log.splitlines() if "does not say Webalta" in line]
    assert [line.split()[3] for line in lines] == ([f"{level}:"] if level else [])
    assert site.hits[-1].headers["User-Agent"] in str(settings)


class OptsOut(Follow):
    custom_settings = {"ROBOTSTXT_OBEY": False}


@pytest.mark.parametrize(("spider", "warnings"), [(OptsOut, 1), (Follow, 0)])
def test_a_spider_that_turns_scrapys_setting_off_is_told(crawl, site, spider, warnings):
    result = crawl(site.url("/own"), spider=spider, ROBOTSTXT_OBEY=False)
    assert (len(result.logged("WARNING", "ROBOTS_ENABLED = False")), site.pages) == (warnings, [])


ONLY_IF_OBEY = {"ROBOTS_ONLY_IF_OBEY": True}
WAYS_ON = [{}, {"SPIDER_MIDDLEWARES": {META: 10}}, {**ADDON, "DOWNLOADER_MIDDLEWARES": {}}]


@pytest.mark.parametrize("way", WAYS_ON, ids=str)
def test_only_if_obey_follows_each_spiders_own_setting(crawl, site, way):
    result = crawl(site.url(), spider=OptsOut, ROBOTS_MAX_HELD=-1, **ONLY_IF_OBEY, **way)
    assert result.kept == ["/", "/hidden", "/own", "/star"]
    assert (site.robots_hits, result.logged("WARNING", "obots")) == ([], [])

    result = crawl(site.url(), **ONLY_IF_OBEY, **way)
    assert (result.kept, result.logged("WARNING", "ROBOTS_")) == (["/", "/star"], [])


class TurnsObeyOn:
    def update_settings(self, settings):
        settings.set("ROBOTSTXT_OBEY", True, "spider")


def test_only_if_obey_sees_what_a_later_addon_sets(crawl, site):
    addons = {"ADDONS": {**ADDON["ADDONS"], TurnsObeyOn: 200}, "DOWNLOADER_MIDDLEWARES": {}}
    assert crawl(site.url(), ROBOTSTXT_OBEY=False, **ONLY_IF_OBEY, **addons).kept == ["/", "/star"]


def test_only_if_obey_does_not_overrule_robots_enabled(crawl, site):
    result = crawl(site.url(), spider=Off, USER_AGENT="Other", **ONLY_IF_OBEY)
    assert result.kept == ["/", "/hidden", "/own"]


def test_a_bad_only_if_obey_fails_at_start(crawl, site):
    result = crawl(site.url(), ROBOTS_ONLY_IF_OBEY="yes", clean=False)
    assert "ROBOTS_ONLY_IF_OBEY = 'yes' is not valid: expected True or False" in result.log
    assert not site.hits
