"""WebSockets in real Chromium, as pages, frames and popups open them."""

import asyncio
import base64
import hashlib
import json
import time

import pytest
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

from tests.support.browser import RULES, Answers, asked, script, then, until_recorded
from tests.support.site import Reply


def echo(hit):
    """Greets, gives one short message back, and closes with the code 4000."""

    def frames():
        yield b"\x81\2hi"
        kind, length, *mask = hit.stream.read(6)
        data = bytes(byte ^ mask[at % 4] for at, byte in enumerate(hit.stream.read(length & 127)))
        yield bytes([kind, len(data)]) + data + b"\x88\5\x0f\xa0bye"
        hit.stream.read(6)

    key = hit.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Accept": accept}
    return Reply(frames, 101, headers | {"Sec-WebSocket-Protocol": "chat"})


def starters(site, other):
    """For each place, the code that opens a forbidden and an allowed socket there."""

    def connect(place):
        return "".join(f"new WebSocket('{site.url(f'/{to}/{place}')}');" for to in ("no", "yes"))

    site.routes["/popup"] = script(connect("popup"))
    other.routes["/"] = script(connect("frame"))
    return {
        # Popups come first: Playwright's Chromium may lose what is loading while one opens.
        "popup": "open('/popup')",
        "page": connect("page"),
        "frame": f"document.body.innerHTML = '<iframe src={other.url()}></iframe>'",
    }


async def start_while_the_crawl_is_busy(page, code):
    await page.evaluate(f"void setTimeout(() => {{{code}}}, 50)")
    time.sleep(2)


async def until_they_have_come(page, site_url):
    while not await (await page.request.get(site_url)).json():
        await asyncio.sleep(0.1)


def have_come(site, count):
    return lambda _: json.dumps(sum(path.startswith("/yes") for path in site.pages) >= count)


@pytest.mark.slow
def test_every_socket_is_judged(browse, serve):
    site, other = serve(RULES), serve()
    places = starters(site, other)
    site.routes["/done"] = have_come(site, len(places))
    meta = then(
        (start_while_the_crawl_is_busy, ";".join(places.values())),
        (until_they_have_come, site.url("/done")),
        (until_recorded, len(places)),
    )
    result = browse((site.url(), meta))
    upgrades = [hit.path for hit in site.hits if hit.headers["Upgrade"] == "websocket"]
    assert sorted(upgrades) == sorted(f"/yes/{place}" for place in places)
    assert result.dropped == sorted(("disallow", f"/no/{place}") for place in places)
    assert {record["page"] for record in result.records} == {site.url()}


TALK = """new Promise(end => {
  const socket = new WebSocket("/echo", "chat"), seen = [];
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({data}) => {
    if (data === "hi") socket.send(new Uint8Array([1, 2]));
    seen.push(data === "hi" ? data : [...new Uint8Array(data)]);
  };
  socket.onclose = event => end([...seen, socket.protocol, event.code, event.reason]);
})"""
FAILS = "new Promise(end => new WebSocket('/no/page').onclose = event => end(event.code))"


@pytest.mark.slow
def test_an_allowed_socket_works_and_a_forbidden_one_closes(browse, serve):
    site = serve(RULES, {"/echo": echo})
    result = browse((site.url(), then(("evaluate", TALK), ("evaluate", FAILS))), spider=Answers)
    assert result.items == [{"answers": [["hi", [1, 2], "chat", 4000, "bye"], 1006]}]
    assert asked(site) == ["/", "/echo"]


async def mock_sockets(page, request):
    await page.route_web_socket("**", lambda socket: socket.close())


@pytest.mark.parametrize(
    ("meta", "settings", "is_sent", "is_recorded"),
    [
        ({"dont_obey_robotstxt": True}, {}, True, False),
        ({}, {"ROBOTS_BROWSER_SCOPE": "documents"}, True, False),
        ({}, {"ROBOTS_DRY_RUN": True}, True, True),
        ({"playwright_page_init_callback": mock_sockets}, {}, False, False),
    ],
    ids=["exempt", "documents", "dry run", "own route"],
)
@pytest.mark.slow
def test_options_hold_for_sockets(browse, serve, meta, settings, is_sent, is_recorded):
    site = serve(RULES)
    result = browse((site.url(), meta | then(("evaluate", FAILS))), **settings)
    assert asked(site) == ["/", *["/no/page"] * is_sent]
    assert result.dropped == [("disallow", "/no/page")] * is_recorded


async def mock_on(owner):
    await owner.route_web_socket("**/mocked", lambda socket: socket.send("mock"))


async def mock_on_the_context(page, request):
    await mock_on(page.context)


class MocksOnEachContext(ScrapyPlaywrightDownloadHandler):
    async def _create_browser_context(self, *args, **options):
        wrapper = await super()._create_browser_context(*args, **options)
        await mock_on(wrapper.context)
        return wrapper


class MocksOnEachPage(ScrapyPlaywrightDownloadHandler):
    async def _create_page(self, *args, **options):
        page = await super()._create_page(*args, **options)
        await mock_on(page)
        return page


GREETING = "new Promise(end => new WebSocket('/mocked').onmessage = ({data}) => end(data))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("meta", "settings"),
    [
        ({"playwright_page_init_callback": mock_on_the_context}, {}),
        ({}, {"handler": MocksOnEachContext}),
        ({}, {"handler": MocksOnEachPage}),
    ],
    ids=["context", "context, before ours", "page, before ours"],
)
def test_the_users_route_takes_its_sockets_and_the_rest_are_judged(browse, serve, meta, settings):
    site = serve(RULES, {"/mocked": echo})
    steps = then(("evaluate", GREETING), ("evaluate", FAILS))
    result = browse((site.url(), meta | steps), spider=Answers, **settings)
    assert (result.items, asked(site)) == ([{"answers": ["mock", 1006]}], ["/"])
    assert result.dropped == [("disallow", "/no/page")]
