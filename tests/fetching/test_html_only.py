"""Of an item's page that is not HTML, little more than the headers is downloaded."""

import gzip
import json

import pytest
import scrapy

from tests.support.feeds import ON, ReadsAFeed, with_feed
from tests.support.site import Reply, page, tag

LARGE = b"\0" * 3 * 2**20
MIB = 2**20


def stream():
    return [LARGE]


def file(kind, body=LARGE, **headers):
    return Reply(body, headers={"Content-Type": kind, **headers})


def test_only_html_is_read_whole(crawl, serve, handler):
    if handler.name == "http2" and scrapy.version_info < (2, 18):
        pytest.skip("this handler sends no signals for a download")
    hidden = {"X-Robots-Tag": "noindex"}
    routes = {
        "/video": file("video/mp4"),
        "/unlabelled": file("application/octet-stream"),
        "/stream": file("audio/mpeg", stream),
        "/zipped": file("text/csv", gzip.compress(LARGE, 0), **{"Content-Encoding": "gzip"}),
        "/hidden-video": file("video/mp4", **hidden),
        "/hidden-long": page(body="word " * 300_000 + tag("noindex")),
        "/hidden-text": file("text/plain", page(body="word " * 30_000 + tag("noindex"))),
    }
    site = serve(routes=routes, tls=handler.tls)
    feed = with_feed(site, list(routes))
    result = crawl(feed, spider=ReadsAFeed, DOWNLOAD_MAXSIZE=2 * MIB, **ON, **handler.settings)
    assert result.kept == ["/stream", "/unlabelled", "/video", "/zipped"]
    assert result.dropped == [("noindex", path) for path in sorted(routes) if "hidden" in path]
    assert result.stats["downloader/response_bytes"] < len(LARGE)


def test_a_page_past_the_limit_of_size_is_not_judged_by_a_part(crawl, serve, handler):
    site = serve(routes={"/long": page(body="word " * 10_000)}, tls=handler.tls)
    feed = with_feed(site, ["/long"])
    settings = {"DOWNLOAD_MAXSIZE": 10_000, **ON, **handler.settings}
    result = crawl(feed, spider=ReadsAFeed, clean=False, **settings)
    assert result.dropped == [("unreachable", "/long")]


def test_a_stored_items_video_is_cut_though_the_option_is_off(crawl, serve, tmp_path):
    site = serve(routes={"/video": file("video/mp4")})
    settings = {"JOBDIR": str(tmp_path / "job"), "DOWNLOAD_MAXSIZE": MIB}
    feed = with_feed(site, ["/video"])
    assert not crawl(feed, spider=ReadsAFeed, CLOSESPIDER_PAGECOUNT=2, **settings, **ON).items
    assert crawl(spider=ReadsAFeed, **settings).kept == ["/video"]


class NotesSizes(ReadsAFeed):
    def parse(self, response):
        self.result.notes.append(len(response.body))


@pytest.mark.parametrize("body", [LARGE, stream], ids=["announced", "streamed"])
def test_a_body_that_was_cut_is_not_hashed_and_replays_only_for_its_item(
    crawl, serve, tmp_path, body
):
    site = serve(routes={"/video": file("video/mp4", body)})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache"), **ON}
    feed = with_feed(site, ["/video", "/page"])
    for is_replay in (False, True):
        folder = tmp_path / f"audit-{is_replay}"
        settings = {"ROBOTS_AUDIT": str(folder), "HTTPCACHE_IGNORE_MISSING": is_replay, **cache}
        assert crawl(feed, spider=ReadsAFeed, **settings).kept == ["/page", "/video"]
        [audit] = folder.glob("*.jsonl")
        records = map(json.loads, audit.read_text().splitlines())
        assert [each["url"] for each in records if not each["body_sha256"]] == [site.url("/video")]
    result = crawl(site.url("/video"), spider=NotesSizes, **cache)
    assert max(result.notes) == len(LARGE)
