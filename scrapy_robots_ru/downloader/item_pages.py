"""ROBOTS_ITEM_URL_FIELD: an item from a list, a feed or an API is judged by its own page."""

from collections import OrderedDict
from contextlib import suppress
from functools import partial

from itemadapter import ItemAdapter, is_item
from scrapy import Request, signals
from scrapy.http import Response
from w3lib.url import safe_url_string

from ..base import metakeys
from ..base.events import Dropped, Objection
from ..context import Context
from ..exceptions import CrawlClosing
from ..fetching.errors import describe
from ..fetching.fetch import TRY_AGAIN, follow
from ..origins.own_requests import own_request
from ..pages.filter import PageFilter, objection_to_keeping
from ..rules.origin import host_of, origin_of
from ..rules.robotstxt import Verdict
from .concurrency import ExtraConcurrency, Semaphores

REMEMBERED = 20_000  # pages
_UNJUDGED = metakeys.DONT_OBEY_ROBOTSTXT, metakeys.DONT_OBEY_META_ROBOTS, metakeys.ROBOTS_FETCH


class ItemPages:
    def __init__(self, context: Context, pages: PageFilter, extra: ExtraConcurrency) -> None:
        self._crawler = context.crawler
        self._config = context.config
        self._clock = context.clock
        self._events = context.events
        self._field, self._pages, self._extra = self._config.item_url_field or "", pages, extra
        self._semaphores = Semaphores(self._clock)
        # More would sit in the site's slot, and take the room of other sites' pages.
        per_domain = self._crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._per_origin = max(min(per_domain, self._config.concurrency // 2), 1)
        self._seen: OrderedDict[str, Objection | None] = OrderedDict()
        pages.has_own_page = self._own_page
        self._crawler.signals.connect(self._remember, signals.response_received)

    async def keeps(self, item: object, carrier: object) -> bool:
        """Whether the item's own page lets it be kept. If not, the drop is recorded."""
        response = carrier if isinstance(carrier, Response) else None
        if not (url := self._own_page(item, response)):
            return True
        self._extra.add(items=1)
        try:
            drop = await self._objection(url, response)
        finally:
            self._extra.add(items=-1)
        if drop:
            page = response.url if response else None
            self._events.publish(Dropped(drop, url=url, page=page, item=item))
        return not drop

    def _own_page(self, item: object, carrier: Response | None) -> str | None:
        """The item's URL, if it is that of another page which the crawl may visit."""
        url = ItemAdapter(item).get(self._field) if is_item(item) else None
        url = url[0] if isinstance(url, list) and len(url) == 1 else url  # as a loader gives it
        with suppress(ValueError):
            if isinstance(url, str):
                url = carrier.urljoin(url) if carrier and url.startswith("/") else url
                url = safe_url_string(url.strip()).partition("#")[0]
                if self._is_on_site(url) and not (carrier and url in _urls_of(carrier)):
                    return url
        return None

    def _is_on_site(self, url: str) -> bool:
        origin, domains = origin_of(url), getattr(self._crawler.spider, "allowed_domains", None)
        suffixes = tuple(f".{domain}".lower() for domain in domains or ()) or ""
        return bool(origin and f".{host_of(origin)}".endswith(suffixes))

    async def _objection(self, url: str, carrier: Response | None) -> Objection | None:
        drops: list[Dropped] = []
        try:
            async with self._semaphores.hold(url, 1):  # several items may name one page
                if url in self._seen:
                    return self._seen[url]
                async with self._semaphores.hold(f"at {origin_of(url)}", self._per_origin):
                    _, response = (await follow(url, partial(self._get, carrier, drops)))[-1]
                if self._remember(response, url):
                    return self._seen[url]
                cause = f"its page answered HTTP {response.status}"
        except Exception as error:
            if drops and drops[-1].objection.reason != "clean_param":
                return drops[-1].objection
            cause = f"its page: {describe(error)}"
        return Objection("unreachable", Verdict(allowed=False), cause=cause)

    async def _get(self, carrier: Response | None, drops: list[Dropped], url: str) -> Response:
        """Download `url` through the carrier's proxy, browser and cookie jar."""
        assert self._crawler.engine
        if self._clock.stopped:
            raise CrawlClosing("The crawl closed first")
        source = carrier.request if carrier and carrier.request else Request(url)
        request = own_request(url, source, renders=True)
        request.meta[metakeys.DROPS] = drops
        return await self._crawler.engine.download_async(request)

    def _remember(self, response: Response, *other_urls: str) -> bool:
        """Note what a response says of its page. False if it is no answer to that."""
        request, status = response.request, response.status
        is_answer = status < 300 or (400 <= status < 500 and status not in TRY_AGAIN)
        if not is_answer or not request or request.method != "GET":
            return False
        if not other_urls and any(map(request.meta.get, _UNJUDGED)):
            return False
        drop = objection_to_keeping(self._pages.rules_of(request, response))
        for url in (*_urls_of(response), *other_urls):
            self._seen[url] = drop
            self._seen.move_to_end(url)
        while len(self._seen) > REMEMBERED:
            self._seen.popitem(last=False)
        return True


def _urls_of(response: Response) -> set[str]:
    urls = [response.url, response.request.url] if response.request else [response.url]
    return {url.partition("#")[0] for url in urls}
