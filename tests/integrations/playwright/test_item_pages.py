"""An item's page is rendered as its list was."""

import pytest
from scrapy import Request
from scrapy.settings import Settings

from scrapy_robots_ru.integrations.playwright.proxies import BrowserProxies
from tests.support.browser import script
from tests.support.crawl import Follow
from tests.support.site import Reply, page

ADDS_NOINDEX = """
const meta = Object.assign(document.createElement("meta"), {name: "robots", content: "noindex"});
document.head.append(meta);
"""
CHALLENGE = Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="a"'})


class Lists(Follow):
    def parse(self, response):
        for url in self.settings.getlist("ITEMS"):
            yield {"url": url}


@pytest.mark.slow
def test_a_contexts_login_stays_with_the_lists_origin(browse, serve):
    site, third = (
        serve(routes={"/post": lambda hit: "" if hit.headers["Authorization"] else CHALLENGE})
        for _ in range(2)
    )
    login = {
        "http_credentials": {"username": "user", "password": "s3cret"},
        "extra_http_headers": {"X-Api-Key": "s3cret"},
    }
    browse(
        (site.url("/list"), {"playwright_context_kwargs": login}),
        spider=Lists,
        ITEMS=[site.url("/post"), third.url("/post")],
        ROBOTS_ITEM_URL_FIELD="url",
        clean=False,  # the third site's 401 is an error to Chromium
    )
    assert any(hit.headers["Authorization"] for hit in site.hits if hit.path == "/post")
    assert "/post" in third.pages
    assert not any(hit.headers["Authorization"] or hit.headers["X-Api-Key"] for hit in third.hits)


def test_a_context_is_left_if_an_earlier_request_gave_it_a_login():
    contexts = BrowserProxies(Settings())
    options = {"http_credentials": {"password": "s3cret"}, "locale": "ru"}
    meta = {"playwright_context": "shop"}
    contexts.note_context(Request("http://a/", meta=meta | {"playwright_context_kwargs": options}))
    request = Request("http://b/", meta=meta)
    contexts.leave_logged_in_context(request)
    assert request.meta["playwright_context"] != "shop"
    assert request.meta["playwright_context_kwargs"] == {"locale": "ru"}


@pytest.mark.slow
@pytest.mark.parametrize("most_contexts", [None, 1])
def test_so_does_a_login_in_the_settings(browse, serve, most_contexts):
    cdn = serve()
    third = serve(routes={"/post": page(body=script(ADDS_NOINDEX))})
    site = serve(routes={"/list": page(body=f'<img src="{cdn.url("/image")}">')})
    result = browse(
        (site.url("/list"), {"playwright_context": "shop"}),
        spider=Lists,
        ITEMS=[site.url("/post"), third.url("/post")],
        ROBOTS_ITEM_URL_FIELD="url",
        DEFAULT_REQUEST_HEADERS={"X-Default": "s3cret"},
        PLAYWRIGHT_CONTEXTS={"shop": {"extra_http_headers": {"X-Api-Key": "s3cret"}}},
        PLAYWRIGHT_PROCESS_REQUEST_HEADERS=None,
        PLAYWRIGHT_MAX_CONTEXTS=most_contexts,
    )
    assert [hit.headers["X-Api-Key"] for hit in site.hits if hit.path == "/post"] == ["s3cret"]
    assert ("/post" in third.pages, len(cdn.robots_hits)) == (True, 1)
    assert "s3cret" not in str([hit.headers.items() for hit in third.hits + cdn.robots_hits])
    # With no room for another context, the page is not rendered.
    assert result.dropped == ([] if most_contexts else [("noindex", "/post")])
