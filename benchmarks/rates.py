"""sites with a rate limit on a virtual clock; it fails unless every page arrives"""

from tests.support.limits import LIMITS, under_limit
from tests.support.virtual import World

from .common import crawl_in


def run(_options):
    for name in LIMITS:
        time, refusals = under_limit(crawl_in(world := World()), world, name)
        print(f"  {name:<40}{time:.2f} of the least time, {refusals:.0%} refusals", flush=True)
