"""A crawl without a spider's work: the command uses the project's downloader and our middleware."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import maybe_deferred_to_future

from ..compat.patches import add_component
from ..components import RobotsTxtMiddleware
from ..crawl import RobotsCrawl
from ..origins.outcome import Attempt, Outcome
from ..rules.origin import origin_of

_T = TypeVar("_T")

_AT_A_TIME = 16


class CommandError(Exception):
    """Ends the command with one line and status 2."""


def request_for(url: str) -> Request:
    try:
        request = Request(url, callback=NO_CALLBACK)
        if origin_of(request.url):
            return request
    except ValueError:
        pass
    raise CommandError(f"{url} is not an http or https URL, such as https://example.ru/page")


async def for_each(
    crawl: RobotsCrawl, items: Iterable[_T], work: Callable[[_T], Awaitable[None]]
) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    for task in [crawl.context.clock.start(worker()) for _ in range(_AT_A_TIME)]:
        await maybe_deferred_to_future(task)


class Session:
    def __init__(self, process: Any) -> None:
        self._process = process

    def run(self, job: Callable[[Crawler, RobotsCrawl], Awaitable[_T]]) -> _T:
        results: list[_T] = []
        errors: list[Exception] = []

        class Inspector(Spider):
            name = "robots"

            async def start(self) -> AsyncIterator[Any]:
                if self.crawler.get_downloader_middleware(RobotsTxtMiddleware):
                    try:
                        results.append(await job(self.crawler, RobotsCrawl.of(self.crawler)))
                    except (BrokenPipeError, CommandError) as error:
                        errors.append(error)
                yield None  # it has to be a generator

        add_component(self._process.settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware, 100)
        self._process.crawl(Inspector)
        self._process.start()
        if errors:
            raise errors[0]
        if not results:
            raise CommandError("it was stopped, or the project's crawl cannot start (try -L INFO)")
        return results[0]

    def fetch_robots_txt(self, request: Request) -> Outcome:
        """That of the URL's origin, unless the URL names a .txt file itself."""
        is_file = urlsplit(request.url).path.endswith(".txt")
        url = request.url if is_file else f"{origin_of(request.url)}/robots.txt"
        attempt = Attempt(
            origin_of(request.url) or "",
            url,
            request,
            self._process.settings.getfloat("DOWNLOAD_TIMEOUT") or 180,
        )
        return self.run(lambda _, crawl: crawl.downloading.fetcher.fetch(attempt))
