"""The add-on. Unlike an entry in DOWNLOADER_MIDDLEWARES, it survives a spider's own list."""

from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings

from ..base.config import is_dry_run, is_enabled
from .downloadermiddleware import RobotsTxtMiddleware

_STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"


class Addon:
    def update_settings(self, settings: BaseSettings) -> None:
        if not is_enabled(settings):
            raise NotConfigured("ROBOTS_ENABLED is False")
        from ..compat.patches import add_component

        is_added = add_component(settings, "DOWNLOADER_MIDDLEWARES", RobotsTxtMiddleware, 100)
        if is_added and not is_dry_run(settings):
            # `ROBOTSTXT_OBEY = False` would lose to the project's own value.
            settings["DOWNLOADER_MIDDLEWARES"].setdefault(_STOCK, None)
