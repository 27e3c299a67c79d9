"""Noindex blocks and rel=nofollow."""

import gzip

import pytest
import scrapy
from scrapy.linkextractors import LinkExtractor

from tests.support.crawl import OURS, Follow
from tests.support.site import Reply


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
