"""A crawl without a spider's work: the command uses the project's downloader and our middleware."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcessBase
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future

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


async def for_each(pairs: Iterable[tuple[Any, Any]], work: Callable[..., Awaitable[None]]) -> None:
    """Await `work` for each pair of arguments, several at a time."""
    remaining = iter(pairs)

    async def worker() -> None:
        for pair in remaining:
            await work(*pair)

    for task in [deferred_from_coro(worker()) for _ in range(_AT_A_TIME)]:
        await maybe_deferred_to_future(task)


def in_crawl(process: CrawlerProcessBase, job: Callable[[RobotsCrawl], Awaitable[_T]]) -> _T:
    """Run `job` inside a crawl with the project's settings, and return its result."""
    results: list[_T] = []
    errors: list[Exception] = []

    class Inspector(Spider):
        name = "robots"

        async def start(self) -> AsyncIterator[None]:
            if self.crawler.get_downloader_middleware(RobotsTxtMiddleware):
                try:
                    results.append(await job(RobotsCrawl.of(self.crawler)))
                except (BrokenPipeError, CommandError) as error:
                    errors.append(error)
            yield None  # it has to be a generator

    add_component(process.settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware, 100)
    process.crawl(Inspector)
    process.start()
    if errors:
        raise errors[0]
    if not results:
        raise CommandError("it was stopped, or the project's crawl cannot start (try -L INFO)")
    return results[0]


async def fetch_robots_txt(request: Request, crawl: RobotsCrawl) -> Outcome:
    """Fetch the robots.txt of the URL's origin, or the URL itself if it names a .txt file."""
    origin = origin_of(request.url) or ""
    timeout = crawl.config.download_timeout
    url = request.url if urlsplit(request.url).path.endswith(".txt") else f"{origin}/robots.txt"
    return await crawl.downloading.fetcher.fetch(Attempt(origin, url, request, timeout))
