from itertools import count
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.crawl import REACTORS, Crawl, Follow  # noqa: E402
from tests.support.redis_server import RedisServer  # noqa: E402
from tests.support.site import ROBOTS, Site, chain  # noqa: E402
from tests.support.tls import HANDLERS  # noqa: E402
from tests.support.virtual import World  # noqa: E402

# What starts a crawl, a server or a command: a fixture, or a name that a test's module imports.
STARTING_FIXTURES = {"launch", "redis", "serve"}
STARTING_IMPORTS = {"History", "SCRAPY"}


def pytest_itemcollected(item):
    """Mark a test as `no_crawl` if it starts nothing."""
    if STARTING_FIXTURES & set(item.fixturenames) or STARTING_IMPORTS & set(vars(item.module)):
        return
    if not item.get_closest_marker("slow"):
        item.add_marker("no_crawl")


@pytest.fixture
def world(request):
    """With the mark `virtual`, a test's sites have no sockets and its crawls a virtual clock."""
    return World() if request.node.get_closest_marker("virtual") else None


@pytest.fixture
def serve(world):
    """Starts a site. Each has an address of its own, and so its own download slot."""
    sites = []

    def start(robots=None, routes=None, host=None, **options):
        routes = {**(routes or {}), **({} if robots is None else {ROBOTS: robots})}
        sites.append(Site(host or f"127.0.0.{len(sites) + 1}", routes, **options))
        return sites[-1]

    yield world.serve if world else start
    for site in sites:
        site.close()


@pytest.fixture
def launch(tmp_path, world):
    """Starts a crawl and returns at once."""
    crawls, numbers = [], count()

    def start(*starts, spider=Follow, **settings):
        settings["world"] = world
        crawls.append(Crawl(tmp_path / f"crawl{next(numbers)}", spider, starts, settings))
        return crawls[-1]

    yield start
    for each in crawls:
        each.kill()


@pytest.fixture
def crawl(launch):
    def run(*starts, clean=True, **options):
        return launch(*starts, **options).result(clean=clean)

    return run


@pytest.fixture
def time_alone(crawl, serve, world):
    """When a chain of pages ends, if nothing else is crawled. It leaves the clock at 0."""

    def measure(length, latency):
        site = serve(routes=chain(length), latency=latency)
        crawl(site.url("/0"))
        world.now = 0
        return site.hits[-1].time

    return measure


@pytest.fixture
def redis(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=list(HANDLERS))
def handler(request):
    """The settings for one of Scrapy's handlers, and the protocol that its sites must offer."""
    settings = {"DOWNLOAD_HANDLERS": {"https": HANDLERS[request.param]}}
    tls = "h2" if request.param == "http2" else "http/1.1"
    return SimpleNamespace(name=request.param, settings=settings, tls=tls)


@pytest.fixture(params=list(REACTORS))
def reactor(request):
    return REACTORS[request.param]
