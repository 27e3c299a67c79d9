"""common habits of spiders on a virtual clock, beside stock Scrapy"""

from tests.support import habits
from tests.support.virtual import World

from .common import crawl_in

HABITS = [
    *(habits.slot_for_each_proxy, habits.shared_slot, habits.lazy_start),
    *(habits.refilling_scheduler, habits.fed_on_idle, habits.page_budget),
    *(habits.many_priorities, habits.dead_names),
]


def run(_options):
    for habit in HABITS:
        stock, ours = habits.beside_stock(habit, crawl_in(world := World()), world)
        print(f"  {habit.__doc__}: {ours:.1f}, and {stock:.1f} with stock", flush=True)
