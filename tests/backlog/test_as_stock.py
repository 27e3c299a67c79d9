"""Where a site asks for no waiting, a crawl is the one that Scrapy's own middleware gives."""

import random
from itertools import count

import pytest
import scrapy

from tests.support import habits
from tests.support.crawl import BY_PRIORITY, FIFO, Follow
from tests.support.habits import STOCK
from tests.support.site import Reply, chain, page, redirect, rules
from tests.support.virtual import NO_DNS, During

pytestmark = pytest.mark.virtual


class Graph(Follow):
    """A link's last two letters give its priority, and whether it is exempt."""

    async def start(self):
        for url in self.starts:
            yield self.request(url)

    def request(self, url):
        meta = {"dont_obey_robotstxt": True} if url[-1] == "x" else {}
        return scrapy.Request(url, priority=int(url[-2]), meta=meta, errback=self.failed)

    def parse(self, response):
        yield from map(self.request, response.css("a::attr(href)").getall())


def link_graph(world, seed):
    """The sites anew, and the URLs to start from."""
    rng = random.Random(seed)
    world.sites.clear()
    latencies = rng.choices([0.01, 0.05, 0.3], k=5)
    sites = [world.serve(rng.choice([rules("Disallow: /no"), None]), latency=s) for s in latencies]
    pages = [
        (rng.choice(sites), f"/{rng.choice(['no', *'ppppp'])}{n}-{rng.choice('00012')}{exempt}")
        for n, exempt in enumerate(rng.choices("xaaaaaa", k=120))
    ]
    urls = [site.url(path) for site, path in pages]
    for site, path in pages:
        links = page(*rng.sample(urls, rng.randrange(6)))
        answers = [links] * 6 + [redirect(rng.choice(urls)), [Reply(status=500), links]]
        site.routes[path] = rng.choice(answers)
    return rng.sample(urls, 12)


def assert_same_order(crawl, world, seed, settings_for):
    orders = []
    for middleware in (STOCK, {}):
        starts = link_graph(world, seed)
        crawl(*starts, spider=Graph, CONCURRENT_REQUESTS=1, **settings_for(), **middleware)
        hits = [(h.time, s.host, h.path) for s in world.sites.values() for h in s.page_hits]
        orders.append([hit[1:] for hit in sorted(hits)])
    assert orders[1] == orders[0]
    assert len(orders[0]) > 50


@pytest.mark.parametrize("on_disk", [False, True], ids=["memory", "jobdir"])
@pytest.mark.parametrize("order", [{}, FIFO], ids=["lifo", "fifo"])
@pytest.mark.parametrize("queue", [{}, BY_PRIORITY], ids=["default", "by priority"])
def test_the_same_pages_in_the_same_order(crawl, world, tmp_path, request, queue, order, on_disk):
    jobs = (str(tmp_path / f"job{number}") if on_disk else None for number in count())
    seed = request.node.name
    assert_same_order(crawl, world, seed, lambda: queue | order | {"JOBDIR": next(jobs)})


def test_under_every_reactor(crawl, world, reactor):
    assert_same_order(crawl, world, str(reactor), lambda: reactor)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Priority", "Fifo", "Lifo"])
def test_with_scrapy_redis(crawl, world, redis, kind):
    queue = {"SCHEDULER_QUEUE_CLASS": f"scrapy_redis.queue.{kind}Queue", "SCHEDULER_PERSIST": False}
    assert_same_order(crawl, world, kind, lambda: redis.scheduler | queue)


@pytest.mark.slow
@pytest.mark.parametrize(
    "habit", [habits.slot_for_each_proxy, habits.shared_slot, habits.refilling_scheduler]
)
def test_it_takes_as_long(crawl, world, habit):
    stock, ours = habits.beside_stock(habit, crawl, world)
    assert ours <= 1.05 * stock


def test_a_lazy_start_stays_lazy(crawl, world):
    stock, ours = habits.beside_stock(habits.lazy_start, crawl, world)
    assert ours <= stock + 2 < 200


def test_a_spider_that_feeds_itself_waits_for_dead_sites_once(crawl, world):
    assert 120 < habits.fed_on_idle(crawl, world) < 180


def test_further_attempts_at_robots_txt_are_not_pages(crawl, world):
    stock, ours = habits.beside_stock(habits.page_budget, crawl, world)
    assert ours >= 0.95 * stock > 250


def test_open_sites_get_no_queues_of_ours_on_disk(crawl, world, tmp_path):
    """They were what made many priorities costly."""
    habits.many_priorities(crawl, world, JOBDIR=str(tmp_path), CLOSESPIDER_PAGECOUNT=100)
    slots = [path.name for path in (tmp_path / "requests.queue").iterdir()]
    assert len(slots) > 60
    assert not [name for name in slots if name.startswith("robots")]


def test_a_few_origins_probe_for_all_while_nothing_answers(crawl, serve):
    sites = [serve(NO_DNS) for _ in range(100)]
    assert len(crawl(*(site.url() for site in sites), LOG_LEVEL="INFO").errors) == 100
    attempts = sorted(len(site.hits) for site in sites)
    assert attempts[:75] == [3 + 1] * 75  # with RETRY_TIMES at first, and one at the end
    assert attempts[-5] > 9


def test_and_all_try_again_when_one_gets_through(crawl, serve):
    sites = [serve(During(0, 20, NO_DNS, rules())) for _ in range(100)]
    assert len(crawl(*(site.url() for site in sites), LOG_LEVEL="INFO").items) == 100
    assert max(site.hits[-1].time for site in sites) < 35


def test_those_that_probe_may_be_dead_themselves(crawl, serve):
    sites = [serve(NO_DNS if n < 20 else During(0, 20, NO_DNS, rules())) for n in range(100)]
    assert len(crawl(*(site.url() for site in sites), LOG_LEVEL="INFO").items) == 80


def test_a_site_whose_pages_hang_holds_others_up_as_in_scrapy(crawl, world):
    def healthy_sites_end(crawl, world, **settings):
        slow, healthy = world.serve(default=Reply(delay=50)), world.serve(routes=chain(9))
        crawl(*slow.urls(40), healthy.url("/0"), CONCURRENT_REQUESTS=8, **settings)
        return round(healthy.hits[-1].time)

    stock, ours = habits.beside_stock(healthy_sites_end, crawl, world)
    assert stock >= 50
    assert ours == pytest.approx(stock, abs=1)


def test_a_backlog_that_has_stopped_waiting_leaves_room_for_others(crawl, serve):
    slow = [serve([Reply(status=503), rules()], latency=2) for _ in range(3)]
    quick = serve(latency=0.1)
    home = serve(routes={"/": Reply(page(*quick.urls(300)), delay=8)})
    crawl(home.url(), *(url for site in slow for url in site.urls(150)), LOG_LEVEL="INFO")
    assert quick.hits[-1].time < 25 < min(site.hits[-1].time for site in slow)
