"""A compressed robots.txt is read whole, or not at all."""

import gzip
import random
import zlib

import brotli
import pytest
import zstandard
from scrapy.http import Response

from scrapy_robots_ru.fetching.body import READ_LIMIT, BrokenBody, plain_body
from tests.support.site import Reply, rules

CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda body: zlib.compress(body)[2:-4]),
    ("br", lambda body: brotli.compress(body, quality=1)),
    ("deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
]
ZSTD = ("zstd", zstandard.compress)


def read(name, data):
    return plain_body(Response("http://a/", headers={"Content-Encoding": name}, body=data))


def drawn(size):
    return random.Random(size).randbytes(size).hex().encode()[:size]


@pytest.mark.parametrize(("name", "encode"), [*CODINGS, ZSTD])
@pytest.mark.parametrize("size", [0, 1, 999, 200_000, READ_LIMIT, 2_000_000])
def test_a_whole_stream_gives_its_start(name, encode, size):
    assert read(name, encode(drawn(size))) == drawn(size)[:READ_LIMIT]


@pytest.mark.parametrize(("name", "encode"), CODINGS)
def test_a_stream_that_is_cut_anywhere_is_broken(name, encode):
    data = encode(drawn(500))
    for length in range(len(data)):
        with pytest.raises(BrokenBody):
            read(name, data[:length])


@pytest.mark.parametrize(("name", "encode"), CODINGS[:3])
@pytest.mark.parametrize("tail", [b"\n", b"\0\0", b"<!-- cached -->"])
def test_what_follows_the_stream_is_left(name, encode, tail):
    assert read(name, encode(b"rules") + tail) == b"rules"


def test_every_gzip_member_counts():
    member = gzip.compress(b"a")
    assert read("gzip", member * 3) == b"aaa"
    for data in (member + member[:-1], member * 50_000):
        with pytest.raises(BrokenBody):
            read("gzip", data)


@pytest.mark.parametrize(("name", "encode"), [*CODINGS[:2], CODINGS[3], ZSTD])
def test_a_cache_that_scrapy_has_recorded_replays(crawl, serve, tmp_path, name, encode):
    site = serve(Reply(encode(rules("Disallow: /no").encode()), headers={"Content-Encoding": name}))
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    crawl(site.url("/yes"), DOWNLOADER_MIDDLEWARES={}, **cache)
    site.close()
    result = crawl(site.url("/yes"), site.url("/no"), HTTPCACHE_IGNORE_MISSING=True, **cache)
    assert (result.kept, result.dropped) == (["/yes"], [("disallow", "/no")])
