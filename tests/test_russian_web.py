"""Clean-param, noindex blocks and rel=nofollow."""

import gzip

import pytest
import scrapy
from scrapy.linkextractors import LinkExtractor

from tests.support.crawl import OURS, Follow
from tests.support.site import Reply, page, redirect, rules

CLEAN = {"ROBOTS_CLEAN_PARAM": True}
RULES = rules("Clean-param: ref&page /book")
BOOKS = ["/book?ref=1&id=7", "/book?ref=2&id=7"]


def test_all_three_are_off_by_default(crawl, serve):
    body = '<noindex>text</noindex><a rel="nofollow" href="/rel">x</a>'
    site = serve(RULES, {"/": page(*BOOKS, body=body)})
    assert crawl(site.url()).records == []
    assert site.pages == ["/", *BOOKS, "/rel"]


class ShowsMeta(Follow):
    def parse(self, response):
        self.result.notes.append(response.meta.get("robots_original_url"))


def test_duplicates_become_one_fetch(crawl, serve, tmp_path, reactor):
    site = serve(Reply(RULES, delay=0.2))
    settings = {"spider": ShowsMeta, "JOBDIR": str(tmp_path / "job"), **CLEAN, **reactor}
    result = crawl(*map(site.url, BOOKS), **settings)
    assert result.notes in ([site.url(BOOKS[0])], [site.url(BOOKS[1])])
    assert result.stats["robotstxt/clean_param"] == 2
    assert {(each["clean_url"], each["line"]) for each in result.records} == {
        (site.url("/book?id=7"), 2)
    }
    crawl(site.url("/book?id=7&ref=3"), **settings)
    assert site.pages == ["/book?id=7"]


def test_only_get_changes_and_kept_names_stay(crawl, serve):
    site = serve(RULES)
    post = {"url": site.url("/book?ref=1"), "method": "POST"}
    crawl(post, site.url("/book?z=&page=2&ref=1&q=%F2&a"), ROBOTS_CLEAN_PARAM_KEEP="page", **CLEAN)
    assert site.pages == ["/book?ref=1", "/book?z=&page=2&q=%F2&a"]


def test_disallow_is_checked_before_and_after(crawl, serve):
    site = serve(RULES + "Disallow: /*ref=bad\nDisallow: /book$")
    assert len(crawl(site.url("/book?ref=bad&a"), site.url("/book?ref=1"), **CLEAN).errors) == 2
    assert site.pages == []


class CopiesMeta(Follow):
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a", meta=response.meta)


@pytest.mark.parametrize("target", [*BOOKS, "/book?ref=own&id=7"])
@pytest.mark.parametrize("dont_filter", [False, True])
def test_redirect_back_to_the_full_url(crawl, serve, target, dont_filter):
    site = serve(
        RULES, {"/book?id=7": redirect(target), target: page(*[target] * (not dont_filter))}
    )
    first = {"url": site.url(BOOKS[0]), "dont_filter": dont_filter}
    others = [] if dont_filter else [site.url(BOOKS[1])]
    assert crawl(first, *others, **CLEAN).kept == [target]
    assert site.pages == ["/book?id=7", target]
    assert crawl(first, *others, spider=CopiesMeta, **CLEAN).kept in ([target], [target, target])


class Texts(Follow):
    def parse(self, response):
        self.result.notes.append(" ".join(response.css("p ::text").getall()))
        yield from super().parse(response)


@pytest.mark.parametrize("priority", [100, 950])
def test_noindex_blocks(crawl, serve, tmp_path, priority):
    html = '<p>до<NOINDEX>скрыто <a href="/in">ссылка</a></p><p>ещё</noindex>после</p>'
    headers = {"Content-Type": "text/html; charset=windows-1251", "Content-Encoding": "gzip"}
    site = serve(routes={"/": Reply(gzip.compress(html.encode("cp1251")), headers=headers)})
    settings = {
        "spider": Texts,
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(tmp_path / "cache"),
        "DOWNLOADER_MIDDLEWARES": {OURS: priority},
    }
    result = crawl(site.url(), ROBOTS_STRIP_NOINDEX=True, **settings)
    assert (result.notes[0], result.kept) == ("до после", ["/", "/in"])
    assert result.stats["robotstxt/noindex_block"] == 1
    assert "скрыто" in crawl(site.url(), **settings).notes[0]
    exempt = {"url": site.url(), "meta": {"dont_obey_meta_robots": True}}
    assert "скрыто" in crawl(exempt, ROBOTS_STRIP_NOINDEX=True, **settings).notes[0]
    assert site.pages == ["/", "/in"]


class Extracts(Follow):
    def parse(self, response):
        yield from response.follow_all(LinkExtractor(canonicalize=True).extract_links(response))


class JoinsUrls(Follow):
    def parse(self, response):
        hrefs = response.css("a::attr(href)").getall()
        response.css("a").drop()
        yield from (scrapy.Request(response.urljoin(href.strip())) for href in hrefs)


@pytest.mark.parametrize("spider", [Follow, Extracts, JoinsUrls])
def test_rel_nofollow(crawl, serve, spider):
    html = """<base href="/dir/">
        <a href="no1#top" rel="NoFollow">.</a> <a href=" /dir/no1 " rel="ugc,nofollow">.</a>
        <a href="но2?b=тест&amp;a=1" rel="external nofollow">.</a>
        <a href="mixed" rel="nofollow">.</a> <a href="/dir/mixed#x">.</a>
        <a href="word" rel="nofollowers">.</a>"""
    headers = {"Content-Type": "text/html; charset=windows-1251"}
    site = serve(routes={"/": Reply(html.encode("cp1251"), headers=headers)})
    result = crawl(site.url(), spider=spider, ROBOTS_REL_NOFOLLOW=True)
    assert site.pages == ["/", "/dir/mixed", "/dir/word"]
    assert {(each["reason"], each["line"]) for each in result.records} == {
        ("rel_nofollow", 2),
        ("rel_nofollow", 3),
    }
