"""A site that the user has not chosen gets no secret, whichever setting or meta key holds it."""

import base64
import json
import os
from urllib.parse import quote

import pytest
from scrapy import Request
from scrapy.http import Response
from w3lib.http import basic_auth_header

from scrapy_robots_ru.origins.chosen import is_for_stranger
from scrapy_robots_ru.origins.own_requests import follow_redirect, own_request
from tests.support.crawl import OURS, Follow
from tests.support.feeds import ON, ReadsAFeed, with_feed
from tests.support.process import SCRAPY, run
from tests.support.shared import ROOT
from tests.support.site import RESET, ROBOTS, Reply, redirect, rules, tag

SECRET = "s3cret"
LOGIN = basic_auth_header("user", SECRET).decode()
HEADERS = {
    "Accept-Language": "ru",
    "Accept-Token": SECRET,
    "Authorization": LOGIN,
    "Cookie": f"sid={SECRET}",
    "Proxy-Authorization": LOGIN,
    "Referer": f"http://a/{SECRET}",
    "X-Api-Key": SECRET,
}
SETTINGS = {
    "DEFAULT_REQUEST_HEADERS": HEADERS,
    "HTTPAUTH_USER": "user",
    "HTTPAUTH_PASS": SECRET,
    "HTTPAUTH_DOMAIN": None,
}
ZYTE_PARAMS = {
    "geolocation": "RU",
    "httpResponseBody": True,
    "customHttpRequestHeaders": [{"name": name, "value": HEADERS[name]} for name in HEADERS],
    "requestHeaders": {"referer": SECRET},
    "requestCookies": [{"name": "sid", "value": SECRET, "domain": "a"}],
    "experimental": {"requestCookies": [{"name": "sid", "value": SECRET, "domain": "a"}]},
    "httpRequestText": SECRET,
    "actions": [{"action": "type", "text": SECRET}],
    "sessionContext": [{"name": "login", "value": SECRET}],
}


def has_secret(thing):
    return SECRET in repr(thing) or LOGIN in repr(thing)


def received(*sites):
    return [(hit.path, hit.headers.items(), hit.body) for site in sites for hit in site.hits]


class GivesItemsEverywhere(Follow):
    """From `start`, a callback and an errback. The setting ITEMS has the URLs for each."""

    http_user, http_pass, http_auth_domain = "user", SECRET, None

    def items(self, source):
        return [{"url": url} for url in self.settings["ITEMS"][source]]

    async def start(self):
        for item in self.items("start"):
            yield item
        async for request in super().start():
            yield request

    def parse(self, response):
        return self.items("callback")

    def failed(self, failure):
        return self.items("errback")


class AddsALogin:
    def process_request(self, request):
        request.headers["X-Token"] = SECRET
        request.cookies = [{"name": "token", "value": SECRET}]


class Impersonates:
    def process_request(self, request):
        request.meta["impersonate"] = "chrome"
        request.meta["impersonate_args"] = {"auth": ("user", SECRET)}
        request.cookies = {"token": SECRET}


@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOADER_MIDDLEWARES": {OURS: 100, AddsALogin: 543}},
        {"HTTPPROXY_ENABLED": False, "COOKIES_ENABLED": False},
        {
            "DOWNLOADER_MIDDLEWARES": {OURS: 100, Impersonates: 543},
            "DOWNLOAD_HANDLERS": {"http": "scrapy_impersonate.ImpersonateDownloadHandler"},
        },
    ],
    ids=["a middleware", "fewer middlewares", "curl"],
)
def test_items_from_any_source(crawl, serve, settings):
    strangers = {source: serve() for source in ("start", "callback", "errback", "redirect")}
    away = redirect(strangers["redirect"].url("/post"))
    site = serve(routes={"/fails": RESET, "/away": away})
    items = {source: [stranger.url("/post")] for source, stranger in strangers.items()}
    items["callback"] += [site.url("/own"), site.url("/away")]
    items["errback"] += [site.url("/errbacks")]
    meta = {"http_user": "user", "http_pass": SECRET}
    result = crawl(
        *({"url": site.url(path), "meta": meta} for path in ("/list", "/fails")),
        spider=GivesItemsEverywhere,
        ITEMS=items,
        ROBOTS_PURPOSE="ai-train",
        RETRY_ENABLED=False,
        **SETTINGS | settings | ON,
    )
    assert len(result.items) == 6
    assert not has_secret(received(*strangers.values()))
    for stranger in strangers.values():
        assert stranger.pages == ["/.well-known/tdmrep.json", "/post"]
        assert {hit.headers["Accept-Language"] for hit in stranger.hits} == {"ru"}
    assert {"/own", "/errbacks"} < set(site.pages)
    logins = {(hit.headers["Authorization"], hit.headers["X-Api-Key"]) for hit in site.hits}
    assert logins == {(LOGIN, SECRET)}


def zyte_api(hit):
    url = json.loads(hit.body)["url"]
    answer = {"url": url, "statusCode": 500 if url.endswith("/fails") else 200}
    answer["httpResponseBody"] = base64.b64encode(b"[]").decode()
    return Reply(json.dumps(answer), headers={"Content-Type": "application/json"})


@pytest.mark.parametrize(
    ("meta", "settings"),
    [
        ({"zyte_api": {}}, {}),
        ({}, {}),
        (
            {},
            {
                "ZYTE_API_AUTOMAP_PARAMS": {"geolocation": "RU"},
                "ZYTE_API_EXPERIMENTAL_COOKIES_ENABLED": True,
                "ZYTE_API_SESSION_ENABLED": True,
                "ZYTE_API_SESSION_DELAY": 0,
                "ZYTE_API_SESSION_POOL_SIZE": 1,
                "ZYTE_API_SESSION_PARAMS": ZYTE_PARAMS,
            },
        ),
    ],
    ids=["manual", "automap", "sessions and cookies"],
)
def test_zyte_apis_settings(crawl, serve, meta, settings):
    mock, site, third = serve(default=zyte_api), serve(), serve()
    items = {source: [third.url(f"/{source}")] for source in ("start", "callback", "errback")}
    items["callback"].append(site.url("/own"))
    start = {"meta": meta, "cookies": {"sid": SECRET}}
    zyte = {
        "ADDONS": {"scrapy_zyte_api.Addon": 500},
        "ZYTE_API_KEY": "mock",
        "ZYTE_API_URL": mock.url(),
        "ZYTE_API_DEFAULT_PARAMS": ZYTE_PARAMS,
        "ZYTE_API_AUTOMAP_PARAMS": ZYTE_PARAMS,
    }
    result = crawl(
        *({"url": site.url(path), **start} for path in ("/list", "/fails")),
        spider=GivesItemsEverywhere,
        ITEMS=items,
        RETRY_ENABLED=False,
        **SETTINGS | zyte | settings | ON,
    )
    assert result.kept == ["/callback", "/errback", "/own", "/start"]
    calls = [json.loads(hit.body) for hit in mock.hits]
    for_third = [call for call in calls if call["url"].startswith(third.url())]
    assert len(for_third) == 4  # with robots.txt
    assert not has_secret(for_third)
    assert {call["geolocation"] for call in for_third} == {"RU"}
    assert has_secret([call for call in calls if call["url"] == site.url("/own")])
    assert "does not define such a parameter" not in result.log
    assert not site.hits + third.hits


@pytest.mark.parametrize("url", ["https://www.a.test/", "https://a.test:8443/"])
def test_a_subdomain_is_a_stranger_unless_the_site_has_moved_there(url):
    page = Request("https://a.test/list")
    assert is_for_stranger(own_request(url, page))
    assert not is_for_stranger(follow_redirect(url, page))
    assert is_for_stranger(follow_redirect(url.replace("https", "http"), page))
    assert is_for_stranger(follow_redirect("https://a.test/", own_request(url, page)))


class LogsInAtOneDomain(ReadsAFeed):
    http_user, http_pass = "user", SECRET
    http_auth_domain = property(lambda self: self.settings["DOMAIN"])


def test_a_stranger_keeps_the_login_that_is_meant_for_it(crawl, serve):
    site, named, in_url = serve(), serve(), serve(rules("Disallow: /"))
    feed = with_feed(site, [named.url(), in_url.url().replace("//", "//own:login@")])
    settings = {"DOMAIN": f"{named.host}:{named.port}", "DEFAULT_REQUEST_HEADERS": HEADERS}
    crawl(feed, spider=LogsInAtOneDomain, **settings, **ON)
    logins = [(hit.headers["Authorization"], hit.headers["X-Api-Key"]) for hit in named.hits]
    assert logins == [(LOGIN, None)] * 2
    assert in_url.hits[0].headers["Authorization"] == basic_auth_header("own", "login").decode()


class FetchesByItself:
    def process_request(self, request):
        if request.url.endswith("/post"):
            return Response(request.url, headers={"X-Robots-Tag": self.verdict(request)})
        return None

    def verdict(self, request):
        return "noindex" if has_secret(request.headers) else "all"


@pytest.mark.virtual
def test_a_middleware_that_fetches_by_itself_is_not_handed_the_settings_secrets(crawl, serve):
    site, third = serve(), serve()
    feed = with_feed(site, [site.url("/own/post"), third.url("/post")])
    settings = SETTINGS | {"DOWNLOADER_MIDDLEWARES": {OURS: 100, FetchesByItself: 543}}
    settings["DEFAULT_REQUEST_HEADERS"] = {"X-Api-Key": SECRET}
    result = crawl(feed, spider=ReadsAFeed, **settings, **ON)
    assert (result.kept, result.dropped) == (["/post"], [("noindex", "/own/post")])


class ThroughAService:
    def __init__(self, crawler):
        self.service = crawler.settings["SERVICE"]

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def process_request(self, request):
        if request.url.startswith(self.service):
            return None
        replacement = request.replace(url=f"{self.service}?url={quote(request.url)}")
        replacement.headers["X-Service-Key"] = "key"
        return replacement


def test_a_service_gets_its_key_and_the_defaults_only_for_the_chosen_site(crawl, serve):
    site, third, service = serve(), serve(), serve()
    service.routes[f"/?url={quote(third.url('/post'))}"] = tag("noindex")
    settings = {
        "DOWNLOADER_MIDDLEWARES": {OURS: 100, ThroughAService: 543},
        "SERVICE": service.url(),
        "DEFAULT_REQUEST_HEADERS": {"X-Api-Key": SECRET},
        "ITEMS": {"start": [], "callback": [site.url("/own"), third.url("/post")]},
    }
    result = crawl(site.url("/list"), spider=GivesItemsEverywhere, **settings, **ON)
    assert (result.kept, result.dropped) == (["/own"], [("noindex", "/post")])
    for each, key in ((site, SECRET), (third, None)):
        hits = [hit for hit in service.hits if each.host in hit.path]
        assert any(hit.path.endswith("robots.txt") for hit in hits)
        keys = {(hit.headers["X-Service-Key"], hit.headers["X-Api-Key"]) for hit in hits}
        assert keys == {("key", key)}
    assert [hit.headers["X-Api-Key"] for hit in service.hits if hit.path == ROBOTS] == [SECRET]


class BuildsItAnew:
    def process_request(self, request):
        if request.url.endswith("/post") and "is_new" not in request.meta:
            return Request(request.url, meta={"is_new": True}, dont_filter=True)
        return None


def test_a_request_that_a_middleware_builds_anew_is_still_a_strangers(crawl, serve):
    site, third = serve(), serve()
    feed = with_feed(site, [site.url("/post"), third.url("/post")])
    middlewares = {OURS: 100, BuildsItAnew: 543}
    crawl(feed, spider=ReadsAFeed, DOWNLOADER_MIDDLEWARES=middlewares, **SETTINGS, **ON)
    assert (third.pages, has_secret(received(third))) == (["/post"], False)
    assert [hit.headers["X-Api-Key"] for hit in site.hits] == [SECRET] * 3


class MovesToAnotherPort:
    def process_request(self, request):
        request.headers["X-Token"] = SECRET
        url = request.url.replace(":1/", self.port)
        return request.replace(url=url) if url != request.url else None

    @classmethod
    def from_crawler(cls, crawler):
        cls.port = f":{crawler.settings['PORT']}/"
        return cls()


def test_a_url_that_a_middleware_mends_is_no_service(crawl, serve):
    site, third = serve(), serve()
    feed = with_feed(site, [f"http://{third.host}:1/post"])
    middlewares = {OURS: 100, MovesToAnotherPort: 543}
    crawl(
        feed,
        spider=ReadsAFeed,
        DOWNLOADER_MIDDLEWARES=middlewares,
        PORT=third.port,
        **SETTINGS,
        **ON,
    )
    assert (third.pages, has_secret(received(third))) == (["/post"], False)


@pytest.mark.parametrize("given", [{}, {"X-Given": "yes"}], ids=["project", "-s"])
def test_check_trusts_its_arguments_and_not_its_feed(serve, tmp_path, given):
    argument, in_feed, in_stdin, beyond = serve(), serve(), serve(), serve()
    argument.routes["/a"] = in_feed.routes["/a"] = redirect(beyond.url("/a"))
    (tmp_path / "index.csv").write_text(f"url\n{argument.url('/b')}\n{in_feed.url('/a')}\n")
    (tmp_path / "project.py").write_text("".join(f"{k} = {v!r}\n" for k, v in SETTINGS.items()))
    command = ["robots", "check", "-", argument.url("/a"), "--feed", "index.csv", "--page"]
    command += ["-s", "COOKIES_ENABLED=False"]  # its suffix list would come from the network
    if given:
        command += ["-s", f"DEFAULT_REQUEST_HEADERS={json.dumps(given)}"]
    project = {"SCRAPY_SETTINGS_MODULE": "project", "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    done = run(SCRAPY, *command, cwd=tmp_path, stdin=in_stdin.url("/a"), **project)
    assert done.returncode == 0, done.stderr
    assert [each.pages for each in (in_feed, in_stdin, beyond)] == [["/a"], ["/a"], ["/a"] * 2]
    assert not has_secret(received(in_feed, in_stdin, beyond))
    assert {hit.headers["X-Given"] for hit in in_feed.hits + in_stdin.hits} == {
        given.get("X-Given")
    }
    expected = given or {"X-Api-Key": SECRET}
    assert len(argument.hits) == 3
    assert all(hit.headers[name] == expected[name] for hit in argument.hits for name in expected)
