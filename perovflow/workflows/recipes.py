"""What a recipe is: physics that needs several calculations, written as one generator.

A recipe yields a list of calculations, gets them back once they have all ended, and at last returns
its value. It knows nothing of stores or queues. Every calculation is named by its inputs, so
running a recipe again from its beginning repeats no work. `runner` runs recipes against a store,
and `flows` turns them into jobflow flows.
"""

from collections.abc import Generator
from typing import TypeVar

from perovflow.errors import PerovflowError
from perovflow.records import Calculation

T = TypeVar("T")
Recipe = Generator[list[Calculation], list[Calculation], T]


class NoResult(PerovflowError):
    """A recipe cannot give its value. The message is the cause, and is stored with the compound."""


def ended(*wanted: Calculation) -> Recipe[list[Calculation]]:
    """The calculations, however each has ended."""
    return (yield list(wanted))


def finished(*wanted: Calculation) -> Recipe[list[Calculation]]:
    """The calculations, each with its result. Raises NoResult if any has ended without one."""
    results = yield list(wanted)
    for c in (c for c in results if c.state != "done"):
        raise NoResult(f"{c.variant or c.formula} ({c.id}) is {c.state}: {c.cause}")
    return results


def lowest(calculations: list[Calculation]) -> Calculation | None:
    """The one with the lowest energy for each atom, among those that have a result."""
    usable = (c for c in calculations if c.state == "done")
    return min(usable, key=lambda c: c.total / c.atoms, default=None)
