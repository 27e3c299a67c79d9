"""robots.txt goes the same way as the page."""

import time
import zlib

import pytest
import scrapy
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.exceptions import StopDownload
from w3lib.http import basic_auth_header

from tests.support.crawl import OURS, Follow
from tests.support.site import Reply, redirect, rules
from tests.support.virtual import sleep

RULES = rules("Disallow: /no")
BASIC = basic_auth_header("user", "s3cret").decode()


def test_proxy_and_user_agent(crawl, serve, reactor):
    site, proxy = serve(), serve()
    proxy.routes = {site.url("/robots.txt"): redirect("/r"), site.url("/r"): RULES}
    meta = {"proxy": proxy.origin.replace("//", "//user:s3cret@")}
    starts = [
        {"url": site.url(path), "meta": meta, "headers": {"User-Agent": "Mine/1"}}
        for path in ("/yes", "/no")
    ]
    result = crawl(*starts, **reactor)
    assert not site.hits
    assert [hit.path for hit in proxy.hits] == list(map(site.url, ["/robots.txt", "/r", "/yes"]))
    assert {hit.headers["User-Agent"] for hit in proxy.hits} == {"Mine/1"}
    assert len({hit.headers["Proxy-Authorization"] for hit in proxy.hits}) == 1
    assert "s3cret" not in result.log


def test_a_proxy_that_refuses_opens_nothing(crawl, serve):
    site, proxy = serve(), serve(default=Reply(status=407))
    result = crawl({"url": site.url(), "meta": {"proxy": proxy.origin}})
    assert result.failed == [("/", "RobotsUnreachable")]


def test_one_fetch_for_each_spelling_of_a_host(crawl, serve):
    proxy = serve()
    urls = ["http://Пример.рф/a", "http://xn--e1afmkfd.xn--p1ai:80/b", "http://u:p@пример.рф/c"]
    crawl(*urls, environ={"http_proxy": proxy.origin})
    assert [hit.path for hit in proxy.robots_hits] == ["http://xn--e1afmkfd.xn--p1ai/robots.txt"]


class Authorized(Follow):
    http_user, http_pass, http_auth_domain = "user", "s3cret", None


@pytest.mark.parametrize("way", ["header", "url", "middleware", "default header"])
def test_credentials_stay_with_their_origin(crawl, serve, way):
    other = serve(routes={"/r": RULES})  # on the same host, but another origin
    first = Reply(status=302, headers={"Location": "/next", "Set-Cookie": "sid=1"})
    site = serve(first, {"/next": redirect(other.url("/r"))}, host=other.host)
    start, options = {"url": site.url("/no")}, {}
    if way == "header":
        start["headers"] = {"Authorization": BASIC}
    elif way == "url":
        start["url"] = start["url"].replace("//", "//user:s3cret@")
    elif way == "middleware":
        options["spider"] = Authorized
    else:
        options["DEFAULT_REQUEST_HEADERS"] = {"Authorization": BASIC}
    result = crawl(start, **options)
    assert result.dropped == [("disallow", "/no")]
    assert [hit.headers["Authorization"] for hit in site.hits] == [BASIC, BASIC]
    assert site.hits[1].headers["Cookie"] == "sid=1"
    assert "Authorization" not in other.hits[0].headers
    assert "s3cret" not in result.log + str(result.records)


class NoBrowserForRobots:
    def process_request(self, request):
        assert ("playwright" in request.meta) != request.url.endswith("/robots.txt")


def test_rendering_keys_are_not_inherited(crawl, serve):
    start = {"url": serve().url(), "meta": {"playwright": True}}
    assert crawl(start, DOWNLOADER_MIDDLEWARES={OURS: 100, NoBrowserForRobots: 200}).kept == ["/"]


@pytest.fixture
def cached(crawl, tmp_path):
    def run(site, **settings):
        cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
        return crawl(site.url("/yes"), site.url("/no"), **cache, **settings)

    return run


STOCK_ONLY = {"DOWNLOADER_MIDDLEWARES": {}}


@pytest.mark.parametrize("first", [{"ROBOTS_UNREACHABLE_WAIT": 0}, STOCK_ONLY], ids=str)
def test_cached_failure_is_not_replayed(cached, serve, first):
    site = serve(Reply(status=503))
    cached(site, **first, clean=False)
    site.routes["/robots.txt"] = RULES
    result = cached(site)
    assert (result.kept, result.failed) == (["/yes"], [("/no", "RobotsForbidden")])


def test_cached_copy_serves_until_its_ttl(cached, serve):
    site = serve([RULES, rules("Disallow: /yes")])
    assert cached(site).kept == cached(site).kept == ["/yes"]
    assert len(site.robots_hits) == 1
    time.sleep(0.5)
    assert cached(site, ROBOTS_CACHE_TTL=0.5).kept == ["/no"]


@pytest.mark.parametrize("first", [{}, STOCK_ONLY], ids=str)
@pytest.mark.parametrize(
    "replay", [{}, {"ROBOTS_CACHE_TTL": 0.01}, {"HTTPCACHE_IGNORE_MISSING": True}], ids=str
)
def test_cached_crawl_replays_offline(cached, serve, first, replay):
    site = serve(redirect("/rules", 301), {"/rules": RULES})
    cached(site, **first)
    site.close()
    result = cached(site, **replay)
    assert (result.kept, result.failed) == (["/yes"], [("/no", "RobotsForbidden")])


def test_cache_only_crawl_stays_off_the_network(cached, serve):
    site = serve(RULES)
    assert "HTTPCACHE_IGNORE_MISSING" in cached(site, HTTPCACHE_IGNORE_MISSING=True).errors[0].text
    assert not site.hits


class HasACookie(Authorized):
    async def start(self):
        login, url = self.starts
        cookies, exempt = {"sid": "1"}, {"dont_obey_robotstxt": True}
        await self.crawler.engine.download_async(
            scrapy.Request(login, cookies=cookies, meta=exempt)
        )
        yield scrapy.Request(url, headers={"Authorization": "for this origin only"})


def test_the_projects_own_login_follows_a_move_to_https(crawl, serve):
    secure = serve(RULES, tls="http/1.1")
    site = serve(redirect(secure.url("/robots.txt")), host=secure.host)
    crawl(secure.url("/login"), site.url("/no"), spider=HasACookie)
    (hit,) = secure.robots_hits
    assert (hit.headers["Authorization"], hit.headers["Cookie"], site.pages) == (BASIC, "sid=1", [])


def test_two_host_headers_are_two_sites(crawl, serve):
    site = serve(lambda hit: RULES if hit.headers["Host"] == "closed.test" else rules())
    hosts = ["open.test", "closed.test", "OPEN.test:80", f"{site.host}:{site.port}", None]
    starts = [
        {"url": site.url(f"/no{number}"), "headers": {"Host": host} if host else {}}
        for number, host in enumerate(hosts)
    ]
    assert crawl(*starts).dropped == [("disallow", "/no1")]
    assert len(site.robots_hits) == 3


class OldAuth(HttpAuthMiddleware):
    def process_request(self, request, spider):
        return None


class OldCompression(HttpCompressionMiddleware):
    def process_response(self, request, response, spider):
        return super().process_response(request, response)


def test_subclasses_that_still_take_a_spider(crawl, serve, redis):
    site = serve(Reply(zlib.compress(RULES.encode()), headers={"Content-Encoding": "deflate"}))
    middlewares = {OURS: 100, OldAuth: 299, OldCompression: 591}
    settings = {"DOWNLOADER_MIDDLEWARES": middlewares, "ROBOTS_REDIS_URL": redis.url}
    assert crawl(site.url("/no"), site.url("/yes"), **settings).kept == ["/yes"]


class StopsAllButHtml(Follow):
    """The recipe in Scrapy's manual."""

    async def start(self):
        self.crawler.signals.connect(self.stop, getattr(scrapy.signals, self.settings["SIGNAL"]))
        async for request in super().start():
            yield request

    def stop(self, request):
        if not request.url.endswith(".html"):
            raise StopDownload(fail=self.settings.getbool("FAIL"))


@pytest.mark.parametrize("signal", ["headers_received", "bytes_received"])
@pytest.mark.parametrize("fail", [True, False])
def test_a_spider_that_stops_downloads_does_not_stop_ours(crawl, serve, signal, fail):
    site = serve("#" * 300_000 + "\n" + rules("Disallow: /no"), {"/a.zip": "x" * 999_999})
    starts = map(site.url, ["/a.html", "/no.html", "/a.zip"])
    result = crawl(*starts, spider=StopsAllButHtml, SIGNAL=signal, FAIL=fail)
    assert result.failed == [("/a.zip", "StopDownload")] * fail + [("/no.html", "RobotsForbidden")]
    assert "/a.html" in result.kept


class KeepsRobotsTxt:
    async def process_request(self, request):
        if request.url == "http://site1.test/robots.txt":
            await sleep(10**6)


@pytest.mark.virtual
def test_no_middleware_can_hang_the_fetch(crawl, serve, world):
    kept, other = serve(), serve()
    middlewares = {OURS: 100, KeepsRobotsTxt: 200}
    result = crawl(kept.url("/a"), other.url("/b"), DOWNLOADER_MIDDLEWARES=middlewares, clean=False)
    assert (result.kept, result.failed) == (["/b"], [("/a", "RobotsUnreachable")])
    assert world.now < 300


@pytest.mark.virtual
def test_a_slots_delay_is_no_hang(crawl, serve):
    site = serve(redirect("/moved"), {"/moved": rules("Disallow: /no")})
    result = crawl(site.url("/a"), site.url("/no"), DOWNLOAD_DELAY=200)
    assert (result.kept, len(site.robots_hits)) == (["/a"], 1)


@pytest.mark.virtual
@pytest.mark.parametrize("wait", [None, 0])
def test_a_slow_server_has_as_long_for_robots_txt_as_for_a_page(crawl, serve, wait):
    site = serve(Reply(RULES, delay=200), default=Reply(delay=200))
    settings = {"DOWNLOAD_TIMEOUT": 360, "ROBOTS_UNREACHABLE_WAIT": wait}
    result = crawl(site.url("/a"), site.url("/no"), **settings)
    assert (result.kept, result.failed) == (["/a"], [("/no", "RobotsForbidden")])


class GetsAToken:
    """Parks each request, and returns one for a token in its place."""

    def __init__(self, crawler):
        self.spider, self.settings = crawler.spider, crawler.settings
        self.spider.parked, self.spider.token = [], None

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def process_request(self, request):
        is_left_alone = self.settings["MENDED"] and request.meta.get("robots_fetch")
        if self.spider.token or request.url.endswith("/token") or is_left_alone:
            return None
        self.spider.parked.append(request.replace(dont_filter=True))
        return scrapy.Request(self.settings["TOKEN_URL"], self.spider.got_token, dont_filter=True)


class HasAToken(Follow):
    def got_token(self, response):
        self.token, parked, self.parked = "token", self.parked, []
        yield from parked


@pytest.mark.slow
@pytest.mark.virtual
@pytest.mark.parametrize("priority", [50, 543])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_middleware_that_wants_a_token_first(crawl, serve, world, priority, is_elsewhere):
    site = serve(RULES)
    settings = {"spider": HasAToken, "DOWNLOADER_MIDDLEWARES": {OURS: 100, GetsAToken: priority}}
    settings["TOKEN_URL"] = (serve() if is_elsewhere else site).url("/token")
    starts = [*site.urls(30), site.url("/no")]
    [error] = crawl(*starts, clean=False, **settings).logged("ERROR")
    assert ("/token, so that" in error, "robots_fetch" in error) == (True, True)
    assert (site.hits, world.now < 300) == ([], True)
    assert len(crawl(*starts, MENDED=True, **settings).items) == 30
    assert "/no" not in site.pages
