"""Scrapy's decoder for zstd. Its versions bring different libraries for that."""

from importlib import import_module


def unzstd(data: bytes, max_size: int) -> bytes:
    """Decode the whole blocks in `data`. Raises if the result would pass `max_size` bytes."""
    body: bytes = import_module("scrapy.utils._compression")._unzstd(data, max_size=max_size)
    return body
