"""The verdicts that the request for an item's page can end with."""

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from ..base import metakeys
from ..base.events import Objection, RobotsFile
from ..pages.route import Route, route_of
from ..rules.robotstxt import Verdict
from ..rules.text import excerpt, printable
from .requests import WaitingItem

_CLOSED = ("disallow", "noindex", "usage")


class Judged(IgnoreRequest):
    """The verdict for an item, which ends the request for its page in the place of a response.

    A response would count as a page, for CLOSESPIDER_PAGECOUNT too, and would pass through the
    spider's middlewares. An `objection` of None keeps the item.
    """

    def __init__(
        self,
        objection: Objection | None,
        file: RobotsFile | None = None,
        *,
        is_by_list: bool = False,
    ) -> None:
        self.objection = objection
        self.file = file  # if robots.txt decided
        self.is_by_list = is_by_list


def found_at(url: str, request: Request, judged: Judged) -> Judged:
    """What the verdict for `url`, which the request has come to, means for the item."""
    objection = judged.objection
    if objection and objection.reason in _CLOSED and is_detour(url, request):
        return after_a_detour(excerpt(printable(url)), objection, judged.file)
    return judged


def is_detour(url: str, request: Request) -> bool:
    """Whether a redirect that is not known to be permanent has led the request to `url`."""
    return route_of(request.meta[metakeys.ITEM]["url"], request, url) is Route.DETOUR


def after_a_detour(place: str, objection: Objection, file: RobotsFile | None) -> Judged:
    """The verdict for a page that leads to a closed one for now, as to a captcha or a login."""
    cause = f"its page redirects for now to {place}, which is closed ({objection.reason})"
    return Judged(objection._replace(reason="unreachable", cause=cause, is_of_one_page=True), file)


def unreadable(cause: str) -> Judged:
    """The verdict for a page that has failed, and so may or may not be closed."""
    verdict = Verdict(allowed=False)
    return Judged(Objection("unreachable", verdict, cause=cause, is_of_one_page=True))


def by_list(waiting: WaitingItem) -> Judged:
    """The verdict of the item's list, for a page that we may not read."""
    rule = waiting["list_noindex_rule"]
    verdict = Verdict(allowed=False, rule=rule, line=waiting["list_noindex_line"])
    return Judged(Objection("noindex", verdict) if rule else None, is_by_list=True)
