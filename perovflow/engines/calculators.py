"""The ASE calculators that the potential engine can use, by name.

A campaign file names a calculator and never a class, so reading one cannot run code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from typing import Any, get_args

from perovflow.errors import InputError, did_you_mean
from perovflow.records import Scale

ENTRY_POINTS = "perovflow.calculators"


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
REGISTERED: dict[str, CalculatorSource] = {}


def register_calculator(
    name: str, make: Callable[..., Any], scale: Scale = "own", version: str = ""
) -> None:
    """Lets `engine: {model: NAME}` use the ASE calculator that `make(**options)` returns.

    `scale` is "mp" if its energies are raw Materials Project ones, and "mp2020" if they include
    the 2020 corrections, as CHGNet's do. With "own" it computes its own elemental references.
    """
    if name.lower() in BUILT_IN:
        raise InputError(f"'{name}' is a built-in model; choose another name.")
    if scale not in get_args(Scale):
        raise InputError(f"The scale is one of {', '.join(get_args(Scale))}, not '{scale}'.")
    REGISTERED[name.lower()] = CalculatorSource(make, scale, version)


def calculator_source(name: str) -> CalculatorSource:
    if source := BUILT_IN.get(name) or REGISTERED.get(name):
        return source
    installed = {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        known = [*BUILT_IN, *REGISTERED, *installed]
        hint = did_you_mean(name, known) or f" The models are {', '.join(known)}."
        raise InputError(f"unknown model '{name}'.{hint}")
    loaded = installed[name].load()
    REGISTERED[name] = loaded if isinstance(loaded, CalculatorSource) else CalculatorSource(loaded)
    return REGISTERED[name]
