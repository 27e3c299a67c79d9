"""Drawn crawls keep the promises. `python -m tests.simulation` runs any other seeds."""

import pytest

from .draw import draw
from .history import History
from .statements import STATEMENTS, everything_open_arrives, it_idles_little_longer_than_stock
from .verdict import failure_of

# Seeds that are known to miss one statement.
KNOWN_MISSES = {
    # Half of a site's pages are dead and send Retry-After. Their pauses teach a long gap, so these
    # crawls take longer than a wrong guess should cost. docs/pace.md states this limit.
    77: it_idles_little_longer_than_stock,
    81: it_idles_little_longer_than_stock,
    # Under a limit beside dead pages, stock gets one more page, by the luck of its jitter. In 30
    # other draws of the jitter, stock gets all of that site's pages twice, and we do once.
    93: everything_open_arrives,
}
FIRST_SEEDS = [seed for seed in range(1, 100) if seed not in KNOWN_MISSES]

# Seeds that have shown a fault. They show it only as long as draw.py gives them the same crawl.
FOUND = [
    pytest.param(0, id="closed URLs are waited for as long as a ban"),
    pytest.param(223, id="a file that has waited for its turn goes by rules that have changed"),
    pytest.param(348, id="a JOBDIR with ScrapyPriorityQueue forgets since when a site is down"),
]


@pytest.mark.parametrize("seed", [*FOUND, *FIRST_SEEDS])
def test_a_drawn_crawl_keeps_the_promises(seed):
    failure = failure_of(seed)
    if failure:
        pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("seed", KNOWN_MISSES)
def test_a_crawl_with_a_known_miss_keeps_the_other_promises(seed):
    history = History(draw(seed))
    broken = {statement for statement in STATEMENTS if any(statement(history))}
    assert broken <= {KNOWN_MISSES[seed]}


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
