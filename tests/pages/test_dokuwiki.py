"""A real wiki, whose fresh pages say noindex,nofollow and whose feed says noindex."""

import pytest

from tests.support.crawl import Follow
from tests.support.dokuwiki import dokuwiki

PAGES = {
    "start": ("[[tea]] [[fresh]]", 30),
    "tea": ("Tea", 20),
    "behind": ("Behind", 10),
    "fresh": ("[[behind]]", 1),
}


class Wiki(Follow):
    allowed_domains = ["127.0.0.1"]

    def parse(self, response):
        if "feed.php" in response.url:
            links = response.xpath("//*[local-name()='item']/*[local-name()='link']/text()")
            yield from ({"url": url} for url in links.getall())
        else:
            yield {"url": response.url}
            yield from response.follow_all(css="div.page a.wikilink1")


@pytest.fixture
def wiki(tmp_path):
    with dokuwiki(tmp_path, PAGES) as origin:
        yield origin


def names(result):
    return sorted(path.removeprefix("/doku.php?id=") for path in result.kept)


def test_its_pages_and_its_feed(crawl, wiki):
    pages = crawl(f"{wiki}/doku.php?id=start", spider=Wiki)
    assert (names(pages), pages.logged("WARNING", "Robots rules")) == (["start", "tea"], [])
    assert pages.dropped == [("nofollow", "/doku.php?id=behind"), ("noindex", "/doku.php?id=fresh")]
    [warning] = crawl(f"{wiki}/doku.php?id=fresh", spider=Wiki).logged("WARNING", "Robots rules")
    assert "id=fresh" in warning
    assert "noindex,nofollow" in warning
    assert names(crawl(f"{wiki}/feed.php", spider=Wiki)) == sorted(PAGES)
    assert names(crawl(f"{wiki}/feed.php", spider=Wiki, ROBOTS_HEADER_SCOPE="all")) == []
