"""An item's page is rendered as its list was."""

import pytest

from tests.support.crawl import Follow
from tests.support.site import Reply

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
