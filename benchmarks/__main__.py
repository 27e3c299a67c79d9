"""Measures us beside stock Scrapy and other parsers."""

import argparse
import platform
from importlib.metadata import version
from pathlib import Path

from . import (
    backlog,
    broad,
    command,
    cpu,
    growth,
    habits,
    origins,
    pace,
    parser,
    rates,
    waiting,
    workers,
)

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (
        command,  # first: a child process starts with its parent's peak memory as its own
        *(parser, cpu, habits, waiting, backlog, broad, pace, rates, workers, growth, origins),
    )
}
NEEDS = {"parser": "robots", "cpu": "pages"}


def main():
    arguments = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    arguments.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    arguments.add_argument("--robots", type=Path, help="a folder or tar file of robots.txt files")
    arguments.add_argument("--pages", type=Path, help="a folder or tar file of HTML pages")
    arguments.add_argument("--rounds", type=int, default=5)
    options = arguments.parse_args()
    names = options.parts or PARTS
    for name in names:
        if name not in PARTS:
            arguments.error(f"no such part: {name}")
        if name in NEEDS and not ((path := vars(options)[NEEDS[name]]) and path.exists()):
            arguments.error(f"{name} needs --{NEEDS[name]} with a path that exists")
    print(
        "Python", platform.python_version(), *(f"{p} {version(p)}" for p in ("scrapy", "protego"))
    )
    print("Of several rounds: the median (lowest to highest, number of rounds)")
    for name in filter(names.__contains__, PARTS):
        print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name].run(options)


if __name__ == "__main__":
    main()
