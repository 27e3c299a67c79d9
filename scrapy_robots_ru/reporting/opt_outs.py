"""The settings and meta keys that the log suggests for lifting a drop."""

from urllib.parse import urlsplit

from ..base import metakeys
from ..base.events import Dropped
from ..rules.origin import is_same_host
from ..rules.text import excerpt

FOR_LISTS = (
    "this page loses several items, so it is a list, and ROBOTS_ITEM_URL_FIELD judges each item by "
    "its own page"
)

_EXEMPT_REQUEST = f'meta["{metakeys.DONT_OBEY_ROBOTSTXT}"] = True exempts a request'

# By reason. For noindex and nofollow, `_page_rule_remedies` chooses.
_OPT_OUTS = {
    "disallow": _EXEMPT_REQUEST,
    "unreachable": f"ROBOTS_UNREACHABLE_WAIT sets the wait, and {_EXEMPT_REQUEST}",
    "unreadable": f'ROBOTS_UNREADABLE = "allow" opens such sites, and {_EXEMPT_REQUEST}',
    "usage": "ROBOTS_PURPOSE names the uses, and ROBOTS_SITES exempts a site",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW = False follows such links",
    "noindex_block": "ROBOTS_STRIP_NOINDEX = False keeps it",
    "clean_param": "ROBOTS_CLEAN_PARAM_KEEP names parameters that stay",
}


def opt_out(drop: Dropped) -> str:
    """What would lift this drop."""
    if drop.objection.is_of_one_page:
        return "without ROBOTS_ITEM_URL_FIELD, an item is judged by its list"
    return _OPT_OUTS.get(drop.objection.reason) or _page_rule_remedies(drop)


def _page_rule_remedies(drop: Dropped) -> str:
    """The settings that lift this NOINDEX or NOFOLLOW, the narrowest first."""
    is_link = drop.objection.reason == "nofollow"
    page = drop.page if is_link and drop.page else drop.url
    remedies = []
    if is_link and is_same_host(page, drop.url):
        remedies.append('ROBOTS_NOFOLLOW_SCOPE = "external" follows links within a site')
    if (drop.objection.verdict.rule or "").startswith("X-Robots-Tag"):
        remedies.append("ROBOTS_HEADER_ENABLED = False ignores the header")
    host = excerpt(urlsplit(page).hostname or "")
    remedies.append(f'ROBOTS_SITES = {{"{host}": {{"page_rules": False}}}} exempts the site')
    return "; or ".join(remedies)
