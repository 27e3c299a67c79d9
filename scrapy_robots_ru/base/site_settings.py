"""ROBOTS_SITES: what the user has agreed with particular sites."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ..exceptions import SettingError
from ..rules.origin import host_of, origin_of

_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|[0-9a-f:.]+")
_FLAGS = {"robotstxt": "no robots.txt", "page_rules": "no page rules", "backoff": "no backoff"}
_FORM = "{'example.ru': {'robotstxt': False, 'page_rules': False, 'crawl_delay': 1}}"


@dataclass(frozen=True, slots=True)
class SiteSettings:
    key: str | None = None  # as the user wrote it
    robotstxt: bool = True
    page_rules: bool = True
    crawl_delay: float | None = None
    backoff: bool = True

    def __str__(self) -> str:
        delay = "" if self.crawl_delay is None else f"crawl_delay {self.crawl_delay:g} s"
        parts = [words for flag, words in _FLAGS.items() if not getattr(self, flag)]
        return f"{self.key} ({', '.join(filter(None, [*parts, delay])) or 'all rules'})"


_USUAL = SiteSettings()
_bad_entry = partial(SettingError, "ROBOTS_SITES")


class Sites:
    def __init__(self, setting: object) -> None:
        entries = setting or {}
        if isinstance(entries, str):
            with suppress(ValueError):
                entries = json.loads(entries)
        if not isinstance(entries, Mapping):
            raise _bad_entry(setting, f"a dict, or JSON, such as {_FORM}")
        self.entries: dict[str, SiteSettings] = {}
        for key, options in entries.items():
            entry = {key: dict(options) if isinstance(options, Mapping) else options}
            host = _normal_key(key, entry)
            if host in self.entries:
                other = self.entries[host].key
                raise _bad_entry(entry, f"one entry for a host, but {other!r} is it too")
            self.entries[host] = _site_settings(key, entry[key], entry)

    def of(self, origin: str) -> SiteSettings:
        """The most specific entry, whole: it takes nothing from a wider one."""
        if not self.entries:
            return _USUAL
        host = host_of(origin).rstrip(".")
        if exact := self.entries.get(host):
            return exact
        while host:
            if wider := self.entries.get(f".{host}"):
                return wider
            host = host.partition(".")[2]
        return _USUAL

    def of_url(self, url: str) -> SiteSettings:
        if self.entries:
            with suppress(ValueError):
                return self.of(origin_of(url) or "")
        return _USUAL


def _normal_key(key: object, entry: object) -> str:
    if isinstance(key, str):
        name = key.strip().removeprefix(".").rstrip(".")
        with suppress(ValueError):
            if not re.search(r"[/@?#*\s]|^[^:]*:\d*$", name):
                name = f"[{name.strip('[]')}]" if ":" in name else name
                if _HOST.fullmatch(host := host_of(origin_of(f"http://{name}") or "")):
                    return "." * key.strip().startswith(".") + host
    valid = "a host as the key, with no scheme, port or path; a leading dot adds its subdomains"
    raise _bad_entry(entry, valid)


def _site_settings(key: str, options: object, entry: object) -> SiteSettings:
    if not isinstance(options, dict) or options.keys() - {*_FLAGS, "crawl_delay"}:
        valid = "a dict with any of 'robotstxt', 'page_rules', 'backoff' and 'crawl_delay'"
        raise _bad_entry(entry, valid)
    site = SiteSettings(key, **options)
    if not all(isinstance(getattr(site, flag), bool) for flag in _FLAGS):
        raise _bad_entry(entry, "True or False for 'robotstxt', 'page_rules' and 'backoff'")
    delay = site.crawl_delay
    if delay is not None and not (type(delay) in (int, float) and 0 <= delay < math.inf):
        raise _bad_entry(entry, "a number of seconds, 0 or more, for 'crawl_delay'")
    return site
