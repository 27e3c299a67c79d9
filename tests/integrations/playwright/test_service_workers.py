"""Service workers in real Chromium, which does not always show or hold what they do."""

import json
import shutil
from urllib.parse import urlsplit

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


# As a site that waits for its registration does.
RENDER = """async () => {
  if (!("serviceWorker" in navigator)) return "without";
  await navigator.serviceWorker.register("/service.js").then(its => its.update());
  return "with";
}"""
IN_A_NEW_FRAME = """"serviceWorker" in
  document.body.appendChild(document.createElement("iframe")).contentWindow.navigator"""
LOOKS = ("evaluate", RENDER), ("evaluate", IN_A_NEW_FRAME)
MADE_UP = "fetch('/made-up').then(answer => answer.text())"


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["all", "documents"])
def test_to_a_site_the_browser_has_none(browse, serve, scope):
    site = site_with(serve, "")
    result = browse((site.url(), then(*LOOKS)), spider=Answers, ROBOTS_BROWSER_SCOPE=scope)
    assert (result.items, asked(site)) == ([{"answers": ["without", False]}], ["/"])


class AnswersByHost(Answers):
    def parse(self, response):
        for item in super().parse(response):
            yield {urlsplit(response.url).hostname: item["answers"]}


@pytest.mark.slow
def test_an_exempt_site_keeps_them_and_its_neighbours_do_not(browse, serve):
    """Chromium takes these names for the loopback address, and offers service workers there."""
    server = serve(routes={"/service.js": Reply("", headers=JS)}, host="127.0.0.1")
    port = urlsplit(server.url()).port
    sites = {
        ".own.localhost": {"robotstxt": False},
        "users.own.localhost": {"crawl_delay": 0},
        "one.localhost": {"robotstxt": False},
    }
    has_them = {
        "own.localhost": True,
        "www.own.localhost": True,
        "one.localhost": True,
        "users.own.localhost": False,
        "www.one.localhost": False,
        "grown.localhost": False,
    }
    # The crawl's own process resolves no name, so it cannot fetch their robots.txt.
    starts = [
        (f"http://{host}:{port}/", then(*LOOKS) | {"dont_obey_robotstxt": True})
        for host in has_them
    ]
    flags = [flag.replace("MAP *", "MAP *.localhost 127.0.0.1, MAP *") for flag in FLAGS]
    launch = {"executable_path": shutil.which("chromium"), "args": flags}
    result = browse(
        *starts, spider=AnswersByHost, ROBOTS_SITES=sites, PLAYWRIGHT_LAUNCH_OPTIONS=launch
    )
    assert {host: answers for item in result.items for host, answers in item.items()} == {
        host: ["with" if has else "without", has] for host, has in has_them.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("way", ["exempt", "meta", "settings"])
def test_a_worker_that_is_left_on_answers_its_pages(browse, serve, way):
    site = site_with(serve, ANSWERS, RULES + "Crawl-delay: 0.1")
    site.routes["/next"] = '<iframe src="/frame"></iframe>'
    allow = {"service_workers": "allow"}
    meta = {"playwright_context_kwargs": allow} if way == "meta" else {}
    settings = {
        "exempt": {"ROBOTS_SITES": {site.host: {"robotstxt": False}}},
        "settings": {"PLAYWRIGHT_CONTEXTS": {"default": allow}},
    }.get(way, {})
    first = site.url(), meta | then(("evaluate", INSTALL))
    steps = then(("evaluate", MADE_UP), ("evaluate", "fetch('/no/fetch').then(String, String)"))
    starts = first, (site.url("/next"), steps)
    result = browse(*starts, spider=OneByOne, **settings)
    assert result.items[1]["answers"][0] == "mine"
    assert "/frame" in site.pages
    assert forbidden(site) == (["/no/fetch"] if way == "exempt" else [])
    assert len(result.logged("WARNING", 'service_workers="allow"')) == (way != "exempt")


class OneByOne(Answers):
    async def start(self):
        self.first, self.second = [request async for request in super().start()]
        yield self.first

    def parse(self, response):
        yield from super().parse(response)
        yield self.second


@pytest.mark.slow
@pytest.mark.parametrize("code", [PRELOADS, RACES], ids=["preload", "race"])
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
    result = browse((site.url(), then(*steps)), **settings)
    assert forbidden(site) == []
    assert result.dropped == sorted(("disallow", f"/no/{name}") for name in ways)
    count = site.url(), then(("evaluate", REGISTERED))
    assert browse(count, DOWNLOADER_MIDDLEWARES={}, **settings).items == [{"answers": [1]}]


@pytest.mark.slow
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


@pytest.mark.slow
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
