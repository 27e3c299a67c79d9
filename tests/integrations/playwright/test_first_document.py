"""In real Chromium, a page's first document need not be the one that the middleware has judged."""

from functools import partial

import pytest

from tests.support.browser import RULES, LosesDevTools, asked, script, then, until_recorded
from tests.support.site import Reply, redirect, rules


async def go_to(url, page, request):
    await page.goto(url)


def after_visiting(url):
    return {"playwright_page_init_callback": partial(go_to, url)}


@pytest.mark.slow
def test_an_init_callback_reaches_no_forbidden_url(browse, serve):
    site, other = serve(RULES, {"/hop": redirect("/no/3")}), serve(RULES)
    visited = {"/a": site.url("/no/1"), "/b": other.url("/no/2"), "/c": site.url("/hop")}
    starts = [(site.url(path), after_visiting(url)) for path, url in visited.items()]
    result = browse(*starts, clean=False)  # scrapy-playwright logs what a callback raises
    assert (asked(site), other.pages) == (["/a", "/b", "/c", "/hop"], [])
    assert result.dropped == [("disallow", f"/no/{number}") for number in (1, 2, 3)]
    assert result.kept == ["/a", "/b", "/c"]


@pytest.mark.slow
def test_a_dry_run_reports_it_and_still_reads_the_page(browse, serve):
    site = serve(RULES, {"/": '<meta name="robots" content="noindex">'})
    start = site.url(), after_visiting(site.url("/no"))
    result = browse(start, ROBOTS_DRY_RUN=True, ROBOTSTXT_OBEY=False)
    assert result.dropped == [("disallow", "/no"), ("noindex", "/")]


@pytest.mark.slow
def test_its_document_takes_a_turn_of_its_own_site(browse, serve):
    site, login = serve(rules("Crawl-delay: 1.5")), serve(rules("Crawl-delay: 1.5"))
    starts = [(site.url("/a"), after_visiting(site.url("/login")))]
    starts += [(serve().url(path), after_visiting(login.url(path))) for path in ("/b", "/c")]
    assert browse(*starts).kept == ["/a", "/b", "/c"]
    for each in (site, login):
        each.hits = [hit for hit in each.hits if hit.path != "/favicon.ico"]
        assert min(each.gaps) >= 1.45


@pytest.mark.slow
def test_its_headers_are_not_the_pages(browse, serve):
    login = Reply("", 203, {"X-Robots-Tag": "noindex"})
    leaving = Reply(script("location = '/no'"), headers={"X-Robots-Tag": "noarchive"})
    site = serve(RULES, {"/login": login, "/": leaving})
    result = browse((site.url(), after_visiting(site.url("/login")) | then((until_recorded, 1))))
    assert (result.kept, result.dropped) == (["/"], [("disallow", "/no")])
    assert "downloader/response_status_count/203" not in result.stats


@pytest.mark.slow
def test_a_callback_loads_nothing_without_the_guard(browse, serve):
    site = serve(RULES)
    start = site.url(), after_visiting(site.url("/no"))
    result = browse(start, spider=LosesDevTools, clean=False)
    assert site.pages == []
    assert "cannot be checked" in result.errors[0].text


async def send_elsewhere(page, request):
    await page.route("**/a", lambda route: route.continue_(url=request.url.replace("/a", "/no")))


@pytest.mark.slow
def test_a_route_that_changes_the_first_url_is_judged(browse, serve):
    site = serve(RULES)
    result = browse(
        (site.url("/a"), {"playwright_page_init_callback": send_elsewhere}), clean=False
    )
    assert (site.pages, result.failed) == ([], [("/a", "RobotsForbidden")])


async def answer_it(page, request):
    body = '<iframe src="/frame"></iframe><a href="/no">a</a>'
    await page.route(request.url, lambda route: route.fulfill(body=body, content_type="text/html"))


@pytest.mark.slow
@pytest.mark.parametrize("is_dry", [False, True])
def test_a_first_document_that_a_route_answers_passes_nothing_on(browse, serve, is_dry):
    site = serve(RULES + "Crawl-delay: 0.2")
    meta = {"playwright_page_init_callback": answer_it} | then(("click", "a"), (until_recorded, 1))
    result = browse((site.url(), meta), ROBOTS_DRY_RUN=is_dry, ROBOTSTXT_OBEY=False)
    assert asked(site) == (["/frame", "/no"] if is_dry else ["/frame"])
    assert set(result.dropped) == {("disallow", "/no")}
