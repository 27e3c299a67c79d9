"""The rules inside scrapy-playwright's browser. Playwright is imported only on use."""

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

HANDLER = "ScrapyPlaywrightDownloadHandler"


def is_configured(settings: BaseSettings) -> bool:
    """Whether it is a download handler, or the one that another plug-in falls back on."""
    handlers = [*settings.getdict("DOWNLOAD_HANDLERS").values()]
    handlers += [settings[f"ZYTE_API_FALLBACK_{scheme}_HANDLER"] for scheme in ("HTTP", "HTTPS")]
    return any(map(_is_playwrights, filter(None, handlers)))


def _is_playwrights(handler: object) -> bool:
    try:
        kinds = load_object(handler).__mro__  # type: ignore[arg-type]
    except Exception:  # Scrapy reports it, if the handler is used
        return False
    return any(kind.__name__ == HANDLER for kind in kinds)
