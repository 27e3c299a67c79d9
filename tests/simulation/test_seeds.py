"""Drawn crawls keep the promises. `python -m tests.simulation` runs any other seeds."""

import pytest

from .draw import draw
from .history import History
from .statements import STATEMENTS
from .verdict import failure_of

# Seeds that have shown a fault. They show it only as long as draw.py gives them the same crawl.
FOUND = [
    pytest.param(0, id="closed URLs are waited for as long as a ban"),
    pytest.param(223, id="a file that has waited for its turn goes by rules that have changed"),
    pytest.param(348, id="a JOBDIR with ScrapyPriorityQueue forgets since when a site is down"),
]


@pytest.mark.parametrize("seed", [*FOUND, *range(1, 100)])
def test_a_drawn_crawl_keeps_the_promises(seed):
    failure = failure_of(seed)
    if failure:
        pytest.fail(failure, pytrace=False)


def test_a_seed_gives_the_same_crawl_every_time():
    plan = draw(35)
    assert plan.stops
    assert plan.settings["DOWNLOAD_DELAY"]  # which has jitter
    assert timeline(History(plan)) == timeline(History(draw(35)))


def timeline(history):
    answers = [answer for each in history.answers.values() for answer in each]
    return [(answer.url, answer.status, round(answer.asked_at, 2)) for answer in answers]


@pytest.mark.parametrize(
    ("seed", "broken"),
    [
        (6, {"crawl_delay_is_kept", "everything_open_arrives"}),
        (4, {"nothing_forbidden_is_asked_for", "no_closed_item_is_kept", "retry_after_is_kept"}),
    ],
)
def test_stock_scrapy_breaks_what_it_does_not_promise(seed, broken):
    history = History(draw(seed), is_stock=True)
    assert broken <= {statement.__name__ for statement in STATEMENTS if any(statement(history))}
