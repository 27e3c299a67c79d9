"""100,000 requests under seeded faults, stops and resumes; it fails unless all are accounted for"""

import tempfile

from tests.backlog.test_outages import mixed_faults
from tests.support.virtual import World

from .common import crawl_in


def run(_options):
    crawl = crawl_in(world := World())
    with tempfile.TemporaryDirectory() as job:
        fetched, failed = mixed_faults(crawl, world, 1, origins=400, requests=100_000, JOBDIR=job)
    print(f"  {fetched} fetched, {failed} at their errbacks, none forbidden sent, no short gap")
