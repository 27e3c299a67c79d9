"""Runs drawn crawls, and prints those that break a statement."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .draw import draw
from .history import History
from .verdict import breaches, failure_of


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="crawls at once")
    parser.add_argument("--trace", action="store_true", help="print the first seed's every step")
    options = parser.parse_args()
    if options.trace:
        return trace(options.first)
    seeds = range(options.first, options.first + options.count)
    return run(seeds, options.jobs)


def run(seeds, jobs):
    began = time.monotonic()
    failed = []
    pool = ThreadPoolExecutor(jobs)  # each crawl has a process of its own
    try:
        for seed, failure in zip(seeds, pool.map(failure_of, seeds), strict=True):
            if failure:
                failed.append(seed)
                print(failure, end="\n\n", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print(
        f"{len(failed)} of {len(seeds)} seeds failed in {time.monotonic() - began:.0f} s", *failed
    )
    return 1 if failed else 0


def trace(seed):
    history = History(draw(seed))
    steps = []
    for answers in history.answers.values():
        for answer in answers:
            cause = type(answer.trouble).__name__ if answer.trouble else ""
            steps.append((answer.asked_at, f"{answer.method} {answer.url} {answer.status} {cause}"))
    for journal in history.runs:
        steps += [(loss.time, f"lost {loss.url}: {loss.reason}") for loss in journal.losses]
        steps.append((journal.ended, f"closed: {journal.finish_reason}"))
        print(journal.log)
    print(history.plan)
    for moment, step in sorted(steps):
        print(f"{moment:10.3f} {step}")
    lines = breaches(history)
    print(*lines, sep="\n")
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
