BOT_NAME = "bookshop"
SPIDER_MODULES = ["bookshop.spiders"]
USER_AGENT = "Webalta/2.0 (+https://example.ru/bot)"
ROBOTSTXT_OBEY = True  # as `scrapy startproject` leaves it
FEED_EXPORT_ENCODING = "utf-8"

# These two are all it takes.
DOWNLOADER_MIDDLEWARES = {"scrapy_robots_ru.RobotsTxtMiddleware": 100}
ROBOTS_AGENT = "Webalta"

# What the pages are for. A site's refusal of that use is obeyed.
ROBOTS_PURPOSE = "ai-train"

# The Russian web's conventions are off unless you ask for them.
ROBOTS_CLEAN_PARAM = True
ROBOTS_STRIP_NOINDEX = True
ROBOTS_REL_NOFOLLOW = True
