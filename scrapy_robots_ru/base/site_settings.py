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
_MORE_THAN_A_HOST = re.compile(r"[/@?#*\s]|^[^:]*:\d*$")  # a part of a URL, or a port
_FLAGS = {"robotstxt": "no robots.txt", "page_rules": "no page rules", "backoff": "no backoff"}
_FORM = "{'example.ru': {'robotstxt': False, 'page_rules': False, 'crawl_delay': 1}}"


@dataclass(frozen=True, slots=True)
class SiteSettings:
    """One entry of ROBOTS_SITES. The defaults are those of a site that has no entry."""

    key: str | None = None  # as the user wrote it
    robotstxt: bool = True
    page_rules: bool = True
    crawl_delay: float | None = None
    backoff: bool = True

    def __str__(self) -> str:
        parts = [words for flag, words in _FLAGS.items() if not getattr(self, flag)]
        if self.crawl_delay is not None:
            parts.append(f"crawl_delay {self.crawl_delay:g} s")
        return f"{self.key} ({', '.join(parts) or 'all rules'})"


_USUAL = SiteSettings()
_bad_entry = partial(SettingError, "ROBOTS_SITES")


class SiteEntries:
    """All entries of ROBOTS_SITES, checked, by host. A leading dot takes in the subdomains."""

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
        """The most specific entry for the origin. It inherits nothing from a wider entry."""
        if not self.entries:
            return _USUAL
        host = host_of(origin).rstrip(".")
        if host in self.entries:
            return self.entries[host]
        while host:
            if f".{host}" in self.entries:
                return self.entries[f".{host}"]
            host = host.partition(".")[2]
        return _USUAL

    def of_url(self, url: str) -> SiteSettings:
        if self.entries:
            with suppress(ValueError):
                return self.of(origin_of(url) or "")
        return _USUAL


def _normal_key(key: object, entry: object) -> str:
    """The key's host as an origin spells it, with the key's leading dot if it has one."""
    if isinstance(key, str):
        host = _normal_host(key.strip().removeprefix(".").rstrip("."))
        if host:
            return f".{host}" if key.strip().startswith(".") else host
    valid = "a host as the key, with no scheme, port or path; a leading dot adds its subdomains"
    raise _bad_entry(entry, valid)


def _normal_host(name: str) -> str | None:
    """The host as an origin spells it, or None if `name` is not just a host."""
    if _MORE_THAN_A_HOST.search(name):
        return None
    if ":" in name:  # IPv6
        name = f"[{name.strip('[]')}]"
    try:
        host = host_of(origin_of(f"http://{name}") or "")
    except ValueError:
        return None
    return host if _HOST.fullmatch(host) else None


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
