"""The rules inside scrapy-playwright's browser. Playwright is imported only on use."""

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

HANDLER = "ScrapyPlaywrightDownloadHandler"


def is_configured(settings: BaseSettings) -> bool:
    """Whether scrapy-playwright is a download handler, or the one that Zyte API falls back on."""
    handlers = [
        *settings.getdict("DOWNLOAD_HANDLERS").values(),
        settings["ZYTE_API_FALLBACK_HTTP_HANDLER"],
        settings["ZYTE_API_FALLBACK_HTTPS_HANDLER"],
    ]
    return any(_is_playwrights(handler) for handler in handlers if handler)


def _is_playwrights(handler: str | type) -> bool:
    try:
        kinds = load_object(handler).__mro__
    except Exception:  # Scrapy reports it, if the handler is used
        return False
    return any(kind.__name__ == HANDLER for kind in kinds)
