"""The parts of Scrapy that we rely on although it does not document them, and what needs each."""

from operator import attrgetter

import scrapy
from scrapy.crawler import Crawler

NEWEST_TESTED = (2, 19)  # of Scrapy

# Each table maps a path of attributes from the engine to what it is needed for.
# Without one of these the crawl stops.
FOR_ROBOTS_TXT = {
    "downloader.fetch": "following a request through the downloader",
    "downloader.middleware.methods": "judging the URL that a browser or a service ended on",
    "downloader.handlers.download_request_async": "keeping Crawl-delay and guarding a browser",
    "downloader.handlers._get_handler": "finding a browser, and the URL that a handler sends",
}
FOR_PAGE_RULES = {
    "downloader.fetch": "following a request through the downloader",
    "downloader.middleware.methods": "removing noindex blocks",
    "scraper.itemproc.middlewares": "checking the files that a pipeline stores",
}
FOR_ITEM_URLS = {
    "scraper.start_itemproc_async": "ROBOTS_ITEM_URL_FIELD",
    "scraper.slot.itemproc_size": "ROBOTS_ITEM_URL_FIELD",
    "_slot.scheduler": "ROBOTS_ITEM_URL_FIELD",
}

# Without one of these the rules still hold.
FOR_BACKLOGS = dict.fromkeys(
    [
        "_slot.scheduler",
        "_slot.closing",
        "_slot.nextcall.schedule",
        "_start",
        "scraper.slot",
        "downloader.total_concurrency",
        "downloader.active",
    ],
    "backlogs, so requests wait in place, which can slow other sites",
)
FOR_SCHEDULING_ONCE = dict.fromkeys(
    ["_schedule_request", "_slot.scheduler"], "counting a request that waits as scheduled once"
)
NICETIES = {
    **FOR_BACKLOGS,
    **FOR_SCHEDULING_ONCE,
    "scraper.slot.max_active_size": "letting other sites go on while a pipeline's files wait",
    "scraper.enqueue_scrape": "telling which responses wait for a pipeline's files",
    "downloader.slots": "keeping DOWNLOAD_DELAY after a pause",
}


def is_newer_than_tested() -> bool:
    """Whether this Scrapy may have changed in ways that `missing` cannot see."""
    return scrapy.version_info[:2] > NEWEST_TESTED


def missing(crawler: Crawler, needs: dict[str, str]) -> str:
    """Describe those of `needs` that this Scrapy lacks. Empty if it has them all."""
    lacking = {}
    for path, purpose in needs.items():
        try:
            attrgetter(path)(crawler.engine)
        except AttributeError:
            lacking[purpose] = path
    return " ".join(
        f"Scrapy {scrapy.__version__} has no engine.{path}, which is needed for {purpose}."
        for purpose, path in lacking.items()
    )
