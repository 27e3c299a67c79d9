"""The downloader middleware on a healthy network."""

import pytest
import scrapy

from scrapy_robots_ru import Verdict
from tests.support.crawl import Follow
from tests.support.site import Reply, page, redirect, rules

FORBIDDEN = "RobotsForbidden"


def test_no_waiting_request_slips_through(crawl, serve, reactor):
    site = serve(Reply(rules("Disallow: /"), delay=0.2))
    result = crawl(*site.urls(50), **reactor)
    assert [hit.path for hit in site.hits] == ["/robots.txt"]
    assert len(result.errors) == result.stats["robotstxt/forbidden"] == 50
    error = result.errors[0]
    assert error.kinds[:2] == [FORBIDDEN, "IgnoreRequest"]
    assert error.text == "Forbidden by robots.txt"
    assert error.verdict == Verdict(False, "Disallow: /", 2, "*")
    for stat in ("request_count", "response_count", "response_status_count/200"):
        assert result.stats[f"robotstxt/{stat}"] == 1
    assert len(result.logged("DEBUG", "Forbidden by robots.txt: <GET")) == 50
    assert len(result.logged("INFO", "dont_obey_robotstxt")) == 1


def test_each_port_has_its_own_rules(crawl, serve):
    closed, opened = serve(rules("Disallow: /")), serve(rules(), host="127.0.0.1")
    crawl(closed.url("/a"), opened.url("/a"), opened.url("/b").replace("http", "HTTP"))
    assert (closed.pages, opened.pages) == ([], ["/a", "/b"])
    assert len(opened.robots_hits) == 1


def test_redirect_targets_are_checked(crawl, serve):
    other = serve(rules("Disallow: /"))
    routes = {"/a": redirect("/no"), "/b": redirect(other.url("/x"))}
    site = serve(rules("Disallow: /no"), routes)
    result = crawl(site.url("/a"), site.url("/b"))
    assert result.failed == [("/no", FORBIDDEN), ("/x", FORBIDDEN)]
    assert (site.pages, other.pages) == (["/a", "/b"], [])


@pytest.mark.virtual
def test_retries_are_checked(crawl, serve):
    site = serve([rules(), rules("Disallow: /")], {"/a": Reply(status=500, delay=0.8)})
    assert crawl(site.url("/a"), ROBOTS_CACHE_TTL=0.5).failed == [("/a", FORBIDDEN)]
    assert site.pages == ["/a"]


class Files(Follow):
    def parse(self, response):
        yield {"url": response.url, "file_urls": response.css("a::attr(href)").getall()}


def test_media_requests_wait_and_are_checked(crawl, serve, tmp_path, reactor):
    files = serve([Reply(status=503), rules("Disallow: /no", "Crawl-delay: 0.05")])
    site = serve(routes={"/": page(files.url("/no.pdf"), *files.urls(3))})
    pipeline = {"scrapy.pipelines.files.FilesPipeline": 1}
    settings = {"ITEM_PIPELINES": pipeline, "FILES_STORE": str(tmp_path), **reactor}
    result = crawl(site.url(), spider=Files, clean=False, **settings)
    assert files.pages == ["/p0", "/p1", "/p2"]
    assert len(result.items[0]["files"]) == 3


def test_other_schemes_and_exempt_requests_pass(crawl, serve, tmp_path):
    site = serve(rules("Disallow: /"))
    (tmp_path / "a.txt").write_text("a")
    exempt = {"url": site.url("/a"), "meta": {"dont_obey_robotstxt": True}}
    assert len(crawl("data:,a", (tmp_path / "a.txt").as_uri(), exempt).items) == 3
    assert not site.robots_hits


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 451])
def test_4xx_allows_everything_unread(crawl, serve, status):
    broken = {"Content-Encoding": "gzip"}
    site = serve(Reply(rules("Disallow: /"), status, broken))
    assert crawl(site.url("/a")).kept == ["/a"]


def test_windows_1251_site(crawl, serve):
    headers = {"Content-Type": "text/html; charset=windows-1251"}
    home = Reply(page("/корзина", "/s?q=тест", "/каталог").encode("cp1251"), headers=headers)
    site = serve(rules("Disallow: /корзина", "Disallow: /*q=тест").encode("cp1251"), {"/": home})
    assert len(crawl(site.url()).errors) == 2
    assert site.pages == ["/", "/%D0%BA%D0%B0%D1%82%D0%B0%D0%BB%D0%BE%D0%B3"]


def test_no_spelling_of_a_forbidden_path_is_sent(crawl, serve, reactor):
    site = serve(rules("Disallow: /no", "Disallow: /a:b"))
    crawl(*map(site.url, ["/x/../no", "/%6Eo", "/./no", "/x/%2e%2e/no", "/a%3Ab"]), **reactor)
    assert site.pages == []


class Listens(Follow):
    async def start(self):
        self.crawler.signals.connect(self.parsed, scrapy.signals.robots_parsed)
        async for request in super().start():
            yield request

    def parsed(self, robotparser, request):
        self.result.notes += [
            request.url,
            robotparser.crawl_delay("Webalta/2.0"),
            [robotparser.allowed(request.url, agent) for agent in ("Webalta", b"Other", "*")],
        ]


@pytest.mark.skipif(not hasattr(scrapy.signals, "robots_parsed"), reason="Scrapy lacks it")
def test_robots_parsed_signal(crawl, serve):
    site = serve(rules("Disallow: /") + rules("Crawl-delay: 2", agent="Webalta"))
    assert crawl(site.url(), spider=Listens).notes == [site.url(), 2, [True, False, False]]
