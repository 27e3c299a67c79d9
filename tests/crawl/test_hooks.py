"""What a request meets on its way."""

import sys
from pathlib import Path

import pytest

import scrapy_robots_ru
from tests.support.crawl import Follow
from tests.support.site import chain, rules

PACKAGE = Path(scrapy_robots_ru.__file__).parent


class Traced(Follow):
    """Notes every file whose code runs after the first page, by when robots.txt has come."""

    def parse(self, response):
        if response.url.endswith("/0"):
            self.result.notes = files = set()
            sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
        elif response.url.endswith("/3"):
            sys.setprofile(None)
        yield from super().parse(response)


@pytest.mark.parametrize("is_dry_run", [False, True])
def test_a_plain_page_meets_no_integration(crawl, serve, is_dry_run):
    site = serve(rules("Disallow: /no"), chain(5))
    result = crawl(site.url("/0"), spider=Traced, ROBOTS_DRY_RUN=is_dry_run)
    ours = [Path(file) for file in result.notes if Path(file).is_relative_to(PACKAGE)]
    folders = {file.relative_to(PACKAGE).parts[0] for file in ours}
    assert {"downloader", "origins", "pages", "rules"} <= folders
    assert "integrations" not in folders
