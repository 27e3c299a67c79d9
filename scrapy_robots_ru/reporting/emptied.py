"""One WARNING for a crawl that the rules have left with next to nothing."""

from typing import Any

from scrapy import Request, signals
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..base.events import robots_dropped
from ..context import Context, Part
from ..rules.text import excerpt
from .summary import why

NEARLY_ALL = 0.9
_STOPS_REQUESTS = ("disallow", "usage", "unreadable", "nofollow", "rel_nofollow")


class EmptiedCrawl(Part):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._items = 0
        self._first: dict[str, dict[str, Any]] = {}  # the first dropped "item", "link" and "start"
        self._has_page = self._has_linked_page = self._has_run_out = False
        self._crawler.signals.connect(self._dropped, robots_dropped)
        self._crawler.signals.connect(self._received, signals.response_received)
        self._crawler.signals.connect(self._idle, signals.spider_idle)

    def warn(self) -> None:
        first, stats = self._first, self._stats.get_stats()
        kept = stats.get("item_scraped_count", 0) + stats.get("item_dropped_count", 0)
        stopped = first.get("link") or (None if self._has_page else first.get("start"))
        total = kept if self._config.dry_run else kept + self._items
        if (record := first.get("item")) and self._items >= NEARLY_ALL * total:
            what = f"drop {self._items} of this crawl's {total} items"
        elif (record := stopped) and self._has_run_out and not self._has_linked_page:
            what = "leave this crawl nothing" + " beyond its start pages" * self._has_page
        else:
            return
        is_disallowed_link = record["page"] and record["robots_sha256"]
        source = f", linked from {excerpt(record['page'])}" if is_disallowed_link else ""
        message = "Robots rules %s. The first drop: %s%s (%s)."
        self._log.warning(message, what, excerpt(record["url"]), source, why(record))

    def _dropped(self, record: dict[str, Any], request: Request | None, item: object) -> None:
        if item is not None:
            self._items += 1
            self._first.setdefault("item", record)
        elif request and record["reason"] in _STOPS_REQUESTS and _is_for_spider(request):
            self._first.setdefault("link" if _is_link(request) else "start", record)

    def _received(self, request: Request) -> None:
        if _is_for_spider(request):
            self._has_page, self._has_linked_page = True, _is_link(request)
            if self._has_linked_page:
                self._crawler.signals.disconnect(self._received, signals.response_received)

    def _idle(self) -> None:
        self._has_run_out = True


def _is_for_spider(request: Request) -> bool:
    """Whether it is neither robots.txt, nor a pipeline's file, nor a part of a browser's page."""
    return request.callback is not NO_CALLBACK and metakeys.RECORDED not in request.meta


def _is_link(request: Request) -> bool:
    return bool(request.meta.get("depth") or not request.meta.get("is_start_request"))
