"""The rules inside scrapy-playwright's browser. Playwright is imported only on use."""

from dataclasses import dataclass
from typing import Protocol

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from ...base.clock import Clock
from ...base.config import Config
from ...compat.queries import Engine
from ...downloader.admission import Admission
from ...downloader.sending import Browser, Transfers
from ...origins.pace import Turns
from ..services import Services


@dataclass(frozen=True, slots=True)
class Rules:
    """The parts of the crawl that the browser asks."""

    config: Config
    clock: Clock
    admission: Admission
    turns: Turns
    transfers: Transfers
    services: Services


class Closable(Browser, Protocol):
    async def close(self) -> None: ...


def is_configured(settings: BaseSettings) -> bool:
    """As a download handler, or as the one that another plug-in falls back on."""
    handlers = [*settings.getdict("DOWNLOAD_HANDLERS").values()]
    handlers += [settings[f"ZYTE_API_FALLBACK_{scheme}_HANDLER"] for scheme in ("HTTP", "HTTPS")]
    return any(map(_is_playwrights, filter(None, handlers)))


def _is_playwrights(handler: object) -> bool:
    try:
        kinds = load_object(handler).__mro__  # type: ignore[arg-type]
    except Exception:  # Scrapy reports it, if the handler is used
        return False
    return any(kind.__name__ == "ScrapyPlaywrightDownloadHandler" for kind in kinds)


def guard(crawler: Crawler, engine: Engine, rules: Rules) -> Closable:
    from .browser import GuardedBrowser

    return GuardedBrowser(crawler, engine, rules)
