"""Each use of what Scrapy does not document, so that a change in Scrapy shows here by name."""

import time
from types import SimpleNamespace

import pytest
import scrapy
from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.spiders import SitemapSpider

from scrapy_robots_ru import MetaRobotsMiddleware
from scrapy_robots_ru.compat import internals, patches, queries
from tests.support.crawl import REACTORS, Follow
from tests.support.site import Reply, page, rules


class Probe(Follow):
    """Runs `starts[0](crawler, url)` in an open crawl without our middlewares."""

    async def start(self):
        probe, url = self.starts
        self.result.notes = await probe(self.crawler, url)
        yield None


@pytest.fixture
def run(crawl, serve):
    def run_probe(probe, **settings):
        site = serve(rules("Disallow: /no"), default=Reply(page(), delay=0.05))
        return crawl(probe, site.url(), spider=Probe, DOWNLOADER_MIDDLEWARES={}, **settings).notes

    return run_probe


def test_frozen_settings_still_take_a_component():
    settings = Settings({"SPIDER_MIDDLEWARES": {"gone.Middleware": None}})
    settings.freeze()
    assert patches.add_component(settings, "SPIDER_MIDDLEWARES", MetaRobotsMiddleware, 10)
    assert settings["SPIDER_MIDDLEWARES"]["scrapy_robots_ru.MetaRobotsMiddleware"] == 10


async def chain(crawler, url):
    patches.remove_stock_middleware(crawler)
    patches.process_responses(
        crawler, last=[lambda request, response: response.replace(status=299)]
    )
    return (await crawler.engine.download_async(Request(url + "no"))).status


def test_middleware_chain_can_be_changed(run):
    assert run(chain) == 299


async def proxies(crawler, url):
    own = Request(url, meta={"proxy": url.replace("//", "//a:b@"), "dont_obey_robotstxt": True})
    inherited = Request(url, meta={"dont_obey_robotstxt": True})
    for request in (own, inherited):
        await crawler.engine.download_async(request)
    return [
        sorted({**meta, **headers}) for meta, headers in map(queries.proxy_of, (own, inherited))
    ]


def test_proxy_keys(run, serve):
    environ = {"http_proxy": serve().origin}
    assert run(proxies, environ=environ) == [["Proxy-Authorization", "_auth_proxy", "proxy"], []]


def test_the_host_header_is_read_without_making_headers():
    plain, named = Request("http://a/"), Request("http://a/", headers={"host": "b"})
    before = getattr(plain, "_headers", None)
    assert [queries.header_of(each, b"Host") for each in (plain, named)] == [None, b"b"]
    assert getattr(plain, "_headers", None) is before


async def built_in_middlewares(crawler, url):
    return queries.gets_http_auth(crawler, Request(url))


class OldStyleAuth(HttpAuthMiddleware):
    def process_request(self, request, spider):
        request.headers["Authorization"] = spider.name


def test_the_auth_middleware_can_be_asked(run):
    assert run(built_in_middlewares) is False
    assert run(built_in_middlewares, DOWNLOADER_MIDDLEWARES_BASE={OldStyleAuth: 300}) is True


async def cache(crawler, url):
    http_cache, request = queries.EngineView(crawler).http_cache, Request(url + "stored")
    before = http_cache.will_answer(request)
    http_cache.store(request, Response(request.url, body=b"stored"))
    body = (await crawler.engine.download_async(request)).body
    return before, http_cache.will_answer(request), http_cache.retrieve(request).body, body


def test_cache_storage_and_policy(run, tmp_path):
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    assert run(cache, **settings) == (False, True, b"stored", b"stored")


def test_sitemap_callback():
    spider = SitemapSpider("sitemaps", sitemap_urls=["http://a/"])
    with pytest.raises(StopIteration) as first:
        spider.start().__anext__().send(None)
    assert queries.is_parsed_as_sitemap(spider, first.value.value)
    assert not queries.is_parsed_as_sitemap(spider, Request("http://a/"))


async def lending(crawler, url):
    engine, seen = queries.EngineView(crawler), []
    limit = patches.ConcurrencyLimit(crawler, engine)

    def transfer(request, download):
        seen.append((len(engine.requests), crawler.engine.downloader.needs_backout()))
        limit.raise_by(1, is_full=False)
        seen.append(crawler.engine.downloader.needs_backout())
        return download(request)

    patches.wrap_transfers(crawler, [transfer])
    patches.on_leaving(crawler, [lambda result, _: seen.append(len(engine.requests)) or result])
    await crawler.engine.download_async(Request(url, meta={"dont_obey_robotstxt": True}))
    return engine.is_in_reach, seen


def test_lending_and_watching(run, reactor):
    assert run(lending, CONCURRENT_REQUESTS=1, **reactor) == (True, [(1, True), False, 0])


async def in_order(crawler, url):
    seen = []

    def transfer(name):
        return lambda request, download: seen.append(name) or download(request)

    def leaving(name):
        return lambda result, request: seen.append(name) or result

    patches.on_leaving(crawler, [leaving(3), leaving(4)])
    patches.wrap_transfers(crawler, [transfer(1), transfer(2)])
    await crawler.engine.download_async(Request(url, meta={"dont_obey_robotstxt": True}))
    return seen


def test_steps_run_in_the_order_of_their_list(run):
    assert run(in_order) == [1, 2, 3, 4]


async def slots(crawler, url):
    engine, seen = queries.EngineView(crawler), []

    def transfer(request, download):
        seen.extend([engine.is_in_slot(request), engine.slot_delay(request)])
        time.sleep(0.02)
        patches.skip_jitter(engine, request, up_to=1)
        seen.append(crawler.engine.downloader.slots["own"].lastseen)
        return download(request)

    patches.wrap_transfers(crawler, [transfer])
    request = Request(url, meta={"dont_obey_robotstxt": True, "download_slot": "own"})
    await crawler.engine.download_async(request)
    return seen, engine.is_in_slot(request)


def test_slots(run):
    settings = {"DOWNLOAD_SLOTS": {"own": {"delay": 0.01}}}
    assert run(slots, **settings) == ([True, 0.01, 0], False)


async def states(crawler, url):
    engine = queries.EngineView(crawler)
    seen = [
        engine.connections_per_host,
        engine.closing,
        engine.is_in_reach,
        engine.spider_has_finished,
    ]
    crawler.signals.connect(
        lambda: seen.append(engine.closing), scrapy.signals.spider_closed, weak=False
    )
    return seen


def test_engine_states(run, reactor):
    pool = 8 if reactor is REACTORS.get("none") else None
    assert run(states, **reactor) == [pool, False, True, False, True]


async def first_response(crawler, url):
    patches.process_responses(
        crawler, first=[lambda request, response: response.replace(status=503)]
    )
    await crawler.engine.download_async(Request(url, meta={"dont_obey_robotstxt": True}))
    return crawler.stats.get_value("retry/count")


def test_a_response_can_be_seen_before_the_retry_middleware(run):
    assert run(first_response, RETRY_TIMES=1, LOG_LEVEL="CRITICAL") == 1


async def media(crawler, url):
    seen = []
    patches.check_media(crawler, lambda request, response: seen.append(response.status))
    item = await crawler.engine.scraper.itemproc.process_item_async({"file_urls": [url]})
    return seen, len(item["files"])


def test_a_media_pipeline_can_be_checked(run, tmp_path):
    pipelines = {"scrapy.pipelines.files.FilesPipeline": 1}
    assert run(media, ITEM_PIPELINES=pipelines, FILES_STORE=str(tmp_path / "files")) == ([200], 1)


async def idle(crawler, url):
    def stay():
        raise scrapy.exceptions.DontCloseSpider

    engine = queries.EngineView(crawler)
    before = patches.spider_stays_open(engine)
    crawler.signals.connect(stay, scrapy.signals.spider_idle)
    after = patches.spider_stays_open(engine)
    crawler.signals.disconnect(stay, scrapy.signals.spider_idle)
    return before, after


def test_a_spider_can_be_asked_whether_it_stays_open(run):
    assert run(idle) == (False, True)


async def once(crawler, url):
    return patches.one_per_crawler(crawler, lambda _: 1), patches.one_per_crawler(crawler, id)


def test_a_crawler_can_carry_an_object(run):
    assert run(once) == (1, 1)


@pytest.mark.parametrize(
    ("fields", "is_skipped"),
    [
        ({}, True),
        ({"delay": 2}, False),
        ({"active": {"ours", "another site's"}}, False),
        ({"lastseen": None}, False),  # a Scrapy without that field
    ],
    ids=["alone", "longer delay", "shared slot", "unknown slot"],
)
def test_jitter_is_skipped_only_for_a_lone_request_in_a_slot_that_we_know(fields, is_skipped):
    closed = []
    fields = {"delay": 0.5, "lastseen": time.time() - 10, "active": {"ours"}} | fields
    slot = SimpleNamespace(close=lambda: closed.append(True), **fields)
    if slot.lastseen is None:
        del slot.lastseen
    patches.skip_jitter(SimpleNamespace(slot=lambda _: slot), Request("http://a/"), up_to=1)
    lastseen = getattr(slot, "lastseen", None)
    assert (closed, lastseen) == (([True], 0) if is_skipped else ([], fields["lastseen"]))


async def closing(crawler, url):
    seen = []
    patches.before_spider_closed(crawler, [lambda: seen.append("before")])
    crawler.signals.connect(lambda: seen.append("closed"), scrapy.signals.spider_closed, weak=False)
    return seen


def test_a_call_before_the_spider_closes(run):
    assert run(closing) == ["before", "closed"]


async def stopping(crawler, url):
    def stop():
        raise scrapy.exceptions.StopDownload(fail=False)

    async def is_stopped():
        request = Request(url, meta={"dont_obey_robotstxt": True})
        return "download_stopped" in (await crawler.engine.download_async(request)).flags

    crawler.signals.connect(stop, scrapy.signals.headers_received)
    undo = patches.let_only_us_stop(crawler, lambda request: True, print)
    shielded = await is_stopped()
    undo()
    return shielded, await is_stopped()


def test_a_download_can_be_shielded_from_other_handlers(run):
    assert run(stopping) == (False, True)


async def stock_ban(crawler, url):
    try:
        await crawler.engine.download_async(Request(url + "no"))
    except scrapy.exceptions.IgnoreRequest as error:
        return patches.is_stock_ban(error), patches.is_stock_ban(type(error)("Offsite"))


def test_a_ban_of_scrapys_middleware_can_be_told(run):
    assert run(stock_ban) == (True, False)


async def all_there(crawler, url):
    tables = [table for name, table in vars(internals).items() if name.startswith("FOR_")]
    assert internals.FOR_ITEM_URLS in tables
    needs = {path: path for table in (*tables, internals.NICETIES) for path in table}
    return internals.missing(crawler, needs), internals.missing(crawler, {"downloader.x": "y"})


def test_no_internal_is_missing(run):
    none, one = run(all_there)
    assert (none, one.endswith("has no engine.downloader.x, which is needed for y.")) == ("", True)


class Renames:
    """Takes an internal away, as a release of Scrapy may."""

    @classmethod
    def from_crawler(cls, crawler):
        delattr(*crawler.settings["GONE"])
        return cls()


@pytest.mark.parametrize("name", ["_get_handler", "download_request_async"])
def test_a_missing_internal_that_a_rule_needs_stops_the_crawl(crawl, serve, name):
    site = serve()
    result = crawl(site.url(), EXTENSIONS={Renames: 0}, GONE=(DownloadHandlers, name), clean=False)
    [error] = result.logged("ERROR")
    assert f"has no engine.downloader.handlers.{name}, which is needed for" in error
    assert (result.stats["finish_reason"], site.hits) == ("robots_error", [])
