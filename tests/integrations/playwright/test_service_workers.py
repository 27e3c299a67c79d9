"""Service workers in real Chromium, which does not always show or hold what they do."""

import asyncio
import json
import shutil

import pytest

from scrapy_robots_ru.integrations.playwright import chromium
from scrapy_robots_ru.integrations.playwright.scripts import ROUTE
from scrapy_robots_ru.integrations.playwright.tunnel import Tunnel
from tests.support.browser import FLAGS, JS, RULES, Answers, asked, then, until_recorded
from tests.support.site import Reply, redirect, rules

INSTALL = """async () => {
  navigator.serviceWorker.register("/service.js");
  const {active} = await navigator.serviceWorker.ready;
  while (active.state !== "activated") await new Promise(end => setTimeout(end, 50));
}"""
ANSWERS = """
onfetch = event => event.respondWith(
  event.request.url.endsWith("/made-up") ? new Response("mine") :
  Promise.resolve(event.preloadResponse).then(early => early ?? fetch(event.request)));
"""
PRELOADS = "onactivate = event => event.waitUntil(registration.navigationPreload.enable());"
RACES = """oninstall = event => event.addRoutes(
  {condition: {urlPattern: "/*"}, source: "race-network-and-fetch-handler"});"""


def site_with(serve, code, robots=RULES):
    return serve(robots, {"/service.js": Reply(code, headers=JS), "/hop": redirect("/no/hop")})


def forbidden(site):
    return [path for path in site.pages if path.startswith("/no")]


async def stop_service_workers(page):
    session, stopped = await page.context.new_cdp_session(page), asyncio.Event()

    def on_change(event):
        if any(version["runningStatus"] == "stopped" for version in event["versions"]):
            stopped.set()

    await session.send("ServiceWorker.enable")
    session.on("ServiceWorker.workerVersionUpdated", on_change)
    await session.send("ServiceWorker.stopAllWorkers")
    await stopped.wait()


@pytest.mark.parametrize(
    ("code", "scope", "is_stopped"),
    [
        pytest.param(PRELOADS, "all", False, id="preload"),
        pytest.param(RACES, "all", False, id="race", marks=pytest.mark.slow),
        pytest.param("", "all", True, id="stopped", marks=pytest.mark.slow),
        pytest.param("", "documents", False, id="documents", marks=pytest.mark.slow),
    ],
)
def test_documents_in_its_scope_are_judged(browse, serve, code, scope, is_stopped):
    site = site_with(serve, ANSWERS + code)
    ways = {
        "script": "location = '/no/script'",
        "hop": "location = '/hop'",
        "frame": "document.body.innerHTML = '<iframe src=/no/frame></iframe>'",
        "popup": "open('/no/popup')",
    }
    steps = [("evaluate", INSTALL), ("goto", site.url("/controlled"))]
    steps += [(stop_service_workers,)] * is_stopped
    for count, way in enumerate(ways.values(), 1):
        steps += [("evaluate", f"void ({way})"), (until_recorded, count)]
    steps.append(("evaluate", "fetch('/made-up').then(answer => answer.text())"))
    result = browse((site.url(), then(*steps)), spider=Answers, ROBOTS_BROWSER_SCOPE=scope)
    assert forbidden(site) == []
    assert result.dropped == sorted(("disallow", f"/no/{name}") for name in ways)
    assert result.items[0]["answers"][-1] == "mine"


@pytest.mark.slow
def test_documents_in_its_scope_take_turns(browse, serve):
    site = site_with(serve, ANSWERS, rules("Crawl-delay: 1"))
    browse((site.url(), then(("evaluate", INSTALL), *(("goto", url) for url in site.urls(3)))))
    site.hits = [hit for hit in site.hits if "." not in hit.path]
    assert (len(site.pages), min(site.gaps) >= 0.95) == (4, True)


@pytest.mark.slow
def test_a_profiles_worker_is_unregistered_and_its_data_stays(browse, serve, tmp_path):
    site = site_with(serve, ANSWERS + PRELOADS + "new WebSocket('/no/socket')")
    profile = {"user_data_dir": tmp_path / "profile", "executable_path": shutil.which("chromium")}
    settings = {"PLAYWRIGHT_CONTEXTS": {"default": profile | {"args": FLAGS}}, "spider": Answers}
    store = "document.cookie = 'a=1; max-age=999'; localStorage.b = 2; caches.open('c')"
    by_hand = then(("evaluate", store), ("evaluate", INSTALL))
    browse((site.url(), by_hand), DOWNLOADER_MIDDLEWARES={}, **settings)
    site.hits.clear()
    look = ("evaluate", "async () => [document.cookie, localStorage.b, ...await caches.keys()]")
    result = browse(site.url("/hop"), (site.url(), then(look)), clean=False, **settings)
    assert (asked(site), result.failed) == (["/", "/hop"], [("/hop", "RobotsForbidden")])
    assert result.items == [{"answers": [["a=1", "2", "c"]]}]
    assert len(result.logged("INFO", "Unregistered 1 service worker")) == 1


def test_a_dry_run_changes_neither_the_profile_nor_the_browser(browse, serve, tmp_path):
    site = site_with(serve, "")
    profile = {"user_data_dir": tmp_path / "profile", "executable_path": shutil.which("chromium")}
    settings = {"PLAYWRIGHT_CONTEXTS": {"default": profile | {"args": FLAGS}}, "spider": Answers}
    look = (
        "async () => [(await navigator.serviceWorker.getRegistrations()).length, "
        "typeof WebTransport, String(WebSocket), String(Element.prototype.attachShadow)]"
    )
    steps = then(("evaluate", INSTALL), ("evaluate", look))
    stock = browse((site.url(), steps), DOWNLOADER_MIDDLEWARES={}, **settings)
    dry = browse((site.url(), then(("evaluate", look))), ROBOTS_DRY_RUN=True, **settings)
    assert dry.items[0]["answers"][-1] == stock.items[0]["answers"][-1]
    assert dry.items[0]["answers"][-1][:2] == [1, "function"]


class LosesItsFirstPage(Answers):
    """It closes as the context's workers are about to be unregistered."""

    async def start(self):
        unregister, pages = chromium.unregister_service_workers, []

        async def close_the_first(page):
            pages.append(page)
            if len(pages) == 1:
                await page.close()
            await unregister(page)
            self.crawler.stats.inc_value("unregistered")

        chromium.unregister_service_workers = close_the_first
        async for request in super().start():
            yield request


def test_a_first_page_that_closes_costs_no_request(browse, serve):
    site = serve(RULES)
    starts = [(url, then(("evaluate", "1"))) for url in site.urls(4)]
    result = browse(*starts, spider=LosesItsFirstPage, clean=False)
    assert (result.failed, len(result.items), result.stats["unregistered"]) == ([], 4, 1)


TALKS = """
const connect = path => new Promise(end => new WebSocket(path).onclose = end);
const first = connect("/no/first");
onmessage = async ({source}) => {
  await first;
  while (`${WebSocket}`.includes("[native code]")) await new Promise(end => setTimeout(end, 50));
  while ((await connect("/yes?(a:*)").then(() => fetch("/done")).then(r => r.text())) !== "true");
  await connect("/no/later");
  source.postMessage(0);
};
"""
TALK = """new Promise(end => {
  navigator.serviceWorker.onmessage = () => end();
  navigator.serviceWorker.controller.postMessage(0);
})"""
UNTIL_UNREGISTERED = "async () => { while (await navigator.serviceWorker.getRegistration()); }"
LATE = "A service worker started before"


def talking_site(serve):
    site = site_with(serve, TALKS)
    site.routes["/done"] = lambda _: json.dumps("/yes?(a:*)" in site.pages)
    return site, [("evaluate", INSTALL), ("goto", site.url("/controlled"))]


def test_its_sockets_are_judged(browse, serve):
    site, install = talking_site(serve)
    result = browse((site.url(), then(*install, ("evaluate", TALK))))
    first = [] if result.logged("WARNING", LATE) else [("disallow", "/no/first")]
    assert (forbidden(site), result.dropped) == ([], [*first, ("disallow", "/no/later")])


class LosesTheRace(Answers):
    """A worker outruns its breakpoint only by chance. Here it gets none, and no route."""

    may_check = asyncio.Event()

    async def start(self):
        send = Tunnel.send

        async def send_late(tunnel, session, method, *args, **parameters):
            if "Breakpoint" in method or parameters.get("expression") == ROUTE:
                return
            if method == "Runtime.evaluate":
                await self.may_check.wait()
            await send(tunnel, session, method, *args, **parameters)

        Tunnel.send = send_late
        async for request in super().start():
            yield request


async def let_the_guard_catch_up(page):
    LosesTheRace.may_check.set()


def test_one_that_outruns_the_guard_opens_no_socket_and_is_unregistered(browse, serve):
    site, install = talking_site(serve)
    later = [(let_the_guard_catch_up,), ("evaluate", TALK), ("evaluate", UNTIL_UNREGISTERED)]
    result = browse((site.url(), then(*install, *later)), spider=LosesTheRace)
    assert (forbidden(site), result.dropped) == ([], [("disallow", "/no/later")])
    assert len(result.logged("WARNING", LATE)) == 1


@pytest.mark.slow
def test_our_route_wins_though_it_comes_after_the_workers_script(browse, serve):
    site = site_with(serve, ANSWERS + RACES + ROUTE)
    steps = then(("evaluate", INSTALL), ("goto", site.url("/hop")))
    result = browse((site.url(), steps), spider=LosesTheRace, clean=False)
    assert (forbidden(site), result.dropped) == ([], [("disallow", "/no/hop")])


async def visit_in_another_page(page):
    async with await page.context.new_page() as other:
        await other.goto(page.url)


@pytest.mark.slow
def test_one_that_chromium_starts_again_is_caught_up_with(browse, serve):
    site, install = talking_site(serve)
    restart = [(visit_in_another_page,), (stop_service_workers,), ("evaluate", TALK)]
    result = browse((site.url(), then(*install, *restart, ("evaluate", UNTIL_UNREGISTERED))))
    later = [each for each in result.dropped if each != ("disallow", "/no/first")]
    assert (forbidden(site), later) == ([], [("disallow", "/no/later")])
    assert len(result.logged("WARNING", LATE)) == 1


EXTENSION = {
    "manifest.json": json.dumps(
        {
            "manifest_version": 3,
            "name": "mine",
            "version": "1",
            "background": {"service_worker": "worker.js"},
            "content_scripts": [{"matches": ["http://*/*"], "js": ["page.js"]}],
        }
    ),
    "worker.js": "chrome.runtime.onMessage.addListener((_, sender, answer) => answer('here'))",
    "page.js": "setInterval(async () => document.title = await chrome.runtime.sendMessage(0), 200)",
}


@pytest.mark.slow
def test_an_extension_keeps_its_worker(browse, serve, tmp_path):
    folder = tmp_path / "extension"
    folder.mkdir()
    for name, text in EXTENSION.items():
        (folder / name).write_text(text)
    profile = {
        "user_data_dir": tmp_path / "profile",
        "executable_path": shutil.which("chromium"),
        "args": [*FLAGS, f"--load-extension={folder}"],
        "ignore_default_args": ["--disable-extensions"],
    }
    start = serve().url(), then(("wait_for_function", "document.title"))
    for _ in range(2):
        result = browse(start, PLAYWRIGHT_CONTEXTS={"default": profile})
        assert result.items[0]["title"] == "here"
        assert not result.logged("WARNING", LATE) + result.logged("INFO", "Unregistered")
