"""A crawl without a spider's work: the command uses the project's downloader and our middleware."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcessBase
from scrapy.http.request import NO_CALLBACK
from twisted.internet.defer import CancelledError

from ..compat.patches import add_component
from ..components import RobotsTxtMiddleware
from ..crawl import RobotsCrawl
from ..exceptions import CrawlClosing
from ..origins.outcome import Attempt, Outcome
from ..rules.origin import origin_of

_T = TypeVar("_T")


class CommandError(Exception):
    """Ends the command with one line and status 2."""


class Stopped(CommandError):
    """Ctrl-C or SIGTERM has ended the crawl before its job."""


def request_for(url: str) -> Request:
    try:
        request = Request(url, callback=NO_CALLBACK)
        if origin_of(request.url):
            return request
    except ValueError:
        pass
    raise CommandError(f"{url} is not an http or https URL, such as https://example.ru/page")


def in_crawl(process: CrawlerProcessBase, job: Callable[[RobotsCrawl], Awaitable[_T]]) -> _T:
    """Run `job` inside a crawl with the project's settings, and return its result."""
    results: list[_T] = []
    errors: list[Exception] = []
    has_started = False

    class Inspector(Spider):
        name = "robots"

        async def start(self) -> AsyncIterator[None]:
            nonlocal has_started
            if self.crawler.get_downloader_middleware(RobotsTxtMiddleware):
                has_started = True
                crawl = RobotsCrawl.of(self.crawler)
                try:
                    results.append(await job(crawl))
                except (CrawlClosing, CancelledError):  # the latter without asyncio
                    pass
                except Exception as error:  # Scrapy would only log it, and the log is off
                    errors.append(error)
                    crawl.context.clock.stop()  # or the crawl would wait for the job's downloads
            yield None  # it has to be a generator

    add_component(process.settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware, 100)
    process.crawl(Inspector)
    process.start()
    if errors:
        raise errors[0]
    if has_started and not results:
        raise Stopped("stopped")
    if not results:
        raise CommandError("it was stopped, or the project's crawl cannot start (try -L INFO)")
    return results[0]


async def fetch_robots_txt(request: Request, crawl: RobotsCrawl) -> Outcome:
    """Fetch the robots.txt of the URL's origin, or the URL itself if it names a .txt file."""
    origin = origin_of(request.url) or ""
    timeout = crawl.config.download_timeout
    url = request.url if urlsplit(request.url).path.endswith(".txt") else f"{origin}/robots.txt"
    return await crawl.downloading.fetcher.fetch(Attempt(origin, url, request, timeout))
