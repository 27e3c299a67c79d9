"""The spider middleware."""

import gc
import gzip
import json

import pytest
import scrapy
from form2request import form2request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response
from scrapy.linkextractors import LinkExtractor
from scrapy.pipelines.files import FilesPipeline
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

from scrapy_robots_ru import page_rules
from tests.support.crawl import Follow, path_of
from tests.support.process import SCRAPY, run
from tests.support.site import Reply, page, redirect, tag

NONE = {"X-Robots-Tag": "none"}


class Async(Follow):
    async def parse(self, response):
        for output in super().parse(response):
            yield output


class Crawling(CrawlSpider):
    name = "crawling"
    rules = [Rule(LinkExtractor(), "parse_start_url", follow=True)]
    start = Follow.start
    failed = Follow.failed

    def parse_start_url(self, response):
        yield {"url": response.url}


class Pipeline:
    def process_item(self, item):
        assert "noindex" not in item["url"]
        return item


@pytest.mark.parametrize("spider", [Follow, Async, Crawling])
def test_noindex_and_nofollow(crawl, serve, spider, reactor):
    routes = {
        "/": page("/noindex", "/nofollow", "/other"),
        "/noindex": page("/via-index", head=tag("NOINDEX", "ROBOTS")),
        "/nofollow": page("/never1", "/never2", body=tag("nofollow", "WebAlta")),
        "/other": page(head=tag("none", "googlebot")),
    }
    site = serve(routes=routes)
    result = crawl(site.url(), spider=spider, ITEM_PIPELINES={Pipeline: 1}, **reactor)
    assert result.kept == ["/", "/nofollow", "/other", "/via-index"]
    assert not any("never" in path for path in site.pages)
    assert (result.stats["robotstxt/noindex"], result.stats["robotstxt/nofollow"]) == (1, 2)
    assert len(result.logged("DEBUG", "Dropped a link")) == 2
    assert len(result.logged("INFO", "Opt out: ")) == 2


def typed(body, kind, value="noindex, nofollow"):
    return Reply(body, headers={"Content-Type": kind, "X-Robots-Tag": value})


DATA = {
    "/json": typed("{}", "application/json; charset=UTF-8", ["other: all", "noindex"]),
    "/ld": typed("{}", "application/ld+json", "robots: none"),
    "/ajax": typed('{"count": 3}', "text/html"),
    "/rss": typed("<rss></rss>", "application/rss+xml"),
    "/xml": typed("<a></a>", "text/xml"),
    "/csv": typed("a,b", "text/csv"),
}
DOCUMENTS = {
    "/named": typed("{}", "application/json", "other: all, webalta: noindex"),
    "/html": typed(page(), "text/html"),
    "/xhtml": typed("<html></html>", "application/xhtml+xml"),
    "/xhtml-as-xml": typed("<html></html>", "application/xml"),
    "/svg": typed("<svg></svg>", "image/svg+xml"),
    "/pdf": typed(b"%PDF\0\xff", "application/pdf"),
    "/text": typed("[1] A note", "text/plain"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, DATA),
        ({"ROBOTS_HEADER_SCOPE": "all"}, {}),
        ({"ROBOTS_HEADER_ENABLED": False}, DATA | DOCUMENTS),
    ],
    ids=["documents", "all", "off"],
)
def test_a_header_for_all_robots_spares_data(crawl, serve, tmp_path, settings, kept):
    site = serve(routes=DATA | DOCUMENTS)
    result = crawl(*map(site.url, site.routes), ROBOTS_AUDIT=tmp_path / "audit", **settings)
    [audit] = tmp_path.glob("audit/*.jsonl")
    audited = [json.loads(line)["url"] for line in audit.read_text().splitlines()]
    assert result.kept == sorted(map(path_of, audited)) == sorted(kept)
    options = ["--agent=Webalta", *(f"-s{name}={value}" for name, value in settings.items())]
    done = run(
        SCRAPY,
        "robots",
        "check",
        *map(site.url, site.routes),
        "--page",
        "--json",
        *options,
        cwd=tmp_path,
    )
    rows = map(json.loads, done.stdout.splitlines())
    assert sorted(path_of(row["url"]) for row in rows if row["action"] == "keep") == sorted(kept)


class ReadsAnApi(Follow):
    def parse(self, response):
        self.result.notes.append(page_rules(response, "Webalta").noindex)
        yield {"url": response.url, "file_urls": [response.urljoin("/csv")]}
        yield response.follow("/xml")


def test_data_keeps_its_links_but_a_stored_file_and_a_refused_use_are_judged(
    crawl, serve, tmp_path
):
    site = serve(routes=DATA | {"/noai": typed("{}", "application/json", "noindex, noai")})
    files = {"ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": str(tmp_path / "files")}
    starts = site.url("/rss"), site.url("/noai")
    result = crawl(*starts, spider=ReadsAnApi, ROBOTS_PURPOSE="ai-train", clean=False, **files)
    assert (result.kept, result.notes) == (["/rss", "/xml"], [True] * 3)
    assert result.dropped == [("noindex", "/csv"), ("usage", "/noai")]


class RecordsMisses(Follow):
    def failed(self, failure):
        yield from self.parse(failure.value.response)


@pytest.mark.parametrize("handled", [[], [404, 500]])
def test_an_error_page_says_nothing(crawl, serve, handled):
    routes = {f"/{n}": Reply(page(f"/after{n}", head=tag("none")), n, NONE) for n in (404, 500)}
    site = serve(routes=routes)
    result = crawl(*map(site.url, routes), spider=RecordsMisses, HTTPERROR_ALLOWED_CODES=handled)
    assert (result.kept, result.records) == (["/404", "/500", "/after404", "/after500"], [])


class NotLinks(Follow):
    def parse(self, response):
        if "/page" in response.url and not response.meta.get("retry_times"):
            yield (retry := get_retry_request(response.request, spider=self))
            yield response.follow("/old", dont_filter=True, meta={"retry_times": 1})
            yield response.follow("/post", method="POST")
            yield scrapy.FormRequest(response.urljoin("/form"), method="GET", formdata={"a": "1"})
            yield response.follow("/exempt", meta={"dont_obey_meta_robots": True})
            yield response.follow("/link", meta=retry.meta)
        yield {"url": response.url}


def test_what_is_not_a_link(crawl, serve):
    routes = {"/old": redirect("/page"), "/page": tag("nofollow"), "/exempt": tag("noindex")}
    site = serve(routes=routes)
    result = crawl(site.url("/old"), spider=NotLinks)
    assert result.kept == ["/exempt", "/form?a=1", "/page", "/page", "/page", "/post"]
    assert result.dropped == [("nofollow", "/link")]


class Searches(Follow):
    def parse(self, response):
        for form in response.css("form"):
            yield form2request(form, {"q": "чай"}, method="GET").to_scrapy(callback=self.parse)
        yield from response.follow_all(css="a")


def test_a_get_form_is_no_link_unless_the_page_links_there(crawl, serve):
    forms = (
        '<form action="find?old=1"></form><form></form><form action="/post" method="POST"></form>'
    )
    links = "/find?q=other", "/linked?q=чай"
    body = page(
        *links,
        head='<meta charset="utf-8">' + tag("nofollow"),
        body=forms + '<form action="/linked"></form>',
    )
    site, tea = serve(routes={"/": body}), "?q=%D1%87%D0%B0%D0%B9"
    result = crawl(site.url(), spider=Searches)
    assert site.pages == ["/", f"/{tea}", f"/find{tea}"]
    assert {url for _, url in result.dropped} == {"/find?q=other", f"/linked{tea}", f"/post{tea}"}


class Sitemaps(SitemapSpider):
    name = "sitemaps"
    parse = Follow.parse

    @property
    def sitemap_urls(self):
        return self.starts


class OwnSitemapReader(Follow):
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(response.xpath("//loc/text()").getall())


def test_sitemap_entries_are_not_links(crawl, serve):
    site = serve()
    xml = {**NONE, "Content-Type": "text/xml"}
    urlset = f"<urlset><url><loc>{site.url('/a')}</loc></url></urlset>"
    index = f"<sitemapindex><sitemap><loc>{site.url('/packed')}</loc></sitemap></sitemapindex>"
    site.routes = {
        "/robots.txt": Reply(f"Sitemap: {site.url('/index')}", headers=NONE),
        "/index": Reply(index, headers=xml),
        "/packed": Reply(gzip.compress(urlset.encode()), headers=NONE),
        "/plain": Reply(urlset, headers=xml),
    }
    assert crawl(site.url("/robots.txt"), spider=Sitemaps).kept == ["/a"]
    assert crawl(site.url("/plain"), spider=OwnSitemapReader, ROBOTS_HEADER_SCOPE="all").kept == [
        "/a"
    ]


def test_external_scope(crawl, serve):
    proxy = serve()
    links = ["http://www.a.test/in", "http://a.test:81/port", "http://b.a.test/", "http://b.test/"]
    proxy.routes["http://a.test/"] = page(*links, head=tag("nofollow"))
    settings = {"ROBOTS_NOFOLLOW_SCOPE": "external", "environ": {"http_proxy": proxy.origin}}
    crawl("http://a.test/", **settings)
    assert proxy.pages == sorted(["http://a.test/", *links[:2]])


class Troublesome(Follow):
    def parse(self, response):
        if "raises" in response.url:
            raise KeyError
        response.css("meta").drop()
        yield {"url": response.url}


class Recovers:
    def process_spider_exception(self, response, exception):
        return [{"url": response.url}]


def test_no_item_escapes_by_a_side_door(crawl, serve):
    hidden = page(head=tag("noindex"))
    routes = {"/raises": hidden, "/drops": hidden}
    site = serve(routes=routes)
    result = crawl(*map(site.url, routes), spider=Troublesome, SPIDER_MIDDLEWARES={Recovers: 900})
    assert result.items == []
    assert result.stats["robotstxt/noindex"] == 2


class CountsParses(Follow):
    async def start(self):
        original = scrapy.Selector.__init__

        def counting(selector, response=None, *args, **kwargs):
            if response is not None:
                self.result.notes.append(response.url)
            original(selector, response, *args, **kwargs)

        scrapy.Selector.__init__ = counting
        async for request in super().start():
            yield request


def test_no_needless_parse(crawl, serve):
    free = page(head=tag("index, follow"), body='<p style="display:none">noindex</p>')
    site = serve(routes={"/": page("/free", head=tag("noindex")), "/free": free})
    assert crawl(site.url(), spider=CountsParses).notes == [site.url()]


class CountsResponses(Follow):
    def parse(self, response):
        gc.collect()
        self.result.notes.append(sum(isinstance(each, Response) for each in gc.get_objects()))
        yield from super().parse(response)


def test_no_response_is_kept(crawl, serve):
    site = serve(routes={f"/{n}": page(f"/{n + 1}", head=tag("noindex")) for n in range(12)})
    notes = crawl(site.url("/0"), spider=CountsResponses).notes
    assert len(notes) == 13
    assert max(notes) < 6
