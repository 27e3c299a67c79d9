"""A robots.txt behind a login holds for the spider, although an item has led there first."""

import pytest

from tests.support.crawl import Follow
from tests.support.feeds import ON
from tests.support.site import Reply, rules
from tests.support.virtual import sleep

pytestmark = pytest.mark.virtual


class GivesAnItemFirst(Follow):
    async def start(self):
        yield {"url": self.settings["ITEM"]}
        await sleep(self.settings["LATER"])
        async for request in super().start():
            yield request


@pytest.mark.parametrize(("later", "latency"), [(0.1, 0.5), (0.1, 5), (60, 0.5)])
def test_the_spider_is_judged_by_the_file_that_its_login_gets(crawl, serve, later, latency):
    site = serve([Reply(status=401), rules("Disallow: /no")], latency=latency)
    starts = [*site.urls(40, "/no"), site.url("/yes")]
    result = crawl(*starts, spider=GivesAnItemFirst, ITEM=site.url("/item"), LATER=later, **ON)
    assert (site.pages, len(site.robots_hits)) == (["/item", "/yes"], 2)
    assert len(result.records) == 40


@pytest.mark.parametrize("second", [401, 503])
def test_a_file_that_stays_unreadable_costs_no_page_and_few_requests(crawl, serve, second):
    site = serve([Reply(status=401), Reply(status=second)])
    result = crawl(*site.urls(40), spider=GivesAnItemFirst, ITEM=site.url("/item"), LATER=60, **ON)
    assert (len(result.items), len(site.robots_hits)) == (41, 2)
