"""What real Chromium would fetch where no hook sees it."""

import gzip
import json

import pytest

from tests.support.browser import RULES, Answers, asked, script, then, until_recorded
from tests.support.site import Reply

PAUSE = ("wait_for_timeout", 700)  # for a request that must not come


def speculation(name, kind="prefetch"):
    return json.dumps({kind: [{"urls": [f"/no/{name}"]}]})


def element(rules, kind="speculationrules"):
    return f'<script type="{kind}">{rules}</script>'


def appended(parent, name):
    fields = json.dumps({"type": "speculationrules", "text": speculation(name)})
    return script(f"{parent}.append(Object.assign(document.createElement('script'), {fields}))")


def speculating_site(serve):
    written = json.dumps(element(speculation("written"))).replace("</", r"<\/")
    ways = {
        "inline": element(speculation("inline")),
        "prerender": element(speculation("prerender", "prerender"), "SpeculationRules"),
        "links": element('{"prefetch": [{"source": "document", "eagerness": "immediate"}]}'),
        "appended": appended("document.body", "appended"),
        "nested": appended("(box = document.createElement('p'))", "nested")
        + script("document.body.append(box)"),
        "shadow": appended("host.attachShadow({mode: 'closed'})", "shadow"),
        "written": script(f"document.write({written})"),
    }
    body = '<div id="host"></div><a href="/no/links">a</a>' + "".join(ways.values())
    file = Reply(
        speculation("header"), headers={"Content-Type": "application/speculationrules+json"}
    )
    routes = {"/": Reply(body, headers={"Speculation-Rules": '"/rules"'}), "/rules": file}
    return serve(RULES, routes), sorted(f"/no/{name}" for name in [*ways, "header"])


async def until_they_have_come(page, url):
    while not await (await page.request.get(url)).json():
        await page.wait_for_timeout(100)


@pytest.mark.slow
def test_a_plain_browser_follows_each_of_these_speculation_rules(browse, serve):
    site, paths = speculating_site(serve)
    site.routes["/done"] = lambda _: json.dumps(set(paths) <= set(site.pages))
    meta = then((until_they_have_come, site.url("/done")))
    browse((site.url(), meta), DOWNLOADER_MIDDLEWARES={})
    assert sorted({path for path in site.pages if path.startswith("/no")}) == paths


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["all", "documents"])
def test_speculation_rules_fetch_nothing(browse, serve, scope):
    site, _ = speculating_site(serve)
    steps = [PAUSE, ("click", "a"), (until_recorded, 1), ("evaluate", "void open('/')"), PAUSE]
    result = browse((site.url(), then(*steps)), ROBOTS_BROWSER_SCOPE=scope)
    assert (set(asked(site)), result.dropped) == ({"/"}, [("disallow", "/no/links")])


class Details(Answers):
    def parse(self, response):
        yield from super().parse(response)
        yield {"status": response.status, "text": response.text, "ip": str(response.ip_address)}


@pytest.mark.slow
def test_an_answer_that_names_speculation_rules_is_otherwise_unchanged(browse, serve):
    named = {"Speculation-Rules": '"/rules"'}
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/html; charset=windows-1251"}
    packed = gzip.compress("<p>Привет".encode("cp1251") * 5000)
    routes = {
        "/": Reply(status=302, headers=named | {"Location": "/page", "Set-Cookie": "a=1"}),
        "/page": Reply(packed, 203, named | headers | {"Set-Cookie": "b=2"}),
    }
    start = serve(RULES, routes).url(), then(("evaluate", "document.cookie"))
    guarded = browse(start, spider=Details)
    assert guarded.items == browse(start, spider=Details, DOWNLOADER_MIDDLEWARES={}).items
    assert guarded.items[0] == {"answers": ["a=1; b=2"]}


LOOK = """[
  self.WebSocketStream, self.WebTransport, self.PaymentRequest, self.IdentityCredential,
  "backgroundFetch" in ServiceWorkerRegistration.prototype,
].map(Boolean)"""
SIGN_IN = """navigator.credentials.get(
  {identity: {providers: [{configURL: origin + "/no/config", clientId: "a"}]}}
).catch(error => error.name)"""


@pytest.mark.slow
def test_features_whose_requests_cannot_be_judged_are_not_offered(browse, serve):
    site = serve(RULES)
    meta = then(("evaluate", LOOK), ("evaluate", SIGN_IN))
    meta["playwright_context_kwargs"] = {"service_workers": "allow"}  # Background Fetch needs them
    result = browse((site.url(), meta), spider=Answers)
    assert result.items == [{"answers": [[False] * 5, "NotSupportedError"]}]
    assert asked(site) == ["/"]
    plain = browse(
        (site.url(), then(("evaluate", LOOK))), spider=Answers, DOWNLOADER_MIDDLEWARES={}
    )
    assert plain.items == [{"answers": [[True] * 5]}]


@pytest.mark.slow
def test_pages_that_open_together_are_all_guarded(browse, serve):
    """Playwright does not give a context's new script to a page that is just opening."""
    site = serve(RULES, default=element(speculation("inline")))
    starts = [(url, then(("evaluate", "typeof WebTransport"), PAUSE)) for url in site.urls(8)]
    result = browse(*starts, spider=Answers)
    assert "/no/inline" not in site.pages
    assert result.items == [{"answers": ["undefined"]}] * 8
