"""ROBOTS_ITEM_URL_FIELD: an item is judged by the page that it names."""

from dataclasses import dataclass

import pytest
import scrapy
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http.request import NO_CALLBACK

from tests.support.crawl import OURS, Follow
from tests.support.feeds import ON, ReadsAFeed, with_feed
from tests.support.limits import busy
from tests.support.site import Reply, page, redirect, rules, tag

pytestmark = pytest.mark.virtual

NOINDEX = "webalta: noindex"


class StaysHome(ReadsAFeed):
    allowed_domains = ["site1.test"]


class TakesRedirects(StaysHome):
    handle_httpstatus_list = [302]


class TakesRedirectsAnywhere(TakesRedirects):
    allowed_domains = []


def test_each_item_is_judged_by_its_page(crawl, serve, reactor):
    routes = {
        "/hidden": "<html>\n" + tag("noindex"),
        "/noai": tag("noai"),
        "/moved": redirect("/hidden2", 308),
        "/refreshed": page(head='<meta http-equiv="refresh" content="0; url=/hidden3">'),
        "/into": redirect("/closed2", 301),
        "/loop": redirect("/loop"),
        "/missing": Reply(tag("noindex"), 404),
        "/broken": Reply(status=500),
    }
    site = serve(rules("Disallow: /closed", "Crawl-delay: 3"), routes)
    site.routes["/hidden2"] = site.routes["/hidden3"] = routes["/hidden"]
    down = serve(Reply(status=503))
    urls = [*map(site.url, ["/open", "/open#again", "/closed", *routes]), down.url("/down")]
    feed = with_feed(site, [*urls, "http://typo.test/dead"], NOINDEX)
    spider = TakesRedirectsAnywhere
    result = crawl(feed, spider=spider, ROBOTS_PURPOSE="ai-train", **ON, **reactor)
    assert result.kept == ["/missing", "/open", "/open#again"]
    assert result.dropped == [
        *(("disallow", path) for path in ("/closed", "/into")),
        *(("noindex", path) for path in ("/hidden", "/moved")),
        *(("unreachable", path) for path in ("/broken", "/dead", "/down", "/loop", "/refreshed")),
        ("usage", "/noai"),
    ]
    assert {record["page"] for record in result.records} == {feed}
    assert {
        (each["rule"], each["line"]) for each in result.records if each["reason"] == "noindex"
    } == {(tag("noindex"), 2)}
    assert all(each["robots_sha256"] for each in result.records if each["reason"] == "disallow")
    assert not [path for path in site.pages + down.pages if "closed" in path or "down" in path]
    assert (site.pages.count("/open"), min(site.gaps) >= 3) == (1, True)
    assert (result.notes, result.errors) == ([feed], [])


@pytest.mark.parametrize("spider", [StaysHome, TakesRedirects])
def test_a_temporary_redirect_to_a_closed_page_says_nothing_of_the_item(crawl, serve, spider):
    routes = {
        "/captcha": tag("noindex"),
        "/walled": redirect("/captcha"),
        "/later": Reply(status=302, headers={"Location": "/captcha"}, delay=5),  # when it is known
        "/chain": redirect("/later", 301),
        "/members": redirect("/login"),
        "/moved": Reply(status=301, headers={"Location": "/captcha"}, delay=5),
        "/cookie": [redirect("/cookie"), tag("noindex")],
        "/detour": redirect("/open"),
    }
    site = serve(rules("Disallow: /login"), routes)
    feed = with_feed(site, [*routes, "/walled"])
    result = crawl(feed, spider=spider, **ON)
    assert result.kept == ["/detour"]
    assert result.dropped == [
        *(("noindex", path) for path in ("/captcha", "/cookie", "/moved")),
        *(("unreachable", path) for path in ("/chain", "/later", "/members", "/walled", "/walled")),
    ]
    assert result.stats["robotstxt/unreachable"] == 5
    [members] = [each for each in result.records if each["url"].endswith("/members")]
    assert (members["rule"], members["line"]) == ("Disallow: /login", 2)
    assert site.url("/login") in members["cause"]
    assert not result.logged("ERROR")


@pytest.mark.parametrize("header", ["all", NOINDEX, "noai"])
def test_the_list_still_judges_other_items_and_its_opt_out_holds(crawl, serve, header):
    site, other = serve(), serve()
    others = [other.url("/a"), site.url("/feed"), "mailto:a@b", "", "http://[", 7]
    feed = with_feed(site, [site.url("/own"), "/relative", *others], header)
    result = crawl(feed, spider=StaysHome, ROBOTS_PURPOSE="ai-input", **ON)
    kept = {"all": 8, NOINDEX: 2, "noai": 0}[header]
    assert (len(result.items), len(result.records), other.hits) == (kept, 8 - kept, [])
    assert ("/own" in site.pages) is bool(kept)
    assert result.stats.get("robotstxt/items_unjudged") == (5 if header == "all" else None)
    assert ("(no URL, offsite or a 4xx): 5" in result.log) is (header == "all")


@pytest.mark.parametrize("spider", [StaysHome, TakesRedirects])
@pytest.mark.parametrize("header", ["all", NOINDEX])
def test_a_page_that_redirects_off_the_site_is_judged_by_the_list(crawl, serve, spider, header):
    site, other = serve(), serve(default=tag("noindex"))
    site.routes["/away"] = redirect(other.url("/there"))
    result = crawl(with_feed(site, ["/away"], header), spider=spider, **ON)
    assert other.hits == []
    if header == "all":
        assert (result.kept, result.stats["robotstxt/items_unjudged"]) == (["/away"], 1)
    else:
        assert (result.kept, result.dropped) == ([], [("noindex", "/feed")])
        assert result.records[0]["rule"] == f"X-Robots-Tag: {NOINDEX}"


class OwnPolicy(OffsiteMiddleware):
    def should_follow(self, request, spider):
        return "//sub." not in request.url


def test_the_projects_offsite_middleware_says_what_is_on_the_site(crawl, serve):
    site, partner, sub = serve(), serve(default=tag("noindex")), serve(host="sub.site1.test")
    site.routes["/away"] = redirect(sub.url("/there"))
    feed = with_feed(site, [partner.url("/partner"), sub.url("/sub"), "/away"])
    stock = "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware"
    middlewares = {stock: None, OwnPolicy: 50, OURS: 100}
    result = crawl(feed, spider=StaysHome, DOWNLOADER_MIDDLEWARES=middlewares, **ON)
    assert (result.kept, result.dropped) == (["/away", "/sub"], [("noindex", "/partner")])
    assert sub.hits == []


@dataclass
class Post:
    link: str


class Loaded(scrapy.Item):
    link = scrapy.Field()


class OtherTypes(Follow):
    async def start(self):
        yield Post(self.starts[0])
        yield Loaded(link=[self.starts[1]])


def test_any_type_of_item_also_from_start(crawl, serve):
    site = serve(default=Reply(tag("noindex"), delay=20))
    result = crawl(*site.urls(2), spider=OtherTypes, ROBOTS_ITEM_URL_FIELD="link")
    assert result.dropped == [("noindex", "/p0"), ("noindex", "/p1")]


class GivesItemsOnFailure(Follow):
    def failed(self, failure):
        yield {"url": "open"}
        yield {"url": "hidden"}


def test_an_errbacks_items_go_the_way_of_its_request(crawl, serve):
    site = serve(rules("Disallow: /a/no"), {"/a/hidden": tag("noindex")})
    start = {"url": site.url("/a/no"), "meta": {"proxy": "http://proxy.test"}}
    result = crawl(start, spider=GivesItemsOnFailure, **ON)
    assert result.items == [{"url": "open"}]
    assert result.dropped == [("disallow", "/a/no"), ("noindex", "/a/hidden")]
    assert {hit.proxy for hit in site.hits} == {"http://proxy.test"}


def test_a_page_that_the_crawl_has_seen_is_not_fetched_again(crawl, serve):
    site = serve(routes={"/": page("/feed", head=tag("noindex"))})
    with_feed(site, [site.url()])
    result = crawl(site.url(), spider=ReadsAFeed, **ON)
    assert (site.pages, result.dropped) == (["/", "/feed"], [("noindex", "/")] * 2)


@pytest.mark.parametrize("robots", [None, rules("Crawl-delay: 10")], ids=["open", "paced"])
def test_items_that_name_one_page_share_its_request(crawl, serve, world, robots):
    site = serve(robots, {"/hidden": tag("noindex")}, latency=1)
    result = crawl(with_feed(site, ["/open", "/hidden"] * 50), spider=ReadsAFeed, **ON)
    assert (result.kept, result.dropped) == (["/open"] * 50, [("noindex", "/hidden")] * 50)
    assert site.pages == ["/feed", "/hidden", "/open"]
    assert world.now < 60  # a turn for each item would take 1,000 s


@pytest.mark.parametrize("is_seen", [False, True])
def test_an_items_page_is_a_document_even_if_it_is_data(crawl, serve, is_seen):
    table = Reply("a,b", headers={"Content-Type": "text/csv", "X-Robots-Tag": "noindex"})
    site = serve(routes={"/table": table})
    feed = with_feed(site, ["/table"])
    site.routes["/feed"].delay = 5
    result = crawl(feed, *[site.url("/table")] * is_seen, spider=ReadsAFeed, **ON)
    assert (result.dropped, site.pages) == ([("noindex", "/table")], ["/feed", "/table"])


def test_a_fully_exempt_sites_pages_are_not_fetched(crawl, serve):
    site, exempt, partly = serve(), serve(), serve(rules("Disallow: /"))
    site.routes["/moved"] = redirect(exempt.url("/b"))
    sites = {
        exempt.host: {"robotstxt": False, "page_rules": False},
        partly.host: {"page_rules": False},
    }
    feed = with_feed(site, [exempt.url("/a"), "/moved", partly.url("/c")], NOINDEX)
    result = crawl(feed, spider=ReadsAFeed, ROBOTS_SITES=sites, **ON)
    assert (result.kept, result.dropped) == (["/a", "/moved"], [("disallow", "/c")])
    assert exempt.hits == []


def test_a_page_that_fails_is_no_site_given_up(crawl, serve):
    site = serve(routes={"/broken": Reply(status=500), "/reset": Reply(status=0)})
    result = crawl(with_feed(site, ["/broken", "/reset", "/open"]), spider=ReadsAFeed, **ON)
    assert result.dropped == [("unreachable", "/broken"), ("unreachable", "/reset")]
    assert "its page answered HTTP 500" in {record["cause"] for record in result.records}
    assert not result.logged("ERROR", "given up")
    assert "without ROBOTS_ITEM_URL_FIELD" in result.logged("INFO", "First drop")[0]
    result = crawl(with_feed(site, ["http://typo.test/"]), spider=ReadsAFeed, **ON)
    assert result.logged("ERROR", "given up, so 1 request(s) were never sent: http://typo.test")


def test_a_page_that_redirects_to_a_dead_site_gives_up_that_site(crawl, serve):
    site = serve(routes={"/moved": redirect("http://typo.test/")})
    result = crawl(with_feed(site, ["/moved"]), spider=ReadsAFeed, **ON)
    assert result.dropped == [("unreachable", "/moved")]
    assert result.logged("ERROR", "were never sent: http://typo.test (1)")


def test_a_url_that_clean_param_changes_is_one_item(crawl, serve, tmp_path):
    site = serve(rules("Clean-param: ref"), {"/hidden": tag("noindex")})
    feed = with_feed(site, ["/open?ref=1", "/hidden?ref=1"])
    settings = {"ROBOTS_CLEAN_PARAM": True, "JOBDIR": str(tmp_path / "job")}
    result = crawl(feed, spider=ReadsAFeed, **settings, **ON)
    assert (result.kept, result.dropped) == (["/open?ref=1"], [("noindex", "/hidden?ref=1")])
    assert site.pages == ["/feed", "/hidden", "/open"]


class NotesCallbacks:
    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def process_request(self, request):
        if "/p" in request.url:
            self.crawler.spider.result.notes.append(request.callback is NO_CALLBACK)


def test_downloader_middlewares_are_told_that_no_callback_gets_the_page(crawl, serve):
    site = serve(routes={"/p0": redirect("/p1")})
    middlewares = {"scrapy_robots_ru.RobotsTxtMiddleware": 100, NotesCallbacks: 543}
    feed = with_feed(site, ["/p0"])
    result = crawl(feed, spider=ReadsAFeed, DOWNLOADER_MIDDLEWARES=middlewares, **ON)
    assert result.notes == [feed, True, True]


@pytest.mark.parametrize("settings", [{}, ON | {"ROBOTS_DRY_RUN": True}], ids=["off", "dry run"])
def test_nothing_is_fetched(crawl, serve, settings):
    site = serve(default=tag("noindex"))
    result = crawl(with_feed(site, site.urls(3)), spider=ReadsAFeed, **settings)
    assert (len(result.items), site.pages) == (3, ["/feed"])


def test_a_dry_run_reports_what_robots_txt_says_of_each_item(crawl, serve):
    site, other = serve(rules("Disallow: /no")), serve(rules("Disallow: /"))
    feed = with_feed(site, ["/open", "/no", other.url("/other"), ""], NOINDEX)
    result = crawl(feed, spider=ReadsAFeed, ROBOTS_DRY_RUN=True, **ON)
    assert (len(result.items), site.pages, other.pages) == (4, ["/feed"], [])
    assert result.dropped == [("disallow", "/no"), ("disallow", "/other"), ("noindex", "/feed")]
    assert {record["page"] for record in result.records} == {feed}


@pytest.mark.parametrize("refusal", [busy(403, after=1), busy(430)])
def test_a_refusal_says_nothing_of_the_page(crawl, serve, refusal):
    site = serve(routes={"/refused": refusal, "/private": busy(403)})
    feed = with_feed(site, [site.url("/refused"), site.url("/private")])
    result = crawl(feed, spider=ReadsAFeed, ROBOTS_BACKOFF_HTTP_CODES=[430], **ON)
    assert (result.kept, result.dropped) == (["/private"], [("unreachable", "/refused")])


def test_a_page_that_refreshes_itself_is_judged(crawl, serve):
    site = serve(routes={"/live": page(head='<meta http-equiv="refresh" content="60; url=/live">')})
    result = crawl(with_feed(site, [site.url("/live")]), spider=ReadsAFeed, **ON)
    assert (result.kept, site.pages.count("/live")) == (["/live"], 2)


def test_a_page_that_is_withheld_leaves_the_item_to_its_list(crawl, serve):
    site = serve(routes={f"/{status}": Reply(status=status) for status in (401, 403, 404, 410)})
    urls = list(map(site.url, site.routes))
    result = crawl(with_feed(site, urls), spider=ReadsAFeed, **ON)
    assert (len(result.items), result.stats["robotstxt/items_unjudged"]) == (4, 2)
    result = crawl(with_feed(site, urls, NOINDEX), spider=ReadsAFeed, **ON)
    assert (result.kept, result.dropped) == (["/404", "/410"], [("noindex", "/feed")] * 2)
