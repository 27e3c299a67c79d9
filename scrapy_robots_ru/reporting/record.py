"""The record of a drop, as the report holds it and the `robots_dropped` signal gives it."""

from contextlib import suppress
from typing import NamedTuple, TypedDict

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from ..base.events import Reason
from ..rules.origin import origin_of
from ..rules.text import excerpt

FORMAT = 1

_LONGEST_ORIGIN = 300
_LONGEST_SCHEME = 120


class DropRecord(TypedDict):
    """One drop, as a dict that is written as JSON and handed to users. See docs/reference.md."""

    version: int
    time: str
    reason: Reason
    url: str
    page: str | None
    agent: str
    group: str | None
    rule: str | None
    line: int | None
    robots_sha256: str | None
    robots_fetched_at: str | None
    clean_url: str | None
    cause: str | None
    dry_run: bool
    spider: str | None
    run: str


class DropRecorded(NamedTuple):
    """An event: a drop has got its record."""

    record: DropRecord
    request: Request | None
    site_given_up: str | None  # the unreachable site that has caused it


def is_by_robots_txt(record: DropRecord) -> bool:
    """Whether robots.txt or the lack of it decided, and not the tags or headers of a page."""
    return bool(record.get("robots_sha256") or record.get("cause"))


def is_of_a_file(record: DropRecord, request: Request | None) -> bool:
    """Whether page rules have kept a media pipeline from storing a file. Its item goes on."""
    is_by_page_rules = record["reason"] in ("noindex", "usage") and not is_by_robots_txt(record)
    return is_by_page_rules and request is not None and request.callback is NO_CALLBACK


def kind_of(record: DropRecord, request: Request | None) -> str:
    """What the log calls the drop: its reason, with files apart from items."""
    return f"{record['reason']} files" if is_of_a_file(record, request) else record["reason"]


def site_of(record: DropRecord) -> str:
    """The origin whose rule decided. For a link that page rules dropped, it is the page's."""
    url = record["url"] if is_by_robots_txt(record) else record.get("page") or record["url"]
    with suppress(ValueError):
        origin = origin_of(url)
        if origin:
            return excerpt(origin, _LONGEST_ORIGIN)
    scheme = url.partition(":")[0]
    return excerpt(scheme, _LONGEST_SCHEME) + ":"


def rule_of(record: DropRecord) -> str:
    """The rule that decided, or else what went wrong."""
    return record.get("rule") or record.get("cause") or ""


def rule_and_line(record: DropRecord) -> str:
    rule = rule_of(record)
    return f"{rule}, line {record['line']}" if record["line"] else rule


def why(record: DropRecord) -> str:
    """The rule and its line. For a dropped link, also the page on which the rule stands."""
    if record["reason"] in ("nofollow", "rel_nofollow"):
        return f"{rule_and_line(record)}, on {excerpt(record['page'] or '')}"
    return rule_and_line(record)
