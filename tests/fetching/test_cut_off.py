"""A robots.txt that breaks off, in a project that has DOWNLOAD_FAIL_ON_DATALOSS = False."""

import gzip

import pytest

from tests.support.crawl import REACTORS
from tests.support.site import Reply, rules

RULES = rules("Disallow: /no").encode()
LENIENT = {"DOWNLOAD_FAIL_ON_DATALOSS": False, "ROBOTS_UNREACHABLE_WAIT": 0}


def without_last_chunk(body, status=200, **headers):
    chunk = b"%x\r\n%s\r\n" % (len(body), body) if body else b""
    return Reply(lambda: [chunk], status, {"Transfer-Encoding": "chunked", **headers})


def both(*sites):
    return [site.url(path) for site in sites for path in ("/yes", "/no")]


@pytest.mark.parametrize("reactor", [each for each in ("asyncio", "none") if each in REACTORS])
def test_only_the_same_bytes_twice_are_read(crawl, serve, reactor):
    packed = gzip.compress(RULES)
    read = [
        serve(without_last_chunk(RULES)),
        serve(without_last_chunk(packed, **{"Content-Encoding": "gzip"})),
        serve(Reply(RULES, headers={"Content-Length": 99, "Connection": "close"})),
    ]
    mended = serve([without_last_chunk(RULES[:14]), RULES])
    unread = [
        serve([without_last_chunk(RULES[:14]), without_last_chunk(RULES[:15])]),
        serve(without_last_chunk(b"")),
        serve(without_last_chunk(RULES[:14], 206, **{"Content-Range": "bytes 0-13/28"})),
        serve(Reply(packed[:-12], headers={"Content-Encoding": "gzip"})),
    ]
    result = crawl(*both(*read, mended, *unread), **LENIENT, **REACTORS[reactor])
    assert [site.pages for site in (*read, mended)] == [["/yes"]] * 4
    assert [site.pages for site in unread] == [[]] * 4
    assert len(result.logged("WARNING", "broke off twice")) == len(read)


def test_a_worker_without_that_setting_does_not_get_the_file(crawl, serve, redis):
    site = serve(without_last_chunk(RULES))
    assert crawl(*both(site), ROBOTS_REDIS_URL=redis.url, **LENIENT).kept == ["/yes"]
    strict = crawl(*both(site), ROBOTS_REDIS_URL=redis.url, ROBOTS_UNREACHABLE_WAIT=0)
    assert strict.failed == [("/no", "RobotsUnreachable"), ("/yes", "RobotsUnreachable")]
