"""What the parts share."""

import gc
import resource
import tarfile
import tempfile
import tracemalloc
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.support.crawl import Crawl, Follow
from tests.support.site import ROBOTS, Site


def files(path):
    if path.is_dir():
        return [each.read_bytes() for each in sorted(path.rglob("*")) if each.is_file()]
    with tarfile.open(path) as archive:
        return [archive.extractfile(each).read() for each in archive if each.isfile()]


def interleaved(rounds, contenders):
    """Each contender's results. Every round starts with another one."""
    names = list(contenders)
    results = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def ratios(numerators, denominators):
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def show(label, values, unit=""):
    spread = f" ({min(values):.3f} to {max(values):.3f}, {len(values)})" if len(values) > 1 else ""
    print(f"  {label:<66}{median(values):9.3f}{unit}{spread}", flush=True)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def traced(function):
    """The bytes that the function's result keeps, and the peak on the way."""
    gc.collect()
    tracemalloc.start()
    result = function()
    gc.collect()
    memory = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return memory


@contextmanager
def serving():
    sites = []

    def serve(robots, routes=None, **options):
        sites.append(
            Site(f"127.0.0.{len(sites) + 1}", {**(routes or {}), ROBOTS: robots}, **options)
        )
        return sites[-1]

    try:
        yield serve
    finally:
        for site in sites:
            site.close()


@contextmanager
def crawling(starts, spider=Follow, **settings):
    with tempfile.TemporaryDirectory() as folder:
        crawl = Crawl(Path(folder, "crawl"), spider, starts, {"LOG_LEVEL": "INFO", **settings})
        try:
            yield crawl
        finally:
            crawl.kill()


def crawled(starts, clean=True, **options):
    with crawling(starts, **options) as crawl:
        return crawl.result(timeout=1800, clean=clean)


def crawl_in(world):
    """As the tests' fixture `crawl`."""
    return lambda *starts, **options: crawled(starts, world=world, **options)
