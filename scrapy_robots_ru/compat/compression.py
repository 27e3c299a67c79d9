"""Scrapy's decoder for zstd. Its versions bring different libraries for that."""

from importlib import import_module


def unzstd(data: bytes, max_size: int) -> bytes:
    """As many whole blocks as `data` has. It raises if they are more than `max_size`."""
    body: bytes = import_module("scrapy.utils._compression")._unzstd(data, max_size=max_size)
    return body
