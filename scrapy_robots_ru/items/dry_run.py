"""Items in a dry run, which fetches no item's page and so can only ask robots.txt."""

from collections.abc import Container

from scrapy import Request
from scrapy.http import Response

from ..base import metakeys
from ..base.events import Dropped, Events
from ..compat.scraper import Source
from ..downloader.gate import Check
from ..origins.own_requests import own_request, stranger
from .urls import ItemUrls
from .waiting import request_behind


class ObservedItems:
    """Reports the items whose pages robots.txt forbids.

    It leaves out the items of `forbidden` requests, which an enforcing crawl would never get.
    """

    def __init__(
        self, events: Events, urls: ItemUrls, check: Check, forbidden: Container[Request]
    ) -> None:
        self._events = events
        self._urls = urls
        self._check = check
        self._forbidden = forbidden

    async def passes(self, item: object, source: Source) -> bool:
        """Judge the item's page by robots.txt. Every item passes."""
        url = self._urls.page_of(item, source)
        like = request_behind(source)
        is_reported = self._urls.rules_of(source).refuses_use or (like and like in self._forbidden)
        if not isinstance(url, str) or is_reported:
            return True
        list_url = source.url if isinstance(source, Response) else None

        def report(drop: Dropped) -> None:
            if drop.objection.reason != "clean_param":
                drop = Dropped(drop.objection, url, list_url, item=item, file=drop.file)
                self._events.publish(drop)

        request = own_request(url, like or stranger(url))
        request.meta[metakeys.ON_DROP] = report
        await self._check(request, request)
        return True
