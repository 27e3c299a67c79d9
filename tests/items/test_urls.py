"""ROBOTS_ITEM_URL_FIELD: which page an item names."""

from urllib.parse import urlsplit

import pytest

from tests.support.crawl import Follow
from tests.support.feeds import ON, ReadsAFeed, with_feed
from tests.support.site import Reply, page, tag

pytestmark = pytest.mark.virtual


class UrlObject:
    """As pydantic's: no str, but it has a URL's parts."""

    scheme = "http"

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text


class GivesValues(Follow):
    def parse(self, response):
        here = response.urljoin
        texts = ["b.html", "../d.html", "?p=5", " /space\n", "//site1.test/host", "/статья"]
        objects = [UrlObject(here("/object")), urlsplit(here("/split")), b"/bytes", ["/loaded"]]
        for value in texts + objects:
            yield {"url": value}


def test_any_spelling_of_a_url_is_judged(crawl, serve):
    site = serve(routes={"/a/list": page()}, default=tag("noindex"))
    result = crawl(site.url("/a/list"), spider=GivesValues, **ON)
    assert result.items == []
    assert {path for _, path in result.dropped} == {
        *("/a/b.html", "/d.html", "/a/list?p=5", "/space", "/host"),
        *("/%D1%81%D1%82%D0%B0%D1%82%D1%8C%D1%8F", "/object", "/split", "/bytes", "/loaded"),
    }


class NamesThePost(Follow):
    def parse(self, response):
        response.css("link").drop()
        yield {"url": "/post?a=1&b=2"}
        yield {"url": "/other"}


@pytest.mark.parametrize(
    ("head", "headers"),
    [
        ('<link rel="Canonical" href="/post?b=2&amp;a=1">', {}),
        ("", {"Link": '</other>; rel="next", </post?a=1&b=2>; rel="canonical"'}),
    ],
    ids=["tag", "header"],
)
def test_a_noindex_page_is_no_list_of_its_own_canonical_url(crawl, serve, head, headers):
    site = serve(routes={"/print": Reply(page(head=tag("noindex") + head), headers=headers)})
    result = crawl(site.url("/print"), spider=NamesThePost, **ON)
    assert (result.kept, result.dropped) == (["/other"], [("noindex", "/print")])
    assert site.pages == ["/other", "/print"]


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("header", ["all", "webalta: noindex"])
def test_a_field_that_no_item_has_is_warned_of(crawl, serve, header, dry_run):
    feed = with_feed(serve(), ["/a"], header)
    result = crawl(feed, spider=ReadsAFeed, ROBOTS_ITEM_URL_FIELD="link", ROBOTS_DRY_RUN=dry_run)
    [warning] = result.logged("WARNING", "No item has")
    assert '"link"' in warning
    assert warning.endswith("The items have: url.")


class GivesTwoKinds(ReadsAFeed):
    def item_for(self, url):
        return {"url": url} if url else {"title": "none"}


@pytest.mark.parametrize("urls", [["", "/a"], []])
def test_a_field_that_some_item_has_is_not(crawl, serve, urls):
    result = crawl(with_feed(serve(), urls), spider=GivesTwoKinds, **ON)
    assert not result.logged("WARNING", "No item has")
