"""Clean-param applied to requests."""

from scrapy import Request

from . import metakeys
from .config import Config
from .pacing.rescheduler import skip_filter_once
from .rules.robotstxt import RobotsTxt, Verdict, explain_cleaning


def cleaning_of(request: Request, robots: RobotsTxt, config: Config) -> tuple[str, Verdict] | None:
    """The URL to ask for instead, and the line that says so."""
    if not config.clean_param or request.method != "GET":
        return None
    url, verdict = explain_cleaning(robots, request.url, config.clean_param_keep)
    if url == request.url or _was_redirected_from(request, url):
        return None
    return url, verdict


def cleaned(request: Request, url: str) -> Request:
    """It goes through the scheduler again, so that Scrapy's own filter finds the duplicates."""
    return request.replace(url=url, meta={**request.meta, metakeys.ORIGINAL_URL: request.url})


def let_full_url_return(request: Request, robots: RobotsTxt, config: Config) -> None:
    """A site may redirect a clean URL to the full one, which the filter has already seen."""
    url, _ = explain_cleaning(robots, request.url, config.clean_param_keep)
    # Once only: a spider that copies meta passes `redirect_urls` on to its links.
    is_new = request.meta.get(metakeys.UNCLEANABLE) != url
    if url != request.url and is_new and _was_redirected_from(request, url):
        request.meta[metakeys.UNCLEANABLE] = url
        skip_filter_once(request)


def _was_redirected_from(request: Request, url: str) -> bool:
    address = url.partition("#")[0]
    return any(hop.partition("#")[0] == address for hop in request.meta.get("redirect_urls", ()))
