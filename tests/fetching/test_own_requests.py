"""What our own requests take from the spider's, with a secret in every place that holds one."""

import base64
import json

import pytest
import scrapy
from curl_cffi import CurlOpt
from w3lib.http import basic_auth_header

from scrapy_robots_ru.origins.own_requests import own_request
from scrapy_robots_ru.origins.targets import stand_in
from tests.support.crawl import OURS, Follow
from tests.support.feeds import ReadsAFeed, with_feed
from tests.support.site import Reply, redirect

SECRET = "s3cret"
LOGIN = basic_auth_header("user", SECRET).decode()
ON = {"ROBOTS_ITEM_URL_FIELD": "url", "ROBOTS_PURPOSE": "ai-train"}
IMPERSONATE = {"DOWNLOAD_HANDLERS": {"http": "scrapy_impersonate.ImpersonateDownloadHandler"}}

SCRAPYS = {
    "method": "POST",
    "body": SECRET,
    "headers": {"Authorization": LOGIN, "X-Api-Key": SECRET, "Referer": f"http://a/{SECRET}"},
    "cookies": {"sid": SECRET},
    "meta": {"http_user": "user", "http_pass": SECRET, "token": SECRET},
}
CURLS = {
    "impersonate": "chrome",
    "impersonate_args": {
        "headers": {"Authorization": LOGIN, "X-Api-Key": SECRET},
        "params": {"api_key": SECRET},
        "auth": ("user", SECRET),
        "cookies": {"sid": SECRET},
        "data": SECRET,
        "referer": f"http://a/{SECRET}",
        "verify": False,
    },
    "impersonate_curl_options": {"cookie": f"a={SECRET}", CurlOpt.USERPWD: f"user:{SECRET}"},
}
ZYTES = {
    "geolocation": "RU",
    "httpResponseBody": True,
    "httpRequestMethod": "POST",
    "httpRequestText": SECRET,
    "customHttpRequestHeaders": [
        {"name": "Authorization", "value": LOGIN},
        {"name": "X-Api-Key", "value": SECRET},
    ],
    "requestHeaders": {"referer": f"http://a/{SECRET}"},
    "requestCookies": [{"name": "sid", "value": SECRET, "domain": "a"}],
    "actions": [{"action": "type", "text": SECRET}],
    "sessionContext": [{"name": "login", "value": SECRET}],
    "echoData": SECRET,
}
OTHERS = {
    "playwright": True,
    "playwright_context_kwargs": {
        "http_credentials": {"username": "user", "password": SECRET},
        "extra_http_headers": {"X-Api-Key": SECRET},
        "storage_state": {"cookies": [SECRET]},
    },
    "playwright_page_methods": [SECRET],
    "playwright_page_goto_kwargs": {"referer": SECRET},
    "splash": {"args": {"body": SECRET}},
    "zyte_api_session_params": {"actions": [SECRET]},
    "zyte_api_provider": {"echoData": SECRET},
}


def has_secret(*things):
    return SECRET in repr(things) or LOGIN in repr(things)


def everything(url):
    meta = SCRAPYS["meta"] | CURLS | OTHERS | {"zyte_api": ZYTES, "zyte_api_automap": ZYTES}
    return scrapy.Request(url, **SCRAPYS | {"meta": meta})


BUILDERS = {
    "file": own_request,
    "page": lambda url, like: own_request(url, like, renders=True),
    "stand-in": lambda url, like: stand_in(url, like, None),
}


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize(
    "url", ["https://b.test/", "https://www.a.test/", "http://a.test/", "https://a.test:8443/"]
)
def test_another_origin_gets_the_way_and_no_secret(kind, url):
    request = BUILDERS[kind](url, everything(f"https://user:{SECRET}@a.test/?key={SECRET}"))
    assert not has_secret(request.meta, request.url, request.headers, request.cookies)
    assert (request.method, request.body) == ("GET", b"")
    assert request.meta["impersonate_args"] == {"verify": False}
    assert request.meta["zyte_api"] == {"geolocation": "RU", "httpResponseBody": True}
    assert ("playwright" in request.meta) is (kind != "file")


@pytest.mark.parametrize(
    "like",
    [
        {"url": f"https://user:{SECRET}@a.test/"},
        {"headers": {"Authorization": LOGIN}},
        {"meta": {"impersonate_args": {"auth": ("user", SECRET)}}},
        {"meta": {"impersonate_args": {"headers": {"authorization": LOGIN}}}},
        {"meta": {"zyte_api": ZYTES}},
        {"meta": {"zyte_api_automap": ZYTES}},
    ],
)
def test_the_same_origin_gets_the_login_as_a_header_alone(like):
    request = own_request("https://a.test/b", scrapy.Request(**{"url": "https://a.test/"} | like))
    assert request.headers["Authorization"] == LOGIN.encode()
    assert not has_secret(request.meta)


@pytest.mark.parametrize(
    ("params", "for_a_page"),
    [
        ({"browserHtml": True, "screenshot": True}, {"browserHtml": True}),
        ({"productList": True}, {"httpResponseBody": True, "httpResponseHeaders": True}),
        ({"actions": []}, {}),  # ZYTE_API_DEFAULT_PARAMS says what to fetch
        (True, True),
    ],
)
def test_zyte_api_is_asked_for_the_page_and_no_more(params, for_a_page):
    like = scrapy.Request("https://a.test/", meta={"zyte_api": params})
    assert own_request("https://a.test/b", like, renders=True).meta["zyte_api"] == for_a_page


class Lists(Follow):
    def parse(self, response):
        for url in self.settings.getlist("ITEMS"):
            yield {"url": url}


@pytest.mark.parametrize(
    ("start", "settings"),
    [
        (SCRAPYS, {}),
        ({"meta": CURLS}, IMPERSONATE),
        ({"headers": {"Authorization": LOGIN, "Proxy-Authorization": LOGIN}}, {}),
    ],
    ids=["scrapy", "curl", "a proxy's password"],
)
def test_a_third_site_receives_no_secret(crawl, serve, start, settings):
    third = serve(host="127.0.0.9")
    site = serve(redirect(third.url("/rules")), {"/moved": redirect(third.url("/new"))})
    items = [site.url("/own"), site.url("/moved"), third.url("/post")]
    result = crawl({"url": site.url("/list"), **start}, spider=Lists, ITEMS=items, **ON, **settings)
    assert result.kept == ["/moved", "/own", "/post"]
    paths = {"/rules", "/robots.txt", "/.well-known/tdmrep.json", "/post", "/new"}
    assert {(hit.method, hit.path) for hit in third.hits} == {("GET", path) for path in paths}
    assert not has_secret([(hit.headers.items(), hit.body) for hit in third.hits])
    ours = [hit for hit in site.hits if not hit.path.startswith("/list")]
    assert {(hit.method, hit.headers["Authorization"]) for hit in ours} == {("GET", LOGIN)}


def zyte_api(hit):
    answer = {"url": json.loads(hit.body)["url"], "statusCode": 200}
    answer["httpResponseBody"] = base64.b64encode(b"[]").decode()
    return Reply(json.dumps(answer), headers={"Content-Type": "application/json"})


@pytest.mark.parametrize("key", ["zyte_api", "zyte_api_automap"])
def test_zyte_api_is_told_no_secret_for_a_third_site(crawl, serve, key):
    mock, site, third = serve(default=zyte_api), serve(), serve()
    settings = {
        "ADDONS": {"scrapy_zyte_api.Addon": 500},
        "ZYTE_API_KEY": "mock",
        "ZYTE_API_URL": mock.url(),
        "ITEMS": [site.url("/own"), third.url("/post")],
    }
    result = crawl({"url": site.url("/list"), "meta": {key: ZYTES}}, spider=Lists, **ON, **settings)
    assert result.kept == ["/own", "/post"]
    asked = {each["url"]: each for each in (json.loads(hit.body) for hit in mock.hits)}
    assert [url for url in asked if "httpRequestText" in asked[url]] == [site.url("/list")]
    assert not has_secret([each for url, each in asked.items() if url.startswith(third.url())])
    assert {each["geolocation"] for each in asked.values()} == {"RU"}
    assert not site.hits + third.hits


CONDITIONS = {
    "If-Modified-Since": "Mon, 01 Jan 2024 00:00:00 GMT",
    "if-none-match": '"a"',
    "Range": "bytes=0-9",
}


class AddsConditions:
    def process_request(self, request):
        request.headers.update(CONDITIONS)


@pytest.mark.parametrize(
    "settings",
    [
        {"DEFAULT_REQUEST_HEADERS": CONDITIONS},
        {"DOWNLOADER_MIDDLEWARES": {OURS: 100, AddsConditions: 950}},
    ],
    ids=["default headers", "a middleware"],
)
def test_only_the_spiders_requests_are_conditional(crawl, serve, settings):
    site = serve(lambda hit: Reply(status=304) if hit.headers["If-None-Match"] else "")
    result = crawl(site.url("/list"), spider=Lists, ITEMS=[site.url("/post")], **ON, **settings)
    assert result.kept == ["/post"]
    sent = {hit.path: sum(name in hit.headers for name in CONDITIONS) for hit in site.hits}
    assert sent == {"/robots.txt": 0, "/.well-known/tdmrep.json": 0, "/list": 3, "/post": 0}


@pytest.mark.parametrize(
    ("projects", "ours"),
    [
        ("application/json", "application/json, */*"),
        ("application/json,*/*; q=0.0", "application/json, */*"),
        ("text/html,*/*;q=0.1", "text/html,*/*;q=0.1"),
    ],
)
def test_a_sites_files_are_accepted_in_any_type(crawl, serve, projects, ours):
    site = serve()
    crawl(site.url(), DEFAULT_REQUEST_HEADERS={"Accept": projects}, ROBOTS_PURPOSE="ai-train")
    sent = {hit.path: hit.headers["Accept"] for hit in site.hits}
    assert sent == {"/robots.txt": ours, "/.well-known/tdmrep.json": ours, "/": projects}


def test_default_headers_with_a_key_stay_on_the_lists_site(crawl, serve):
    third = serve()
    site = serve(routes={"/away": redirect(third.url("/moved"))})
    feed = with_feed(site, [site.url("/own"), site.url("/away"), third.url("/other")])
    defaults = {"Authorization": LOGIN, "X-Shop": SECRET, "Accept-Language": "ru"}
    result = crawl(feed, spider=ReadsAFeed, DEFAULT_REQUEST_HEADERS=defaults, **ON)
    assert (len(result.items), len(third.hits)) == (3, 4)  # with robots.txt and tdmrep.json
    assert all(hit.headers["X-Shop"] == SECRET for hit in site.hits)
    assert not has_secret([hit.headers.items() for hit in third.hits])
    assert all(hit.headers["Accept-Language"] == "ru" for hit in third.hits)
