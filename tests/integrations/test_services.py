"""The real plug-ins, against mocks of their services."""

import base64
import json
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
import scrapy
from curl_cffi import CurlOpt
from scrapy.http.request import NO_CALLBACK

from scrapy_robots_ru import RobotsUnreachable, Verdict, check_url
from tests.support.crawl import OURS, Follow
from tests.support.media import Media, image
from tests.support.site import Reply, page, redirect, rules, tag

RULES = rules("Disallow: /no")
JSON = {"Content-Type": "application/json"}


def fetch(url):
    """As a service does it: with redirects."""
    with build_opener(ProxyHandler({})).open(url) as answer:
        return answer.url, answer.read()


@pytest.fixture
def site(serve):
    routes = {"/": page("/hidden", "/moved", "/no/1"), "/hidden": tag("noindex")}
    routes |= {"/moved": redirect("/no/2"), "/no/2": page("/behind")}
    return serve(RULES + "Crawl-delay: 0.2", routes)


def check(site, result):
    assert result.kept == ["/"]
    assert result.dropped == [("disallow", "/no/1"), ("disallow", "/no/2"), ("noindex", "/hidden")]
    assert site.pages == ["/", "/hidden", "/moved", "/no/2"]
    site.hits = [hit for hit in site.hits if hit.path != "/no/2"]
    assert min(site.gaps) >= 0.2


def zyte_api(hit):
    asked = json.loads(hit.body)
    url, body = fetch(asked["url"])
    answer = {"url": url, "statusCode": 200}
    if asked.get("browserHtml"):
        answer["browserHtml"] = body.decode() if b"<" in body else "<html></html>"
    if asked.get("httpResponseBody"):
        answer["httpResponseBody"] = base64.b64encode(body).decode()
    if asked.get("httpResponseHeaders"):
        tags = [("x-robots-tag", value) for value in ("noindex", "noarchive") if "tagged" in url]
        headers = [("Content-Type", "text/html"), *tags]
        answer["httpResponseHeaders"] = [{"name": name, "value": value} for name, value in headers]
    return Reply(json.dumps(answer), headers=JSON)


@pytest.fixture
def zyte(serve):
    mock = serve(default=zyte_api)
    mock.settings = {
        "ADDONS": {"scrapy_zyte_api.Addon": 500},
        "ZYTE_API_KEY": "mock",
        "ZYTE_API_URL": mock.url(),
    }
    return mock


def test_zyte_api_renders_everything_but_robots_txt(crawl, site, zyte):
    params = {"browserHtml": True, "geolocation": "RU"}
    check(site, crawl(site.url(), ZYTE_API_AUTOMAP_PARAMS=params, **zyte.settings))
    assert json.loads(zyte.hits[0].body) == {
        "url": site.url("/robots.txt"),
        "geolocation": "RU",
        "httpResponseBody": True,
        "httpResponseHeaders": True,
    }


@pytest.mark.parametrize(
    ("transparent", "meta", "is_paid"),
    [
        (False, {}, False),
        (True, {"zyte_api_automap": False}, False),
        (False, {"zyte_api": {"browserHtml": True}}, True),
    ],
)
def test_zyte_api_is_used_only_where_the_page_uses_it(
    crawl, site, zyte, transparent, meta, is_paid
):
    start = {"url": site.url("/no"), "meta": meta}
    result = crawl(start, ZYTE_API_TRANSPARENT_MODE=transparent, **zyte.settings)
    assert (result.dropped, len(zyte.hits)) == ([("disallow", "/no")], is_paid)


@pytest.mark.parametrize(
    ("meta", "params"),
    [({}, {}), ({}, {"browserHtml": True}), ({"zyte_api": {"browserHtml": True}}, {})],
)
def test_every_header_is_read_through_zyte_api(crawl, serve, zyte, meta, params):
    starts = [{"url": serve(RULES).url(path), "meta": meta} for path in ("/tagged", "/a")]
    result = crawl(*starts, ZYTE_API_AUTOMAP_PARAMS=params, **zyte.settings)
    assert (result.kept, result.dropped) == (["/a"], [("noindex", "/tagged")])


def test_zyte_apis_sessions_leave_robots_txt_alone(crawl, serve, zyte):
    site = serve(RULES)
    settings = {"ZYTE_API_SESSION_ENABLED": True, "ZYTE_API_SESSION_POOL_SIZE": 1, **zyte.settings}
    result = crawl(site.url("/a"), site.url("/no"), **settings)
    assert (result.kept, result.dropped) == (["/a"], [("disallow", "/no")])
    assert "session" not in json.loads(zyte.hits[0].body)


class DummyResponse(scrapy.http.Response):
    pass


class Provides:
    """Does as scrapy-poet and its Zyte API provider do."""

    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def process_request(self, request):
        return None if request.callback is NO_CALLBACK else DummyResponse(request.url)

    async def process_response(self, request, response):
        if not isinstance(response, DummyResponse):
            return response
        got = await self.crawler.engine.download_async(scrapy.Request(request.url, NO_CALLBACK))
        return got.replace(request=request)


@pytest.mark.virtual
def test_a_page_that_a_provider_fetches_takes_one_turn(crawl, serve):
    site = serve(rules("Crawl-delay: 10"))
    assert len(crawl(*site.urls(6), DOWNLOADER_MIDDLEWARES={OURS: 100, Provides: 543}).items) == 6
    assert 10 <= min(site.gaps) <= max(site.gaps) < 10.1


def splash(hit):
    url, body = fetch(json.loads(hit.body)["url"])
    return Reply(json.dumps({"url": url, "html": body.decode()}), headers=JSON)


class Splashing(Follow):
    def splash(self, url):
        from scrapy_splash import SplashRequest

        options = {"endpoint": "render.json", "slot_policy": "scrapy_default"}
        return SplashRequest(url, errback=self.failed, **options)

    async def start(self):
        yield self.splash(self.starts[0])

    def parse(self, response):
        yield {"url": response.url}
        for href in response.css("a::attr(href)").getall():
            yield self.splash(response.urljoin(href))


@pytest.mark.skipif(scrapy.version_info >= (2, 16), reason="scrapy-splash does not import on it")
@pytest.mark.parametrize("priority", [100, 900])
def test_splash(crawl, serve, site, priority):
    settings = {
        "SPLASH_URL": serve(default=splash).url(),
        "DOWNLOADER_MIDDLEWARES": {OURS: priority, "scrapy_splash.SplashMiddleware": 725},
        "REQUEST_FINGERPRINTER_CLASS": "scrapy_splash.SplashRequestFingerprinter",
    }
    check(site, crawl(site.url(), spider=Splashing, **settings))


def test_impersonation_gets_robots_txt_past_a_firewall(crawl, serve):
    site = serve(lambda hit: RULES if hit.headers["sec-ch-ua"] else Reply(status=403))
    starts = [{"url": site.url(path), "meta": {"impersonate": "chrome"}} for path in ("/no", "/a")]
    assert crawl(*starts, **IMPERSONATE).kept == ["/a"]


IMPERSONATE = {"DOWNLOAD_HANDLERS": {"http": "scrapy_impersonate.ImpersonateDownloadHandler"}}


def impersonated(url, **meta):
    return {"url": url, "meta": {"impersonate": "chrome", **meta}}


@pytest.mark.parametrize(
    "meta",
    [
        {"impersonate_args": {"allow_redirects": True}},
        {"impersonate_curl_options": {"followlocation": 1}},
        {"impersonate_curl_options": {CurlOpt.FOLLOWLOCATION: 1}},
    ],
)
def test_curl_follows_no_redirect_by_itself(crawl, serve, meta):
    site = serve(RULES, {"/a": redirect("/no"), "/b": redirect("/c"), "/c": redirect("/d")})
    result = crawl(*(impersonated(site.url(path), **meta) for path in ("/a", "/b")), **IMPERSONATE)
    assert (result.kept, result.dropped) == (["/d"], [("disallow", "/no")])
    assert site.pages == ["/a", "/b", "/c", "/d"]


def test_the_query_that_curl_adds_is_judged(crawl, serve):
    site = serve(rules("Disallow: /*sort=", "Disallow: /c$"), {"/b?page=2": redirect("/d")})
    params = {"/a": {"sort": 1}, "/b": [("page", 2)], "/c": {"page": 3}}
    starts = [
        impersonated(site.url(path), impersonate_args={"params": its, "allow_redirects": True})
        for path, its in params.items()
    ]
    assert crawl(*starts, **IMPERSONATE).dropped == [("disallow", "/a?sort=1")]
    assert site.pages == ["/b?page=2", "/c?page=3", "/d"]


def test_until_a_browser_is_named_either_url_may_be_sent(crawl, serve):
    """Without `impersonate`, which a later middleware may set, the handler ignores `params`."""
    site = serve(rules("Disallow: /*sort=", "Disallow: /c$"))
    params = {"/a": {"sort": 1}, "/b": {"page": 2}, "/c": {"page": 3}}
    starts = [
        {"url": site.url(path), "meta": {"impersonate_args": {"params": its}}}
        for path, its in params.items()
    ]
    assert crawl(*starts, **IMPERSONATE).dropped == [("disallow", "/a"), ("disallow", "/c")]
    assert site.pages == ["/b"]


@pytest.mark.parametrize("option", ["proxy", CurlOpt.PROXY])
def test_robots_txt_takes_the_proxy_in_curls_options(crawl, serve, option):
    site, proxy = serve(), serve()
    proxy.routes[site.url("/robots.txt")] = RULES
    start = impersonated(site.url("/no"), impersonate_curl_options={option: proxy.origin})
    assert (crawl(start, **IMPERSONATE).dropped, site.hits) == ([("disallow", "/no")], [])


def test_robots_txt_goes_direct_with_dont_proxy(crawl, serve):
    direct, proxied, proxy = serve(RULES), serve(), serve()
    proxy.routes[proxied.url("/robots.txt")] = RULES
    settings = {
        "DOWNLOADER_MIDDLEWARES": {
            OURS: 100,
            "scrapy_zyte_smartproxy.ZyteSmartProxyMiddleware": 610,
        },
        "ZYTE_SMARTPROXY_ENABLED": True,
        "ZYTE_SMARTPROXY_APIKEY": "mock",
        "ZYTE_SMARTPROXY_URL": proxy.origin,
    }
    starts = {"url": direct.url("/no"), "meta": {"dont_proxy": True}}, proxied.url("/no")
    assert len(crawl(*starts, **settings).dropped) == 2
    assert (len(direct.hits), len(proxy.hits), len(proxied.hits)) == (1, 1, 0)


@pytest.mark.parametrize("kind", ["files", "images"])
@pytest.mark.parametrize("dry_run", [False, True])
def test_media_pipelines_store_no_file_that_says_noindex(crawl, serve, tmp_path, kind, dry_run):
    values = {"/a": "noindex", "/b": "webalta: none", "/c": "other: noindex", "/d": "nofollow"}
    routes = {path: image(**{"X-Robots-Tag": value}) for path, value in values.items()}
    site = serve(routes=routes | {"/": page(*routes)})
    settings = {
        "ITEM_PIPELINES": {f"scrapy.pipelines.{kind}.{kind.title()}Pipeline": 1},
        f"{kind.upper()}_STORE": str(tmp_path / "store"),
    }
    result = crawl(site.url(), spider=Media, ROBOTS_DRY_RUN=dry_run, clean=False, **settings)
    stored = [each["url"] for each in result.items[0][kind]]
    assert stored == list(map(site.url, routes if dry_run else ["/c", "/d"]))
    assert len(list(tmp_path.glob("store/full/*"))) == len(stored)
    assert result.dropped == [("noindex", "/a"), ("noindex", "/b")]
    assert not result.logged("WARNING", "scrapy.pipelines")


class Asks(Follow):
    async def start(self):
        for url in self.starts:
            try:
                self.result.notes.append(await check_url(self.crawler, url))
            except RobotsUnreachable as error:
                self.result.notes.append((error.reason, round(self.result.world.now)))
        self.result.notes.append(
            [name for name in sys.modules if "integrations.playwright." in name]
        )
        yield scrapy.Request(self.starts[0])


@pytest.mark.virtual
def test_check_url(crawl, serve, reactor):
    site, down = serve(rules("Disallow: /корзина")), serve(Reply(status=503))
    urls = site.url("/a"), "data:,", site.url("/корзина"), down.url()
    result = crawl(*urls, spider=Asks, **reactor)
    forbidden = Verdict(False, "Disallow: /корзина", 2, "*")
    assert result.notes == [
        Verdict(True, group="*"),
        Verdict(True),
        forbidden,
        ("HTTP 503", 120),
        [],
    ]
    assert (len(site.robots_hits), result.records) == (1, [])
