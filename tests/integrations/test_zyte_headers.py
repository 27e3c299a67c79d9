"""Page rules through the real scrapy-zyte-api, against a mock that gives only what is asked."""

import base64
import json
from urllib.parse import urlsplit

import pytest

from tests.support.crawl import Follow
from tests.support.site import Reply, tag

TEXT = "<html><p>Привет</p></html>"
HTML = [("Content-Type", "text/html; charset=windows-1251"), ("Set-Cookie", "site=1")]
NOINDEX = [("x-robots-tag", "noindex"), ("X-Robots-Tag", "noarchive")]
PAGES = {
    "/robots.txt": ("", []),
    "/open": (TEXT, HTML),
    "/header": (TEXT, HTML + NOINDEX),
    "/tag": (f"<html>{tag('noindex')}</html>", HTML),
    "/table": ("a,b", [("Content-Type", "text/csv"), *NOINDEX]),
    "/busy": ("", [("Retry-After", "7200")]),
}


def zyte_api(hit):
    asked = json.loads(hit.body)
    if asked.get("serp") and asked.keys() - {"url", "serp", "serpOptions"}:
        return Reply(json.dumps({"type": "/request/unprocessable"}), 422)
    path = urlsplit(asked["url"]).path
    text, headers = PAGES[path]
    outputs = {
        "browserHtml": text,
        "httpResponseBody": base64.b64encode(text.encode("cp1251")).decode(),
        "httpResponseHeaders": [{"name": name, "value": value} for name, value in headers],
        "screenshot": "AAAA",
        "experimental": {"responseCookies": [{"name": "api", "value": "1", "domain": "a.test"}]},
        **{kind: {"url": asked["url"]} for kind in ("product", "article", "serp")},
    }
    answer = {"url": asked["url"], "statusCode": 403 if path == "/busy" else 200}
    answer |= {name: value for name, value in outputs.items() if asked.get(name)}
    return Reply(json.dumps(answer), headers={"Content-Type": "application/json"})


class Describes(Follow):
    def parse(self, response):
        headers = {name: values for name, values in response.headers.items() if name != b"Date"}
        yield {
            "url": response.url,
            "class": type(response).__name__,
            "headers": headers,  # HTTPCACHE adds the date
            "content": getattr(response, "text", response.body),
            "answer": getattr(response, "raw_api_response", None),
            "meta": {key: value for key, value in response.meta.items() if "zyte_api" in key},
        }


@pytest.fixture
def through_zyte(crawl, serve):
    mock, site = serve(default=zyte_api), serve()

    def run(paths, meta, **settings):
        starts = [{"url": site.url(path), "meta": meta} for path in paths]
        own = {"ADDONS": {"scrapy_zyte_api.Addon": 500}, "ZYTE_API_KEY": "mock"}
        return crawl(*starts, spider=Describes, ZYTE_API_URL=mock.url(), **own, **settings)

    run.mock = mock
    return run


STOCK = {"DOWNLOADER_MIDDLEWARES": {}, "ROBOTSTXT_OBEY": False}
BODY = {"zyte_api": {"httpResponseBody": True}}
RENDERED = {"zyte_api_automap": {"browserHtml": True}}
CALLS = {
    "automap": {},
    "body": BODY,
    "rendered": RENDERED,
    "cookies": {"zyte_api": {"browserHtml": True, "experimental": {"responseCookies": True}}},
    "product": {"zyte_api_automap": {"product": True}},
    "product and body": {"zyte_api_automap": {"product": True, "httpResponseBody": True}},
    "article": {"zyte_api": {"article": True}},
    "screenshot": {"zyte_api_automap": {"screenshot": True}},
}
each_call = pytest.mark.parametrize("meta", CALLS.values(), ids=CALLS)


@each_call
def test_a_header_counts_and_an_open_page_is_as_without_us(through_zyte, meta):
    result = through_zyte(["/open", "/header"], meta)
    assert result.dropped == [("noindex", "/header")]
    assert result.items == through_zyte(["/open"], meta, **STOCK).items


@pytest.mark.parametrize("meta", [RENDERED, BODY], ids=["rendered", "body"])
def test_the_cache_replays_the_page_as_without_us_and_keeps_the_rules(through_zyte, tmp_path, meta):
    def replay(folder, paths, **settings):
        settings |= {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / folder)}
        through_zyte(paths, meta, **settings)
        return through_zyte(paths, meta, HTTPCACHE_IGNORE_MISSING=True, **settings)

    result = replay("ours", ["/open", "/header", "/tag"])
    assert result.dropped == [("noindex", "/header"), ("noindex", "/tag")]
    assert result.items == replay("stock", ["/open"], **STOCK).items
    assert meta is BODY or result.items[0]["content"] == TEXT


def test_a_bare_body_has_its_tags_read_and_its_data_spared(through_zyte):
    result = through_zyte(["/tag", "/table"], BODY)
    assert (result.kept, result.dropped) == (["/table"], [("noindex", "/tag")])


@pytest.mark.parametrize(
    ("meta", "settings"),
    [
        ({"dont_obey_robotstxt": True}, {}),
        ({}, {"ROBOTS_DRY_RUN": True, "ROBOTSTXT_OBEY": False}),
        ({}, STOCK | {"SPIDER_MIDDLEWARES": {"scrapy_robots_ru.MetaRobotsMiddleware": 10}}),
    ],
    ids=["exempt from robots.txt", "dry run", "page rules alone"],
)
def test_headers_are_asked_for_wherever_page_rules_hold(through_zyte, meta, settings):
    result = through_zyte(["/header"], CALLS["product"] | meta, **settings)
    assert result.dropped == [("noindex", "/header")]


@pytest.mark.parametrize(
    "params", [{"serp": True}, {"product": True, "httpResponseHeaders": False}], ids=str
)
def test_none_are_asked_for_against_the_api_or_the_spider(through_zyte, params):
    assert through_zyte(["/header"], {"zyte_api": params}).kept == ["/header"]
    assert not json.loads(through_zyte.mock.hits[-1].body).get("httpResponseHeaders")


def test_retry_after_is_kept(through_zyte):
    result = through_zyte(
        ["/busy"], RENDERED | {"handle_httpstatus_list": [403]}, ROBOTS_BACKOFF=False
    )
    assert result.items[0]["headers"] == {b"Retry-After": [b"7200"]}
