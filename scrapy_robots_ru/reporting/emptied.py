"""One WARNING for a crawl that the rules have left with next to nothing."""

from scrapy import Request, signals
from scrapy.http.request import NO_CALLBACK

from ..base import metakeys
from ..base.events import FilePassed, robots_dropped
from ..context import Context
from ..rules.text import excerpt
from .record import DropRecord, is_of_a_file, why

NEARLY_ALL = 0.9
_STOPS_REQUESTS = ("disallow", "usage", "unreadable", "nofollow", "rel_nofollow")
_FOR_LISTS = " If that page is a list, ROBOTS_ITEM_URL_FIELD judges each item by its own page."


class EmptiedCrawl:
    """Counts what a crawl keeps and drops, and warns at its close if next to nothing was kept."""

    def __init__(self, context: Context) -> None:
        self._signals = context.crawler.signals
        self._stats = context.stats
        self._log = context.log
        self._is_dry_run = context.config.dry_run
        self._judges_items_by_list = not context.config.item_url_field
        self._dropped_items = 0
        self._dropped_files = 0
        self._passed_files = 0
        self._first_file: DropRecord | None = None
        self._first_item: DropRecord | None = None
        self._first_link: DropRecord | None = None
        self._first_start: DropRecord | None = None
        self._has_page = False
        self._has_linked_page = False
        self._has_run_out = False
        self._signals.connect(self._dropped, robots_dropped)
        self._signals.connect(self._received, signals.response_received)
        self._signals.connect(self._idle, signals.spider_idle)
        context.events.on(FilePassed, self._file_passed)

    def warn(self) -> None:
        """Warn if nearly all items or files were dropped, or if the crawl got nowhere."""
        total = self._total_items()
        total_files = self._total_files()
        if self._first_item and self._dropped_items >= NEARLY_ALL * total:
            what = f"drop {self._dropped_items} of this crawl's {total} items"
            is_by_list = self._judges_items_by_list and self._first_item["reason"] == "noindex"
            self._warn(what, self._first_item, _FOR_LISTS if is_by_list else "")
        elif self._first_file and self._dropped_files >= NEARLY_ALL * total_files:
            what = f"drop {self._dropped_files} of this crawl's {total_files} files"
            self._warn(what, self._first_file)
        elif self._has_run_out and not self._has_linked_page:
            self._warn_of_dead_end()

    def _total_items(self) -> int:
        stats = self._stats.get_stats()
        kept: int = stats.get("item_scraped_count", 0) + stats.get("item_dropped_count", 0)
        return kept if self._is_dry_run else kept + self._dropped_items

    def _total_files(self) -> int:
        stored_before: int = self._stats.get_value("file_status_count/uptodate", 0)
        return self._dropped_files + self._passed_files + stored_before

    def _warn_of_dead_end(self) -> None:
        """Warn if drops have kept the crawl from getting beyond its start pages, or to them."""
        if self._has_page:
            if self._first_link:
                self._warn("leave this crawl nothing beyond its start pages", self._first_link)
            return
        first = self._first_link or self._first_start
        if first:
            self._warn("leave this crawl nothing", first)

    def _warn(self, what: str, first: DropRecord, advice: str = "") -> None:
        source = ""
        if first["page"] and first["robots_sha256"]:
            source = f", linked from {excerpt(first['page'])}"
        message = "Robots rules %s. The first drop: %s%s (%s).%s"
        self._log.warning(message, what, excerpt(first["url"]), source, why(first), advice)

    def _dropped(self, record: DropRecord, request: Request | None, item: object) -> None:
        if item is not None:
            self._dropped_items += 1
            self._first_item = self._first_item or record
        elif is_of_a_file(record, request):
            self._dropped_files += 1
            self._first_file = self._first_file or record
        elif request and record["reason"] in _STOPS_REQUESTS and _is_for_spider(request):
            if _is_link(request):
                self._first_link = self._first_link or record
            else:
                self._first_start = self._first_start or record

    def _received(self, request: Request) -> None:
        if not _is_for_spider(request):
            return
        self._has_page = True
        if _is_link(request):
            self._has_linked_page = True
            self._signals.disconnect(self._received, signals.response_received)

    def _file_passed(self, _: FilePassed) -> None:
        self._passed_files += 1

    def _idle(self) -> None:
        self._has_run_out = True


def _is_for_spider(request: Request) -> bool:
    """Whether it is neither robots.txt, nor a pipeline's file, nor a part of a browser's page."""
    return request.callback is not NO_CALLBACK and metakeys.RECORDED not in request.meta


def _is_link(request: Request) -> bool:
    """Whether it comes from a page. A spider may have copied a start request's meta to it."""
    return bool(request.meta.get("depth") or not request.meta.get("is_start_request"))
