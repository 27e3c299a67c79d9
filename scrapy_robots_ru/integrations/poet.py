"""scrapy-poet, whose providers may fetch a page in the place of the spider's own request."""

from scrapy.http import Response


def is_placeholder(response: Response) -> bool:
    """Whether scrapy-poet has answered without a download. Its provider then asks for the page."""
    return type(response).__name__ == "DummyResponse"
