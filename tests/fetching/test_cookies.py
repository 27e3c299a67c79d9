"""Cookies on the hops to a robots.txt. The sites have names, and so stand behind a mock proxy."""

import pytest

from tests.support.crawl import OURS
from tests.support.site import Reply, redirect, rules

WWW, ID = "http://www.paper.example.com", "http://id.paper.example.com"


@pytest.fixture
def paper(serve):
    """It sends every visitor without a cookie through another host, which sets one."""
    headers = {"Location": f"{WWW}/robots.txt", "Set-Cookie": "id=1; Domain=paper.example.com"}
    routes = {
        f"{WWW}/robots.txt": lambda hit: (
            rules("Disallow: /no") if hit.headers["Cookie"] else redirect(f"{ID}/")
        ),
        f"{ID}/": Reply(status=302, headers=headers),
    }
    return serve(routes=routes)


@pytest.mark.parametrize("meta", [{}, {"cookiejar": 7}])
def test_a_cookie_from_another_host_of_the_domain(crawl, paper, meta):
    meta = meta | {"proxy": paper.origin}
    result = crawl(*({"url": WWW + path, "meta": meta} for path in ("/no", "/yes")))
    assert (result.kept, result.dropped) == (["/yes"], [("disallow", "/no")])
    assert paper.hits[-1].headers["Cookie"] == "id=1"


def test_a_page_that_keeps_no_cookies_gets_none(crawl, paper):
    crawl({"url": f"{WWW}/", "meta": {"proxy": paper.origin, "dont_merge_cookies": True}})
    crawl({"url": f"{WWW}/", "meta": {"proxy": paper.origin}}, COOKIES_ENABLED=False)
    assert {hit.headers["Cookie"] for hit in paper.hits} == {None}


class SetsCookies:
    def process_request(self, request):
        request.cookies = {"sid": "s3cret"}


class SetsTheHeader:
    def process_request(self, request):
        request.headers["Cookie"] = "sid=s3cret"


@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOADER_MIDDLEWARES": {OURS: 100, SetsCookies: 543}},
        {"DOWNLOADER_MIDDLEWARES": {OURS: 100, SetsTheHeader: 800}},
        {"DEFAULT_REQUEST_HEADERS": {"Cookie": "sid=s3cret"}, "COOKIES_ENABLED": False},
    ],
    ids=["cookies", "a late header", "a default header"],
)
def test_another_site_gets_its_own_cookies_alone(crawl, serve, settings):
    first = Reply(status=302, headers={"Location": "/r", "Set-Cookie": "its=1"})
    other = serve(routes={"/": first, "/r": rules("Disallow: /no")})
    site = serve(redirect(other.url()))
    assert crawl(site.url("/no"), **settings).dropped == [("disallow", "/no")]
    assert site.hits[0].headers["Cookie"] == "sid=s3cret"
    its_own = "its=1" if settings.get("COOKIES_ENABLED", True) else None
    assert [hit.headers["Cookie"] for hit in other.hits] == [None, its_own]
