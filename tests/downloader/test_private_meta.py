"""Spiders export `meta`, so a callback or an errback sees none of our private keys."""

import pytest

from scrapy_robots_ru.base import metakeys
from scrapy_robots_ru.downloader.private_meta import SPENT
from tests.support.crawl import Follow
from tests.support.site import Reply, page, redirect, rules
from tests.support.virtual import During

pytestmark = pytest.mark.virtual

NO_REFERER = {"REFERRER_POLICY": "no-referrer"}


class NotesKeys(Follow):
    def parse(self, response):
        self.note(response.meta)
        yield from super().parse(response)

    def failed(self, failure):
        self.note(failure.request.meta)
        super().failed(failure)

    def note(self, meta):
        self.result.notes += [key for key in meta if "robots" in str(key)]


def test_after_a_redirect_or_a_drop_whose_record_still_names_the_page(crawl, serve):
    routes = {"/": page("/a", "/b", "/no"), "/a": redirect("/yes"), "/b": redirect("/no2")}
    site = serve(rules("Disallow: /no"), routes)
    result = crawl(site.url(), spider=NotesKeys, **NO_REFERER)
    assert (result.kept, len(result.errors), result.notes) == (["/", "/yes"], 2, [])
    assert [record["page"] for record in result.records] == [site.url()] * 2


def test_after_a_refusal(crawl, serve):
    site = serve(rules(), default=During(0, 5, Reply(status=429, headers={"Retry-After": "2"})))
    result = crawl(*site.urls(3), spider=NotesKeys)
    assert result.stats["robotstxt/refunded_retries"]
    assert (len(result.items), result.notes) == (3, [])


def test_after_a_hit_in_httpcache(crawl, serve, tmp_path):
    site = serve(rules("Crawl-delay: 1"))
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    crawl(*site.urls(3), **cache)
    result = crawl(*site.urls(3), spider=NotesKeys, **cache)
    assert (result.stats["httpcache/hit"], result.notes) == (3, [])


def test_after_a_clean_url_was_redirected_only_the_public_key_is_left(crawl, serve):
    site = serve(rules("Clean-param: ref"), {"/book": redirect("/book?ref=1")})
    result = crawl(site.url("/book?ref=1"), spider=NotesKeys, ROBOTS_CLEAN_PARAM=True)
    assert (result.kept, result.notes) == (["/book?ref=1"], ["robots_original_url"])


def test_with_page_rules_alone(crawl, serve):
    site = serve(routes={"/": page("/a")})
    alone = {"scrapy_robots_ru.MetaRobotsMiddleware": 10}
    settings = {"DOWNLOADER_MIDDLEWARES": {}, "SPIDER_MIDDLEWARES": alone, **NO_REFERER}
    result = crawl(site.url(), spider=NotesKeys, **settings)
    assert (result.kept, result.notes) == (["/", "/a"], [])


@pytest.mark.parametrize("is_dry_run", [False, True])
def test_keys_that_an_older_release_has_stored_go_and_the_spiders_own_stay(
    crawl, serve, is_dry_run
):
    site = serve(rules())
    stored = {
        "_robots_refunds": [site.url(), 2],
        "_robots_would_be_dropped": site.url(),
        "_robots_cached": site.url(),
        "_robots_uncleanable": site.url("/clean"),
        "_robots_own_dont_filter": False,
        "_robots_source_page": site.url("/from"),
    }
    start = {"url": site.url(), "meta": {**stored, "my_robots": 1, 7: 7}}
    assert crawl(start, spider=NotesKeys, ROBOTS_DRY_RUN=is_dry_run).notes == ["my_robots"]


def test_a_new_private_key_is_removed_unless_it_is_only_on_our_own_requests():
    own = {
        "FETCH_ID",
        "UNCOUNTED",
        "OWN",
        "RECORDED",
        "ON_DROP",
        "HTML_ONLY",
        "ITEM",
        "CHOSEN_ORIGIN",
        "GIVEN_HEADERS",
        "FILE_URL",
    }
    keys = {key for name, key in vars(metakeys).items() if name.isupper() and name not in own}
    assert {key for key in keys if key.startswith("_")} - SPENT == {metakeys.SERVICE_FOR}
