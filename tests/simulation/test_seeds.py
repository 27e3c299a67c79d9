"""Drawn crawls keep the promises. `python -m tests.simulation` runs any other seeds."""

import pytest

from .draw import draw
from .history import History
from .statements import STATEMENTS
from .verdict import failure_of

FIRST_SEEDS = range(1, 100)  # about a minute of CPU time

# Seeds that have shown a fault. They show it only as long as draw.py gives them the same crawl.
FOUND = [
    pytest.param(0, id="a site that refuses everything is asked without end"),
    pytest.param(10, id="a stop loses items that wait for their pages"),
    pytest.param(67, id="a request with dont_retry comes again"),
    pytest.param(565, id="a limit on POST loses pages"),
    pytest.param(223, id="a request that waits for new rules keeps its turn for ever"),
    pytest.param(267, id="a stop before tdmrep.json has come spins without asyncio"),
    pytest.param(459, id="waiting files let responses pile up"),
    pytest.param(1265, id="two long pauses teach a gap that takes five hours to wear off"),
    pytest.param(100_060, id="a site that is left to Scrapy sends Retry-After for days"),
    pytest.param(100_300, id="one page in the middle of an outage teaches a gap of 85 seconds"),
    pytest.param(101_718, id="a stop while its response is judged sends dont_retry again"),
    pytest.param(201_201, id="a stop while tdmrep.json is renewed sends served POSTs again"),
]


@pytest.mark.parametrize("seed", [*FOUND, *FIRST_SEEDS])
def test_a_drawn_crawl_keeps_the_promises(seed):
    failure = failure_of(seed)
    if failure:
        pytest.fail(failure, pytrace=False)


def test_a_seed_gives_the_same_crawl_every_time():
    plan = draw(63)
    assert plan.stops
    assert plan.settings["DOWNLOAD_DELAY"]  # which has jitter
    assert timeline(History(plan)) == timeline(History(draw(63)))


def timeline(history):
    answers = [answer for each in history.answers.values() for answer in each]
    return [(answer.url, answer.status, round(answer.asked_at, 2)) for answer in answers]


@pytest.mark.parametrize(
    ("seed", "broken"),
    [
        (2, {"crawl_delay_is_kept", "everything_open_arrives"}),
        (4, {"nothing_forbidden_is_asked_for", "no_closed_item_is_kept", "retry_after_is_kept"}),
    ],
)
def test_stock_scrapy_breaks_what_it_does_not_promise(seed, broken):
    history = History(draw(seed), is_stock=True)
    assert broken <= {statement.__name__ for statement in STATEMENTS if any(statement(history))}
