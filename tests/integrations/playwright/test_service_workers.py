"""Service workers in real Chromium, which does not always show or hold what they do."""

import json
import shutil

import pytest
from playwright.async_api import BrowserContext

from tests.support.browser import FLAGS, JS, RULES, Answers, asked, then, until_recorded
from tests.support.site import Reply, redirect

INSTALL = """async () => {
  navigator.serviceWorker.register("/service.js");
  const {active} = await navigator.serviceWorker.ready;
  while (active.state !== "activated") await new Promise(end => setTimeout(end, 50));
}"""
REGISTERED = "navigator.serviceWorker.getRegistrations().then(all => all.length)"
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


@pytest.mark.parametrize("scope", ["all", pytest.param("documents", marks=pytest.mark.slow)])
def test_a_site_registers_no_new_one(browse, serve, scope):
    site = site_with(serve, "")
    register = "navigator.serviceWorker.register('/service.js').then(String)"
    steps = then(("evaluate", register), ("evaluate", REGISTERED))
    result = browse((site.url(), steps), spider=Answers, ROBOTS_BROWSER_SCOPE=scope)
    assert (result.items, asked(site)) == ([{"answers": ["undefined", 0]}], ["/"])


@pytest.mark.parametrize(
    "code", [PRELOADS, pytest.param(RACES, marks=pytest.mark.slow)], ids=["preload", "race"]
)
def test_a_profile_keeps_its_worker_and_documents_pass_it_by(browse, serve, tmp_path, code):
    site = site_with(serve, ANSWERS + code)
    profile = {"user_data_dir": tmp_path / "profile", "executable_path": shutil.which("chromium")}
    settings = {"PLAYWRIGHT_CONTEXTS": {"default": profile | {"args": FLAGS}}, "spider": Answers}
    browse((site.url(), then(("evaluate", INSTALL))), DOWNLOADER_MIDDLEWARES={}, **settings)
    ways = {
        "script": "location = '/no/script'",
        "hop": "location = '/hop'",
        "frame": "document.body.innerHTML = '<iframe src=/no/frame></iframe>'",
        "fetch": "fetch('/no/fetch')",
    }
    steps = []
    for count, way in enumerate(ways.values(), 1):
        steps += [("evaluate", f"void ({way})"), (until_recorded, count)]
    result = browse((site.url(), then(*steps, ("evaluate", REGISTERED))), **settings)
    assert (forbidden(site), result.items[0]["answers"][-1]) == ([], 1)
    assert result.dropped == sorted(("disallow", f"/no/{name}") for name in ways)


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
    """It closes as the guard is about to watch it."""

    async def start(self):
        connect, pages = BrowserContext.new_cdp_session, []

        async def close_the_first(context, page):
            pages.append(page)
            if len(pages) == 1:
                await page.close()
            return await connect(context, page)

        BrowserContext.new_cdp_session = close_the_first
        async for request in super().start():
            yield request


def test_a_first_page_that_closes_costs_no_request(browse, serve):
    site = serve(RULES)
    starts = [(url, then(("evaluate", "1"))) for url in site.urls(4)]
    result = browse(*starts, spider=LosesItsFirstPage, clean=False)
    assert (result.failed, len(result.items)) == ([], 4)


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
