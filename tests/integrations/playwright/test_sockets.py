"""WebSockets in real Chromium, wherever a site's code can open one."""

import asyncio
import base64
import hashlib
import json
import time

import pytest

from tests.support.browser import JS, RULES, Answers, asked, script, then, until_recorded
from tests.support.site import Reply


def blob(code):
    return f"URL.createObjectURL(new Blob([{json.dumps(code)}]))"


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

    def file(name, code):
        site.routes[f"/{name}.js"] = Reply(code, headers=JS)
        return f"'/{name}.js'"

    site.routes["/popup"] = script(f"new Worker({blob(connect('popup'))})")
    other.routes["/"] = script(f"new Worker({blob(connect('frame'))})")
    module = file("module", f"import {file('imported', connect('module'))}")
    return {
        # Popups come first: Playwright's Chromium may lose what is loading while one opens.
        "blank-page": connect("blank-page").replace("new WebSocket", "new (open().WebSocket)"),
        "blank": f"new (open().Worker)({blob(connect('blank'))})",
        "popup": "open('/popup')",
        "page": connect("page"),
        "file": f"new Worker({file('file', connect('file'))})",
        "blob": f"new Worker({blob(connect('blob'))})",
        "data": f"new Worker('data:,' + {json.dumps(connect('data'))})",
        "module": f"new Worker({module}, {{type: 'module'}})",
        "nested": f"new Worker({blob('new Worker(' + blob(connect('nested')) + ')')})",
        "shared": f"new SharedWorker({blob(connect('shared'))})",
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


TALK = """
const talk = (path, closesAtOnce) => new Promise(end => {
  const socket = new WebSocket(ORIGIN + path, "chat"), seen = [socket.url, socket.readyState];
  socket.binaryType = "arraybuffer";
  try { socket.send("early") } catch (error) { seen.push(error.name) }
  socket.onopen = () => seen.push("replaced");
  socket.onopen = function () { seen.push(this.protocol, this.readyState === WebSocket.OPEN) };
  socket.onerror = event => seen.push(event.type, event.target === socket);
  socket.addEventListener("message", ({data}) => {
    if (data === "hi") socket.send(new Uint8Array([1, 2]));
    seen.push(data === "hi" ? data : [...new Uint8Array(data)]);
  });
  socket.onclose = event => end([...seen, event.code, event.reason, socket.readyState]);
  if (closesAtOnce) socket.close();
  seen.push(socket.readyState, `${socket}`, socket instanceof WebSocket);
});
const all = () => Promise.all([talk("/echo"), talk("/no"), talk("/echo", true)]);
"""
COUNTS = """"use strict";
let count = 0;
onconnect = event => event.ports[0].postMessage(
  [++count, name, location.pathname, self instanceof SharedWorkerGlobalScope]);
"""
SHARE = """Promise.all([1, 2].map(() => new Promise(end => {
  new SharedWorker("/counts.js", "mine").port.onmessage = event => end(event.data);
})))"""


def test_a_site_cannot_tell_its_sockets_and_workers_from_real_ones(browse, serve):
    """To the unguarded browser, /no is a socket that the site refuses."""
    site = serve(RULES, {"/echo": echo, "/counts.js": Reply(COUNTS, headers=JS)})
    talk = TALK.replace("ORIGIN", repr(site.origin))
    in_worker = f"new Worker({blob(talk + 'all().then(postMessage)')})"
    meta = then(
        ("evaluate", f"() => {{{talk} return all()}}"),
        ("evaluate", f"new Promise(end => {in_worker}.onmessage = event => end(event.data))"),
        ("evaluate", SHARE),
    )
    guarded = browse((site.url(), meta), spider=Answers)
    assert "/no" not in site.pages
    real = browse((site.url(), meta), spider=Answers, DOWNLOADER_MIDDLEWARES={})
    assert guarded.items == real.items
    assert real.items[0]["answers"][1][0][-5:] == ["hi", [1, 2], 4000, "bye", 3]


async def route_sockets(page, request):
    await page.route_web_socket("**", lambda socket: socket.connect_to_server())


@pytest.mark.parametrize(
    ("meta", "settings", "is_sent", "is_recorded"),
    [
        ({"dont_obey_robotstxt": True}, {}, True, False),
        ({}, {"ROBOTS_BROWSER_SCOPE": "documents"}, True, False),
        ({}, {"ROBOTS_DRY_RUN": True}, True, True),
        ({"playwright_page_init_callback": route_sockets}, {}, False, True),
    ],
    ids=["exempt", "documents", "dry run", "own route"],
)
@pytest.mark.slow
def test_options_hold_for_sockets(browse, serve, meta, settings, is_sent, is_recorded):
    site = serve(RULES)
    fails = "new Promise(end => new WebSocket('%s').onclose = () => end())"
    in_worker = blob(fails % site.url("/no/worker") + ".then(() => postMessage(0))")
    steps = then(
        ("evaluate", fails % site.url("/no/page")),
        ("evaluate", f"new Promise(end => new Worker({in_worker}).onmessage = () => end())"),
    )
    result = browse((site.url(), meta | steps), **settings)
    paths = ["/no/page", "/no/worker"]
    assert asked(site) == ["/", *paths * is_sent]
    assert result.dropped == [("disallow", path) for path in paths] * is_recorded
