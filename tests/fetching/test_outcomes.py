"""What each answer to a request for robots.txt leads to."""

import gzip
import random
import time
import zlib
from collections import Counter
from email.utils import formatdate
from functools import partial
from itertools import repeat

import brotli
import pytest
import scrapy
import zstandard

from scrapy_robots_ru import RobotsTxt
from tests.support.crawl import OURS, Follow
from tests.support.site import HANG, RESET, Reply, page, redirect, rules
from tests.support.virtual import EPOCH

RULES = rules("Disallow: /no")
UNREACHABLE = "RobotsUnreachable"
GZIP = {"Content-Encoding": "gzip"}
LONG = (RULES + "".join(f"Disallow: /x{n}\n" for n in range(999))).encode()
PACKED = gzip.compress(LONG)
ENCODERS = {
    "gzip": gzip.compress,
    "gzip, gzip": lambda body: gzip.compress(gzip.compress(body)),
    "deflate": zlib.compress,
    "Deflate": lambda body: zlib.compress(body)[2:-4],  # without its header
    "zstd": zstandard.compress,
    "br": partial(brotli.compress, quality=1),
}


def encoded(name, body, cut=False):
    data = ENCODERS[name](body)
    return Reply(data[: len(data) // 2] if cut else data, headers={"Content-Encoding": name})


def breaks_off(name):
    reply = encoded(name, LONG, cut=True)
    reply.headers |= {"Content-Length": 2 * len(reply.body), "Connection": "close"}
    return reply


def dripping():
    while True:
        yield b"#\n"
        time.sleep(0.1)


def both(site):
    return site.url("/yes"), site.url("/no")


class Picky(Follow):
    allowed_domains = ["127.0.0.1"]
    handle_httpstatus_list = [301, 302]


@pytest.mark.parametrize(("hops", "pages"), [(5, ["/yes"]), (6, ["/no", "/yes"])])
def test_five_redirects_across_hosts(crawl, serve, hops, pages):
    site = serve()
    other = serve(routes={f"/{n}": redirect(f"/{n + 1}", 301) for n in range(1, hops)})
    other.routes[f"/{hops}"] = RULES
    site.routes["/robots.txt"] = redirect(other.url("/1"))
    crawl(*both(site), spider=Picky)
    assert site.pages == pages
    assert other.pages == ["/1", "/2", "/3", "/4", "/5"]


def test_rules_belong_to_the_first_origin(crawl, serve):
    other = serve(routes={"/shared": RULES})
    site = serve(redirect(other.url("/shared")))
    crawl(site.url("/no"), other.url("/no"))
    assert (site.pages, other.pages) == ([], ["/no", "/shared"])


@pytest.mark.parametrize(
    "target", ["/robots.txt", "{file}", "data:,User-agent:*%0ADisallow:/", "http://["]
)
def test_redirect_to_nowhere_is_no_robots_txt(crawl, serve, tmp_path, target):
    (tmp_path / "robots.txt").write_text(rules("Disallow: /"))
    site = serve(redirect(target.replace("{file}", (tmp_path / "robots.txt").as_uri())))
    assert crawl(site.url("/a")).kept == ["/a"]
    assert len(site.robots_hits) <= 6


def test_no_meta_refresh(crawl, serve):
    refresh = page(head='<meta http-equiv="refresh" content="0;url=/rules">')
    site = serve(Reply(refresh, headers={"Content-Type": "text/html"}), {"/rules": RULES})
    crawl(site.url("/no"))
    assert site.pages == ["/no"]


class TimesOutRobotsOnly:
    """A short DOWNLOAD_TIMEOUT would fail pages too, on a loaded machine."""

    def process_request(self, request):
        if request.url.endswith("/robots.txt"):
            request.meta["download_timeout"] = 1


QUICK_ROBOTS = {"DOWNLOADER_MIDDLEWARES": {OURS: 100, TimesOutRobotsOnly: 200}}
FAULTS = {
    "500": Reply(status=500),
    **{str(status): Reply(status=status) for status in (408, 421, 425, 429)},
    "half by 206": Reply("User-agent: *\n", 206, {"Content-Range": "bytes 0-13/28"}),
    "the end by 206": Reply("Allow: /\n", 206, {"Content-Range": "bytes 9-17/18"}),
    "gzip that never starts": Reply(list, headers=GZIP),
    **{f"short {name}": encoded(name, LONG, cut=True) for name in ENCODERS},
    **{f"{name} that breaks off": breaks_off(name) for name in ENCODERS},
    "zstd bomb": encoded("zstd", b"#" * 2**24),
    "short inner gzip": Reply(
        gzip.compress(PACKED[:40]), headers={"Content-Encoding": "gzip, gzip"}
    ),
    "goaway": Reply(status=0, error=True),
    "dripping": Reply(dripping),
    "302 without a target": Reply(status=302),
    "timeout": HANG,
    "reset": RESET,
    "short body": Reply("User-agent: *\n", headers={"Content-Length": 99, "Connection": "close"}),
    "bad gzip": Reply("User-agent: *\n", headers=GZIP),
    "unreadable encoding": Reply("User-agent: *\n", headers={"Content-Encoding": "compress"}),
}


def check_outages(crawl, serve, settings, tls=None):
    """One request each: an error that looked final would cost it."""
    sites = {name: serve([fault, fault, RULES], tls=tls) for name, fault in FAULTS.items()}
    if tls:
        sites["reset handshake"] = serve(RULES, tls=tls)
        sites["reset handshake"].handshakes_to_reset = 4
    starts = [url for site in sites.values() for url in both(site)]
    options = {"CONCURRENT_REQUESTS": 64, **QUICK_ROBOTS}
    result = crawl(*starts, **options, **settings, clean=False)
    assert {name: site.pages for name, site in sites.items()} == {name: ["/yes"] for name in sites}
    assert result.failed == [("/no", "RobotsForbidden")] * len(sites)
    assert "scrapy_robots_ru" not in "".join(result.logged("ERROR"))


@pytest.mark.slow
def test_outages_are_waited_out_under_every_reactor(crawl, serve, reactor):
    check_outages(crawl, serve, reactor)


@pytest.mark.slow
def test_outages_are_waited_out_by_every_handler(crawl, serve, handler):
    check_outages(crawl, serve, handler.settings, handler.tls)


@pytest.mark.slow
@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (407, False)])
def test_a_proxys_answer_to_connect(crawl, serve, handler, status, is_outage):
    if handler.name == "http2":
        pytest.skip("this handler has no tunnels")
    proxy = serve(default=Reply(status=status))
    start = {"url": "https://127.0.0.9:1/", "meta": {"proxy": proxy.origin}}
    result = crawl(start, ROBOTS_UNREACHABLE_WAIT=1.5, **handler.settings)
    assert result.failed == [("/", UNREACHABLE)]
    assert bool(result.logged("INFO", "tried again")) is is_outage


@pytest.mark.virtual
@pytest.mark.parametrize("value", [20, formatdate(EPOCH + 20, usegmt=True)])
def test_retry_after(crawl, serve, value):
    site = serve([Reply(status=503, headers={"Retry-After": value}), RULES])
    assert crawl(site.url("/a")).kept == ["/a"]
    assert 20 <= site.robots_hits[1].time < 20.5


@pytest.mark.parametrize(("fault", "cause"), [("500", "HTTP 500"), ("timeout", "Timeout")])
@pytest.mark.virtual
def test_wait_ends_at_the_errback(crawl, serve, fault, cause, reactor):
    site = serve(FAULTS[fault])
    result = crawl(*site.urls(30), ROBOTS_UNREACHABLE_WAIT=1.5, **reactor)
    assert site.pages == []
    assert Counter(error.kinds[0] for error in result.errors) == {UNREACHABLE: 30}
    assert "IgnoreRequest" in result.errors[0].kinds
    assert cause in result.errors[0].text
    assert result.errors[0].time - EPOCH - site.hits[0].time > 1.49
    assert len(result.logged("WARNING", site.origin)) == 1
    assert result.stats["robotstxt/unreachable"] == 30


@pytest.mark.virtual
def test_later_requests_fail_until_a_probe_succeeds(crawl, serve):
    down = serve([Reply(status=503), RULES])
    routes = {
        "/": page(down.url("/at-once"), "/slow"),
        "/slow": Reply(page(down.url("/later")), delay=2),
    }
    clock = serve(Reply(delay=0.3), routes)
    result = crawl(down.url("/first"), clock.url(), ROBOTS_UNREACHABLE_WAIT=0)
    assert result.failed == [("/at-once", UNREACHABLE), ("/first", UNREACHABLE)]
    assert down.pages == ["/later"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["name", "refused", "tls"])
def test_no_long_wait_for_a_wrong_address(crawl, serve, fault, reactor):
    site = serve()
    url = {"name": "http://typo.invalid/", "tls": site.url().replace("http", "https")}
    if fault == "refused":
        site.close()
    result = crawl(url.get(fault, site.url()), RETRY_TIMES=2, **reactor)
    stock = crawl(url.get(fault, site.url()), DOWNLOADER_MIDDLEWARES={}, clean=False, **reactor)
    assert (result.failed, result.dropped) == (stock.failed, [("unreachable", "/")])
    assert "IgnoreRequest" not in result.errors[0].kinds
    assert result.stats["robotstxt/request_count"] == 3 + 1  # one more, a second later
    assert not result.logged("INFO", "tried again")


@pytest.mark.virtual
def test_expiry_and_the_last_good_copy(crawl, serve):
    routes = {
        "/": Reply(page("/2", "/a"), delay=0.7),
        "/2": Reply(page("/3", "/a2", "/b"), delay=1.7),
    }
    site = serve([rules("Disallow: /a"), Reply(status=503), rules("Disallow: /b")], routes)
    result = crawl(site.url(), ROBOTS_CACHE_TTL=0.5)
    assert site.pages == ["/", "/2", "/3", "/a2"]
    assert len(result.logged("WARNING", "last good copy")) == 1


def endless():
    yield RULES.encode()
    yield from repeat(b"# padding\n" * 1000, 100_000)


def endless_gzip():
    packer, rng = zlib.compressobj(wbits=31), random.Random(0)
    for chunk in endless():
        noise = f"# {rng.randbytes(2000).hex()}\n"  # or HTTP/2 would send a frame for a few bytes
        yield packer.compress(chunk + noise.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)


HUGE = RULES.encode() + b"#\n" * 300_000 + b"Disallow: /yes\n"
BODIES = {
    "huge": Reply(HUGE),
    "endless": Reply(endless),
    "endless gzip": Reply(endless_gzip, headers=GZIP),
    "a newline after gzip": Reply(PACKED + b"\r\n", headers=GZIP),
    "gzip in two members": Reply(gzip.compress(b"#\n") + PACKED + b"\0", headers=GZIP),
    **{f"{name} bomb": encoded(name, HUGE + b"#" * 2**24) for name in ENCODERS if name != "zstd"},
    **{f"whole {name}": encoded(name, LONG) for name in ENCODERS},
    "all by 206": Reply(LONG, 206, {"Content-Range": f"bytes 0-{len(LONG) - 1}/{len(LONG)}"}),
    "a charset as encoding": Reply(RULES, headers={"Content-Encoding": "utf-8"}),
}


def check_bodies(crawl, serve, settings, tls=None):
    sites = {name: serve(body, tls=tls) for name, body in BODIES.items()}
    starts = [url for site in sites.values() for url in both(site)]
    result = crawl(*starts, spider=Measures, DOWNLOAD_MAXSIZE=1000, **settings)
    assert {name: site.pages for name, site in sites.items()} == {name: ["/yes"] for name in sites}
    assert result.stats["robotstxt/request_count"] == len(sites)
    assert result.stats["largest"] < 2**21
    assert result.stats.get("httpcompression/response_bytes", 0) < 2**21


class Measures(Follow):
    async def start(self):
        self.crawler.signals.connect(self.downloaded, scrapy.signals.response_downloaded)
        async for request in super().start():
            yield request

    def downloaded(self, response):
        self.crawler.stats.max_value("largest", len(response.body))


@pytest.mark.slow
def test_first_part_of_any_body_is_obeyed_under_every_reactor(crawl, serve, reactor):
    check_bodies(crawl, serve, reactor)


@pytest.mark.slow
def test_first_part_of_any_body_is_obeyed_by_every_handler(crawl, serve, handler):
    check_bodies(crawl, serve, handler.settings, handler.tls)


@pytest.mark.slow
def test_invariants_under_mixed_faults(crawl, serve, reactor):
    rng = random.Random(str(reactor))
    faults = list(FAULTS.values())
    sites, starts, dead = [], [], []
    for _ in range(25):
        good = rules("Disallow: /no", f"Crawl-delay: {rng.choice([0, 0, 0.02])}")
        answers = rng.choices(faults, k=rng.randrange(3))
        site = serve([*answers, rng.choice([good, good, good, *rng.sample(faults, 1)])])
        if rng.random() < 0.1:
            site.close()
            dead.append(site.url())  # its errbacks get the network's error
        sites.append(site)
        starts += site.urls(rng.randrange(1, 12)) + site.urls(3, "/no")
    rng.shuffle(starts)
    settings = {"ROBOTS_CACHE_SIZE": 4, "ROBOTS_MAX_HELD": 120, "ROBOTS_UNREACHABLE_WAIT": 2}
    result = crawl(*starts, **QUICK_ROBOTS, **settings, **reactor)
    fetched = [site.url(path) for site in sites for path in site.pages]
    assert not [url for url in fetched if "/no" in url]
    assert sorted(fetched + [error.url for error in result.errors]) == sorted(starts)
    assert sorted(fetched) == sorted(item["url"] for item in result.items)
    assert fetched
    kinds = {error.kinds[0] for error in result.errors if not error.url.startswith(tuple(dead))}
    assert kinds == {"RobotsForbidden", UNREACHABLE}


class BreaksTheParser(Follow):
    async def start(self):
        RobotsTxt.parse = None
        async for request in super().start():
            yield request


@pytest.mark.virtual
def test_a_fault_of_our_own_opens_nothing(crawl, serve):
    site = serve(rules())
    [error] = crawl(site.url(), spider=BreaksTheParser, clean=False).errors
    assert (error.kinds[0], error.cause, site.pages) == ("RobotsUnreachable", "TypeError", [])


@pytest.mark.virtual
def test_attempts_go_round_a_bounded_number_of_proxies(crawl, serve):
    site = serve(Reply(status=503))
    starts = [
        {"url": url, "meta": {"proxy": f"http://p{n}.test"}} for n, url in enumerate(site.urls(40))
    ]
    crawl(*starts, ROBOTS_UNREACHABLE_WAIT=3600)
    assert len({hit.proxy for hit in site.hits}) == 16
