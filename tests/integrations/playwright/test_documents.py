"""ROBOTS_SUMMARY counts the documents of a browser, when they leave it."""

import pytest

from tests.support.browser import asked
from tests.support.reports import by_origin
from tests.support.site import Reply, page, redirect, rules

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_dry_run", [False, True])
def test_pages_and_frames_are_counted(browse, serve, tmp_path, is_dry_run):
    frames = '<iframe src="/frame"></iframe><iframe src="/no"></iframe><img src="/picture">'
    routes = {
        "/moved": redirect("/framed"),
        "/framed": page(body=frames),
        "/busy": [Reply("Later", status=429), page()],
    }
    site = serve(rules("Disallow: /no", "Crawl-delay: 0.2"), routes)
    free = serve(routes={"/": redirect("/new")})
    browse(
        site.url("/moved"),
        site.url("/busy"),
        (site.url("/plain"), {"playwright": False}),
        (free.url(), {"dont_obey_robotstxt": True}),
        ROBOTS_SUMMARY=tmp_path / "summary",
        ROBOTS_DRY_RUN=is_dry_run,
    )
    sites = by_origin(tmp_path / "summary")
    record = sites[site.origin]
    documents = [path for path in asked(site) if path != "/picture"]
    assert record["requests"] == len(documents) == 6 + is_dry_run
    assert (record["refusals"], record["least_seconds"]) == (1, 0.8 if is_dry_run else 1)
    assert sites[free.origin]["requests"] == len(asked(free)) == 2
    assert is_dry_run or record["shortest_gap"] > 0.1
