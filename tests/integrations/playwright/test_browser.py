"""Requests, turns and page rules in real Chromium."""

import re
import shutil
import socket
import threading
from contextlib import suppress

import pytest
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler
from scrapy_playwright.page import PageMethod
from w3lib.http import basic_auth_header

from tests.support.browser import (
    FLAGS,
    JS,
    RULES,
    LosesDevTools,
    asked,
    script,
    then,
    until_recorded,
)
from tests.support.crawl import OURS, Follow
from tests.support.site import HANG, Reply, page, redirect, rules

PARTS = {
    "img": '<img src="/no/img">',
    "css": '<link rel="stylesheet" href="/no/css">',
    "script": '<script src="/no/script"></script>',
    "prefetch": '<link rel="prefetch" href="/no/prefetch">',
    "frame": '<iframe src="/no/frame"></iframe>',
    "hop": '<img src="/hop">',
    "inner": '<iframe src="{other}/outer"></iframe>',
    "fetch": script("fetch('/no/fetch')"),
    "beacon": script("navigator.sendBeacon('/no/beacon')"),
    "worker": script("new Worker('/no/worker')"),
    "in-worker": script("new Worker('/worker.js')"),
    "socket": script("new WebSocket(`ws://${location.host}/no/socket`)"),
}
# They open one by one, after the rest: Playwright's Chromium may lose what is loading meanwhile.
POPUPS = {"popup": "/no/popup", "in-popup": "/popup"}


def busy_site(serve):
    other = serve(RULES, {"/outer": '<img src="/no/inner">'})
    body = "<title>whole</title>" + "".join(PARTS.values()).replace("{other}", other.origin)
    routes = {
        "/": body,
        "/hop": redirect("/hop2"),
        "/hop2": redirect("/no/hop"),
        "/popup": '<img src="/no/in-popup">',
        "/worker.js": Reply("fetch('/no/in-worker')", headers=JS),
    }
    return serve(RULES, routes), other


@pytest.mark.parametrize("way", ["plain", "persistent", "own thread"])
def test_no_part_of_a_page_reaches_a_forbidden_url(browse, serve, tmp_path, way):
    site, other = busy_site(serve)
    connect = "new Promise(end => new WebSocket('/socket').onclose = () => end())"
    steps = [("evaluate", connect), (until_recorded, len(PARTS))]
    for count, path in enumerate(POPUPS.values(), len(PARTS) + 1):
        steps += [("evaluate", f"void open('{path}')"), (until_recorded, count)]
    meta, settings = then(*steps), {"_PLAYWRIGHT_THREADED_LOOP": "own" in way}
    if way == "persistent":
        options = {"executable_path": shutil.which("chromium"), "args": FLAGS}
        meta["playwright_context_kwargs"] = {"user_data_dir": tmp_path / "profile", **options}
    result = browse((site.url(), meta), CONCURRENT_REQUESTS_PER_DOMAIN=1, **settings)
    assert not [path for path in site.pages + other.pages if path.startswith("/no")]
    assert result.dropped == sorted(("disallow", f"/no/{name}") for name in PARTS | POPUPS)
    assert {record["page"] for record in result.records} == {site.url()}
    assert result.items == [{"url": site.url(), "title": "whole"}]
    assert "/socket" in site.pages


@pytest.mark.slow
def test_a_forbidden_redirect_reaches_the_errback(browse, serve):
    neighbour, down = serve(RULES), serve(Reply(status=503))
    routes = {"/a": redirect("/b"), "/b": redirect("/no/1"), "/c": redirect(neighbour.url("/no/2"))}
    site = serve(RULES, routes | {"/d": redirect(down.url())}, host=neighbour.host)
    starts = map(site.url, ["/a", "/c", "/d"])
    result = browse(
        *starts, CONCURRENT_REQUESTS_PER_DOMAIN=1, ROBOTS_UNREACHABLE_WAIT=0, clean=False
    )
    forbidden = [("/a", "RobotsForbidden"), ("/c", "RobotsForbidden")]
    assert result.failed == [*forbidden, ("/d", "RobotsUnreachable")]
    assert (asked(site), neighbour.pages, down.pages) == (["/a", "/b", "/c", "/d"], [], [])


@pytest.mark.slow
def test_a_later_forbidden_navigation_leaves_the_page_usable(browse, serve):
    routes = {
        "/inline": "<title>a</title>" + script("location = '/no/1'"),
        "/refresh": '<title>b</title><meta http-equiv="refresh" content="0;url=/no/2">',
        "/click": '<title>c</title><a href="/no/3">a</a>',
        "/pushed": script("history.pushState(0, '', '/no/4')"),
    }
    site = serve(RULES, routes)
    wait = (until_recorded, 4)
    starts = [(site.url(path), then(("title",), wait)) for path in ("/inline", "/refresh")]
    starts += [(site.url("/click"), then(("click", "a"), wait)), site.url("/pushed")]
    result = browse(*starts, METAREFRESH_ENABLED=False)
    assert sorted(item["title"] for item in result.items) == ["a", "b", "c"]
    assert result.dropped == [("disallow", f"/no/{number}") for number in (1, 2, 3, 4)]
    assert asked(site) == sorted(routes)


@pytest.mark.slow
def test_scope_documents(browse, serve):
    site = serve(RULES, {"/": PARTS["script"] + PARTS["frame"]})
    assert browse(site.url(), ROBOTS_BROWSER_SCOPE="documents").dropped == [
        ("disallow", "/no/frame")
    ]
    assert asked(site) == ["/", "/no/script"]


@pytest.mark.slow
def test_documents_take_turns_and_parts_do_not(browse, serve):
    routes = {"/a": redirect("/b"), "/b": page("/c", body='<iframe src="/frame"></iframe>')}
    site = serve(rules("Crawl-delay: 0.7"), routes, default='<img src="/1.png"><img src="/2.png">')
    starts = [(site.url("/a"), then(("click", "a"))), *site.urls(3)]
    result = browse(*starts, PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1)
    assert result.kept == ["/c", "/p0", "/p1", "/p2"]
    images = [hit for hit in site.page_hits if "." in hit.path]
    site.hits = [hit for hit in site.hits if hit not in images]
    assert (len(site.pages), len(images) > 2) == (7, True)
    assert min(site.gaps) >= 0.65


async def follow_the_link(page):
    async with page.expect_navigation():
        await page.locator("a").click()


@pytest.mark.slow
def test_a_delay_longer_than_the_timeout_fails_nothing(browse, serve):
    site, hanging = serve(rules("Crawl-delay: 9"), {"/a": page("/b")}), serve(default=HANG)
    other = serve(rules("Crawl-delay: 9"))
    own = {"playwright_page_goto_kwargs": {"timeout": 8000}}
    starts = [(site.url("/a"), then((follow_the_link,))), *((url, own) for url in other.urls(2))]
    result = browse(*starts, hanging.url(), PLAYWRIGHT_DEFAULT_NAVIGATION_TIMEOUT=8000, clean=False)
    assert (result.kept, result.failed) == (["/b", "/p0", "/p1"], [("/", "TimeoutError")])


@pytest.mark.slow
def test_a_timeout_that_the_user_passes_is_the_users(browse, serve):
    site = serve(rules("Crawl-delay: 200"), {"/a": redirect("/b")})
    own = {"playwright_page_goto_kwargs": {"timeout": 500}}
    assert browse((site.url("/a"), own), clean=False).failed == [("/a", "TimeoutError")]


@pytest.mark.slow
@pytest.mark.parametrize("is_dry", [False, True])
def test_a_timeout_says_what_the_page_waited_for(browse, serve, is_dry):
    site, hanging = serve(), serve(default=HANG)
    waits = {"playwright_page_methods": [PageMethod("wait_for_selector", "#price", timeout=200)]}
    loads = {"playwright_page_goto_kwargs": {"timeout": 200}}
    starts = (site.url("/a"), waits), (hanging.url("/slow"), loads)
    result = browse(*starts, clean=False, ROBOTS_DRY_RUN=is_dry, RETRY_ENABLED=False)
    logs = {error.url: error.text.partition("Call log:")[2] for error in result.errors}
    assert "#price" in logs[site.url("/a")]
    assert hanging.url("/slow") in logs[hanging.url("/slow")]
    assert "waiting for locator" in logs[site.url("/a")]  # Playwright's own words


@pytest.mark.slow
def test_a_dead_tracker_hangs_no_page(browse, serve):
    trackers = [serve(HANG), serve(Reply(status=503))]
    body = "".join(
        f'<img src="{t.url("/i")}"><iframe src="{t.url("/f")}"></iframe>' for t in trackers
    )
    result = browse(serve(routes={"/": body}).url())
    assert result.kept == ["/"]
    assert result.dropped == [("unreachable", path) for path in ("/f", "/f", "/i", "/i")]
    assert [tracker.pages for tracker in trackers] == [[], []]


@pytest.mark.slow
@pytest.mark.parametrize("is_dry", [False, True])
def test_a_url_that_a_page_asks_for_again_has_one_record(browse, serve, is_dry):
    site, slow, down = serve(RULES), serve(Reply(RULES, delay=0.3)), serve(Reply(status=503))
    urls = [site.url("/no/1"), slow.url("/no/2"), down.url("/3")] * 2
    ask = f"Promise.allSettled({urls}.map(url => fetch(url)))"
    meta = then(("evaluate", ask), ("evaluate", ask), (until_recorded, 3))
    result = browse((site.url(), meta), ROBOTS_DRY_RUN=is_dry, ROBOTS_UNREACHABLE_WAIT=0)
    assert result.dropped == [("disallow", "/no/1"), ("disallow", "/no/2"), ("unreachable", "/3")]


@pytest.mark.slow
def test_page_rules_are_those_of_the_last_document(browse, serve):
    hidden = {"X-Robots-Tag": ["other: nofollow", "noindex"]}
    routes = {
        "/to-hidden": page("/hidden"),
        "/hidden": Reply(page(), headers=hidden),
        "/from-hidden": Reply(page("/open"), headers=hidden),
    }
    site = serve(routes=routes)
    click = ("click", "a"), ("wait_for_url", re.compile("/(hidden|open)"))
    result = browse(*((site.url(path), then(*click)) for path in ("/to-hidden", "/from-hidden")))
    assert (result.kept, result.dropped) == (["/open"], [("noindex", "/hidden")])


@pytest.mark.slow
def test_a_refused_use_holds_in_the_browser(browse, serve):
    robots = rules("Content-Usage: /no train-ai=n")
    routes = {"/": PARTS["img"], "/a": redirect("/b"), "/.well-known/tdmrep.json": "{}"}
    site = serve(robots, routes | {"/b": Reply(page(), headers={"tdm-reservation": 1})})
    result = browse(site.url(), site.url("/a"), ROBOTS_PURPOSE="ai-train")
    assert (result.kept, result.dropped) == (["/"], [("usage", "/b"), ("usage", "/no/img")])
    assert "/no/img" not in site.pages


@pytest.mark.slow
def test_exemptions_hold(browse, serve):
    own = serve(RULES)
    routes = {f"/{n}": f'<img src="/no/{n}"><img src="{own.url(f"/no/{n}")}">' for n in range(2)}
    site = serve(RULES, routes)
    starts = site.url("/0"), (site.url("/1"), {"dont_obey_robotstxt": True})
    result = browse(*starts, ROBOTS_SITES={own.host: {"robotstxt": False}})
    assert (asked(site), own.pages) == (["/0", "/1", "/no/1"], ["/no/0", "/no/1"])
    assert result.dropped == [("disallow", "/no/0")]


@pytest.mark.slow
def test_dry_run(browse, serve):
    site = serve(RULES + "Crawl-delay: 200", {"/": PARTS["img"], "/a": redirect("/no/a")})
    result = browse(site.url(), site.url("/a"), ROBOTS_DRY_RUN=True, ROBOTSTXT_OBEY=False)
    assert result.dropped == [("disallow", "/no/a"), ("disallow", "/no/img")]
    assert (result.kept, asked(site)) == (["/", "/no/a"], ["/", "/a", "/no/a", "/no/img"])


class OwnHandler(ScrapyPlaywrightDownloadHandler):
    async def download_request(self, request):
        response = await super().download_request(request)
        return response.replace(url=response.url + "#own")


def is_advert(request):
    return "advert" in request.url


async def rename(page, request):
    await page.add_init_script("onload = () => document.title = 'renamed'")


@pytest.mark.slow
def test_the_users_own_hooks_still_run(browse, serve):
    site = serve(RULES, {"/": '<img src="/advert"><iframe src="/advert2"></iframe>' + PARTS["img"]})
    start = site.url(), {"playwright_page_init_callback": f"{__name__}.rename"}
    result = browse(start, handler=OwnHandler, PLAYWRIGHT_ABORT_REQUEST=is_advert)
    assert result.items == [{"url": site.url("/#own"), "title": "renamed"}]
    assert asked(site) == ["/"]


class ReusesThePage(Follow):
    async def parse(self, response):
        yield {"url": response.url}
        if response.url.endswith("/"):
            meta = response.meta | {"dont_obey_robotstxt": False}
            yield response.follow("/next", meta=meta, errback=self.failed)


@pytest.mark.slow
def test_a_page_that_is_used_again(browse, serve):
    site = serve(RULES, {"/next": PARTS["img"]})
    meta = {"playwright_include_page": True, "dont_obey_robotstxt": True}
    result = browse((site.url(), meta), spider=ReusesThePage)
    assert (result.kept, result.dropped) == (["/", "/next"], [("disallow", "/no/img")])


class RendersEverything:
    def process_request(self, request):
        request.meta["playwright"] = True


@pytest.mark.slow
@pytest.mark.parametrize("way", ["meta", "settings"])
def test_robots_txt_comes_as_bytes_through_the_contexts_proxy(browse, serve, way):
    site, proxy = serve(), serve()
    proxy.routes[site.url("/robots.txt")] = RULES
    options = {"proxy": {"server": proxy.origin, "username": "me", "password": "s3cret"}}
    meta = {"playwright_context_kwargs": options} if way == "meta" else {}
    settings = {"PLAYWRIGHT_CONTEXTS": {"default": options}} if way == "settings" else {}
    middlewares = {OURS: 100, RendersEverything: 200}
    result = browse((site.url("/no"), meta), DOWNLOADER_MIDDLEWARES=middlewares, **settings)
    assert (site.hits, result.dropped) == ([], [("disallow", "/no")])
    (hit,) = proxy.robots_hits
    assert hit.headers["Proxy-Authorization"] == basic_auth_header("me", "s3cret").decode()
    assert "playwright/request_count" not in result.stats
    assert "s3cret" not in result.log


@pytest.mark.slow
def test_nor_does_it_pass_a_socks_proxy_by(browse, serve):
    def answer_as_a_site(listener):
        with suppress(OSError), listener.accept()[0] as client:
            for reply in (
                b"\5\0",
                b"\5\0\0\1" + bytes(6),
                b"HTTP/1.0 200 OK\r\n\r\n" + RULES.encode(),
            ):
                client.recv(9999)
                client.sendall(reply)

    site = serve()
    with socket.create_server(("127.0.0.9", 0)) as listener:
        threading.Thread(target=answer_as_a_site, args=[listener], daemon=True).start()
        proxy = {"server": f"socks5://127.0.0.9:{listener.getsockname()[1]}"}
        result = browse((site.url("/no"), {"playwright_context_kwargs": {"proxy": proxy}}))
    assert (site.hits, result.dropped) == ([], [("disallow", "/no")])


@pytest.mark.slow
def test_a_page_is_not_loaded_without_the_guard(browse, serve):
    site = serve(RULES)
    result = browse(*site.urls(2), spider=LosesDevTools, clean=False)
    assert site.pages == []
    assert ["cannot be checked" in error.text for error in result.errors] == [True, True]


class AnotherBrowser(ScrapyPlaywrightDownloadHandler):
    """Chromium stands in for it, and we are not told."""

    def __init__(self, crawler):
        super().__init__(crawler)
        self.config.browser_type_name = "chromium"


@pytest.mark.slow
def test_other_browsers_have_their_first_and_final_url_judged(browse, serve):
    site = serve(RULES + "Crawl-delay: 0.5", {"/a": redirect("/no/a")})
    starts = map(site.url, ["/a", "/b", "/no/b"])
    result = browse(*starts, handler=AnotherBrowser, PLAYWRIGHT_BROWSER_TYPE="firefox")
    assert len(result.logged("WARNING", "In firefox, robots.txt is checked only")) == 1
    assert (result.kept, result.dropped) == (["/b"], [("disallow", "/no/a"), ("disallow", "/no/b")])
