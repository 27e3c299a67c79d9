"""Clean-param, where a site does not accept its own clean URL."""

from scrapy import Request

from ..backlog.returning import skip_filter_once
from ..base import metakeys
from ..base.config import Config
from ..origins.cache import Origins
from ..origins.verdict import was_redirected_from
from ..rules.robotstxt import explain_cleaning


def allow_uncleaned_url(config: Config, origins: Origins, request: Request) -> None:
    """Let a redirect from a clean URL to the full one past the filter, which has seen that."""
    origin = origins.of(request) if "redirect_urls" in request.meta else None
    rules = origin.robots.content if origin else None
    if not rules:
        return
    url, _ = explain_cleaning(rules.robots, request.url, config.clean_param_keep)
    # Once only: a spider that copies meta passes `redirect_urls` on to its links.
    is_new = request.meta.get(metakeys.UNCLEANABLE) != url
    if url != request.url and is_new and was_redirected_from(request, url):
        request.meta[metakeys.UNCLEANABLE] = url
        skip_filter_once(request)
