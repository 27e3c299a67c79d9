"""A spider and files for Scrapy's media pipelines."""

import io

from PIL import Image

from tests.support.crawl import Follow
from tests.support.site import Reply


class Media(Follow):
    def parse(self, response):
        urls = [response.urljoin(href) for href in response.css("a::attr(href)").getall()]
        yield {"url": response.url, "file_urls": urls, "image_urls": urls}


def image(**headers):
    Image.new("RGB", (1, 1)).save(data := io.BytesIO(), "PNG")
    return Reply(data.getvalue(), headers={"Content-Type": "image/png", **headers})
