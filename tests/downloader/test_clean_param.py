"""Clean-param in real crawls."""

import pytest

from tests.support.crawl import Follow
from tests.support.site import Reply, page, redirect, rules

CLEAN = {"ROBOTS_CLEAN_PARAM": True}
RULES = rules("Clean-param: ref&page /book")
BOOKS = ["/book?ref=1&id=7", "/book?ref=2&id=7"]


def test_it_is_off_by_default_like_noindex_blocks_and_rel_nofollow(crawl, serve):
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
