"""Clean-param, where a site does not accept its own clean URL."""

from scrapy import Request

from ..backlog.returning import skip_filter_once
from ..base import metakeys
from ..base.config import Config
from ..origins.cache import Origins
from ..origins.verdict import was_redirected_from
from ..rules.robotstxt import explain_cleaning


def allow_uncleaned_url(
    config: Config, origins: Origins, result: object, request: Request
) -> object:
    """Let a redirect from a clean URL back to the full one pass the duplicate filter."""
    if not isinstance(result, Request) or "redirect_urls" not in result.meta:
        return result
    origin = origins.to_wait_for(result)  # None for a bad host, of which its errback will hear
    rules = origin.robots.content if origin else None
    if not rules:
        return result
    url = explain_cleaning(rules.robots, result.url, config.clean_param_keep).url
    is_new = result.meta.get(metakeys.UNCLEANABLE) != url  # only once, to end a loop
    if url != result.url and is_new and was_redirected_from(result, url):
        result.meta[metakeys.UNCLEANABLE] = url
        skip_filter_once(result)
    return result
