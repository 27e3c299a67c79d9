"""Hypothesis for the parsers' tests."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def quick(examples):
    """Settings that try the same inputs on every run, however loaded the machine is."""
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def text_of(pieces, most):
    """Text made of up to `most` of these pieces."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def noise(words):
    """Bytes made of these words, with any others in between."""
    word = st.sampled_from([each.encode() for each in words])
    return st.lists(word | st.binary(max_size=3), max_size=40).map(b"".join)
