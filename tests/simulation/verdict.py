"""Runs one seed, and says what it broke."""

from textwrap import indent

from .draw import draw
from .history import History
from .statements import STATEMENTS

SHOWN = 2  # breaches of one statement
LOG_LINES = 12


def failure_of(seed):
    """The seed, its crawl and the statements that it broke, or None if all held."""
    plan = draw(seed)
    try:
        lines = breaches(History(plan))
    except AssertionError as error:  # a run crashed or hung
        what, *log = str(error).splitlines()
        lines = [f"BROKEN 3. the crawl ends: {what}", *log[-LOG_LINES:]]
    if not lines:
        return None
    return f"Seed {seed}\n" + indent("\n".join([str(plan), *lines]), "  ")


def breaches(history):
    lines = []
    for statement, number in STATEMENTS.items():
        found = list(statement(history))
        if found:
            name = statement.__name__.replace("_", " ")
            lines.append(f"BROKEN {number}. {name} ({len(found)}): {'; '.join(found[:SHOWN])}")
    return lines
