"""The ASE calculators that the potential engine can use, by name.

A campaign file names a calculator and never a class, so reading one cannot run code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from perovflow.errors import InputError
from perovflow.plugins import Registry
from perovflow.records import Scale


@dataclass(frozen=True)
class CalculatorSource:
    """`make` returns the calculator. A new `version` is a new scheme."""

    make: Callable[..., Any]
    scale: Scale = "own"
    version: str = ""


def _sevennet(model: str) -> Any:
    from perovflow.engines.sevennet import SevenNet

    return SevenNet(model)


BUILT_IN = {
    "sevennet-0": CalculatorSource(partial(_sevennet, "sevennet-0"), "mp", "11Jul2024"),
    "sevennet-l3i5": CalculatorSource(partial(_sevennet, "sevennet-l3i5"), "mp", "12Dec2024"),
}
CALCULATORS = Registry[Any]("model", "perovflow.calculators", BUILT_IN)
REGISTERED = CALCULATORS.added


def register_calculator(
    name: str, make: Callable[..., Any], scale: Scale = "own", version: str = ""
) -> None:
    """Lets `engine: {model: NAME}` use the ASE calculator that `make(**options)` returns.

    `scale` is "mp" if its energies are raw Materials Project ones, and "mp2020" if they include
    the 2020 corrections, as CHGNet's do. With "own" it computes its own elemental references.
    """
    if scale not in get_args(Scale):
        raise InputError(f"The scale is one of {', '.join(get_args(Scale))}, not '{scale}'.")
    CALCULATORS.add(name, CalculatorSource(make, scale, version))


def calculator_source(name: str) -> CalculatorSource:
    """An entry point may be the function that makes the calculator, with nothing said of it."""
    found = CALCULATORS[name]
    return found if isinstance(found, CalculatorSource) else CalculatorSource(found)
