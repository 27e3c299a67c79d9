"""Retry-After, as servers write it and as proxies pass it on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import Response

from scrapy_robots_ru.pacing.refusal import retry_after
from tests.support.properties import noise, quick

NOW = "Wed, 21 Oct 2026 07:28:00 GMT"
IN_A_MINUTE = "Wed, 21 Oct 2026 07:29:00 GMT"


def asked(*lines):
    headers = {"Date": NOW, "Retry-After": list(lines)}
    return retry_after(Response("http://a/", status=429, headers=headers), [429])


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [
        (["6, 6"], 6),
        (["30", "6"], 30),
        (["6,30", "soon", ""], 30),
        ([IN_A_MINUTE], 60),
        ([f"{NOW}, {IN_A_MINUTE}, 6"], 60),
        ([f"90, {IN_A_MINUTE}"], 90),
        (["Wednesday, 21-Oct-26 07:29:00 GMT, 6"], 60),
        (["Oct 21, 2026 07:29:00 GMT"], 60),
        (["nan, -5, 6"], 6),
        ([], 0),
    ],
)
def test_the_longest_holds(lines, seconds):
    assert asked(*lines) == seconds


@quick(150)
@given(st.lists(noise([IN_A_MINUTE, "Wed", "1e3", "99999999999", *"6,:- "]), max_size=3))
def test_no_other_value_hides_one_that_can_be_read(others):
    assert asked("7", *others) >= 7
    assert asked(b",".join([*others, b"7"])) >= 7
