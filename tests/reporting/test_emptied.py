"""A crawl that the rules have emptied says so, and each hint names a remedy that works."""

import re

import pytest

from tests.support.crawl import Follow
from tests.support.media import Media, image
from tests.support.site import Reply, page, rules, tag

pytestmark = pytest.mark.virtual


def warnings(result):
    return [line.partition("WARNING: ")[2] for line in result.logged("WARNING", "Robots rules")]


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(("hidden", "is_warned"), [(20, True), (19, True), (10, False)])
def test_all_or_nearly_all_items(crawl, serve, hidden, is_warned, dry_run):
    site = serve(routes={f"/p{n}": tag("noindex") for n in range(hidden)})
    result = crawl(*site.urls(20), CONCURRENT_REQUESTS=1, ROBOTS_DRY_RUN=dry_run)
    said = f"drop {hidden} of this crawl's 20 items. The first drop: {site.url('/p0')}"
    advice = "If that page is a list, ROBOTS_ITEM_URL_FIELD judges each item by its own page."
    warning = f"Robots rules {said} ({tag('noindex')}, line 1). {advice}"
    assert warnings(result) == [warning] * is_warned


def test_a_setting_that_is_on_is_not_advised(crawl, serve):
    result = crawl(serve(default=tag("noindex")).url(), ROBOTS_ITEM_URL_FIELD="url")
    assert warnings(result)[0].endswith("line 1).")


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(("hidden", "is_warned"), [(4, True), (2, False)])
def test_all_files(crawl, serve, tmp_path, hidden, is_warned, dry_run):
    site = serve(routes={"/": page("/p0", "/p1", "/p2", "/p3")})
    site.routes |= {f"/p{n}": image(**{"X-Robots-Tag": "noindex"}) for n in range(hidden)}
    settings = {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": str(tmp_path / "files"),
        "ROBOTS_DRY_RUN": dry_run,
    }
    for _ in range(2):  # the second time, those that were stored are not downloaded
        said = warnings(crawl(site.url(), spider=Media, clean=False, **settings))
        assert ["drop 4 of this crawl's 4 files" in each for each in said] == [True] * is_warned
        is_warned = is_warned and not dry_run


def test_a_start_page_that_says_none_gets_one_warning(crawl, serve):
    result = crawl(serve(routes={"/": page("/a", head=tag("none"))}).url())
    assert (len(warnings(result)), result.stats["log_count/WARNING"] >= 1) == (1, True)


def test_nothing_beyond_the_start_pages(crawl, serve):
    closed = serve(rules("Disallow: /a"), {"/": page("/a")})
    start = "Robots rules leave this crawl nothing beyond its start pages. The first drop:"
    assert warnings(crawl(closed.url())) == [
        f"{start} {closed.url('/a')}, linked from {closed.url()} (Disallow: /a, line 2)."
    ]
    site = serve(routes={"/": page("/a", head=tag("nofollow"))})
    result = crawl(site.url())
    where = f"{tag('nofollow')}, line 1, on {site.url()}"
    assert warnings(result) == [f"{start} {site.url('/a')} ({where})."]
    assert where in result.logged("INFO", "First drop for nofollow")[0]
    assert "nothing. The first drop" in warnings(crawl(closed.url("/a")))[0]


def test_a_usual_crawl_gets_none(crawl, serve):
    routes = {"/": page("/no", "/a", "/b"), "/a": page("/c", head=tag("none"))}
    site = serve(rules("Disallow: /no", "Crawl-delay: 10"), routes)
    assert warnings(crawl(site.url())) == []
    assert warnings(crawl(site.url("/b"), site.url("/no"))) == []
    assert warnings(crawl(site.url(), CLOSESPIDER_TIMEOUT=5)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "header", "first"),
    [
        (tag("noindex"), "", "ROBOTS_SITES"),
        ("", "noindex", "ROBOTS_HEADER_ENABLED"),
        (tag("nofollow"), "", "ROBOTS_NOFOLLOW_SCOPE"),
        ("", "nofollow", "ROBOTS_NOFOLLOW_SCOPE"),
    ],
)
def test_each_remedy_in_the_hint_works(crawl, serve, head, header, first):
    headers = {"X-Robots-Tag": header}
    site = serve(
        routes={f"/{n}": Reply(page(f"/{n + 1}", head=head), 200, headers) for n in range(3)}
    )
    [hint] = crawl(site.url("/0")).logged("INFO", "First drop")
    remedies = re.findall(r'(ROBOTS_\w+) = (\{.*\}|False|"\w+")', hint)
    assert remedies[0][0] == first
    for name, value in remedies:
        assert len(crawl(site.url("/0"), **{name: eval(value)}).items) == 4


class Lists(Follow):
    """Gives an item for each link, or one for the page if it has none."""

    def parse(self, response):
        links = response.css("a::attr(href)").getall()
        yield from ({"url": response.urljoin(link)} for link in links or [""])


def test_the_hint_for_a_list_names_its_remedy(crawl, serve):
    hidden = tag("noindex,follow")
    listed = page("/a", "/b", "/c", head=hidden)
    site = serve(routes={"/login": hidden, "/p0": listed, "/p1": listed})
    site.routes["/late"] = Reply(listed, delay=60)

    def hints(*paths, **settings):
        result = crawl(*map(site.url, paths), spider=Lists, **settings)
        lines = result.logged("INFO", "First drop")
        kinds = [re.search(r"for (.*?) \(.*?test(/\w+)", line).groups() for line in lines]
        return kinds, ["ROBOTS_ITEM_URL_FIELD" in line for line in lines]

    assert hints("/p0", "/p1")[1] == [True]
    assert hints("/p0", ROBOTS_DRY_RUN=True) == ([("noindex", "/p0")], [True])
    kinds = [("noindex", "/login"), ("noindex on a list", "/late")]
    assert hints("/login", "/late") == (kinds, [False, True])
    assert hints("/p0", ROBOTS_ITEM_URL_FIELD="no such field")[1] == [False]


class StoresByItself(Follow):
    def parse(self, response):
        self.result.notes.append(response.url)


def test_noindex_pages_are_counted_without_an_item(crawl, serve):
    site = serve(routes={"/p0": tag("noindex"), "/p1": tag("none")})
    result = crawl(*site.urls(3), spider=StoresByItself)
    assert result.stats["robotstxt/noindex_pages"] == 2
    assert "dropped nothing\n  Pages that said noindex: 2" in result.log
