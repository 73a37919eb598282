"""Trivalent ytterbium for a potential that was trained on the divalent ion only."""

from typing import Any

from ase import Atoms
from ase.calculators.calculator import Calculator

from perovflow.chemistry.ytterbium import NEIGHBOURS


class TrivalentYtterbium(Calculator):
    """The mean of two energy surfaces: with Tm on the Yb sites, and with Lu.

    Yb3+ lies midway between those two ions in size, and its 4f shell takes no part in the bonds.
    """

    implemented_properties = ["energy", "forces", "stress"]  # noqa: RUF012

    def __init__(self, calculator: Any) -> None:
        super().__init__()
        self.calculator = calculator

    def calculate(self, atoms: Atoms, *more: Any) -> None:  # type: ignore[override]
        super().calculate(atoms, *more)
        self.results = dict.fromkeys(self.implemented_properties, 0.0)
        for symbol in NEIGHBOURS:
            other = atoms.copy()
            other.symbols[atoms.symbols == "Yb"] = symbol
            for name in self.implemented_properties:
                self.results[name] += self.calculator.get_property(name, other) / len(NEIGHBOURS)
