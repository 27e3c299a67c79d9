"""sites that refuse, on a virtual clock; it fails unless every page under a limit arrives"""

from random import Random

from tests.support.habits import STOCK
from tests.support.limits import LIMITS, Window, under_limit
from tests.support.refusals import Case, Refuses, pages
from tests.support.refusals import run as run_case
from tests.support.virtual import World

from .common import crawl_in


def run(_options):
    for name in LIMITS:
        time, refusals = under_limit(crawl_in(world := World()), world, name)
        print(f"  {name:<40}{time:.2f} of the least time, {refusals:.0%} refusals", flush=True)
    for name, case in wrong_guesses().items():
        ours = run_case(crawl_in(world := World()), world, case)
        stock = run_case(crawl_in(world := World()), world, wrong_guesses()[name], **STOCK)
        print(f"  {name:<40}{figures(*ours)}; stock: {figures(*stock)}", flush=True)


def wrong_guesses():
    """Sites whose refusals are no rate that could be learned."""
    exits = {f"http://proxy{number}.test" for number in range(2)}
    quota = Window(100, 3600, is_fixed=True, says_when=True)
    return {
        "10% of 429 at random": Case(Refuses(Random(1), 0.1), pages(1000)),
        "2 of 20 proxies banned": Case(
            Refuses(Random(1), proxies=exits), pages(1000), proxy="rotating"
        ),
        "100 closed URLs in a row": Case(Refuses(Random(1)), pages(100, "/closed") + pages(1000)),
        "100 an hour, with Retry-After": Case(Refuses(Random(1), limit=quota), pages(300)),
    }


def figures(got, refusals, seconds):
    return f"{got} pages, {refusals} refusals, {seconds:.0f} s"
