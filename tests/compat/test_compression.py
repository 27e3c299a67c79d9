import pytest
import zstandard

from scrapy_robots_ru.compat.compression import unzstd


def test_zstd_is_read_up_to_a_size():
    packed = zstandard.compress(b"a" * 1000)
    assert unzstd(packed, 1000) == b"a" * 1000
    with pytest.raises(ValueError, match="exceeded"):
        unzstd(packed, 999)
