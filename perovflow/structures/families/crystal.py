"""Any cell that a user gives, taken as it is."""

import math
from collections import Counter

from ase import Atoms

from perovflow.records import Geometry, Start
from perovflow.structures.build import seeded
from perovflow.structures.families.base import Family
from perovflow.structures.tilts import rattle


class Crystal(Family):
    """It has no sublattices that perovflow knows, so whatever it relaxes to is its result."""

    name = "crystal"

    def recognised(self, atoms: Atoms) -> Start:
        rattle(shaken := atoms.copy(), seeded(atoms.get_chemical_formula()))
        return Start(geometry=Geometry.of(shaken))

    def holds(self, start: Start) -> bool:
        return True

    def flaw(self, atoms: Atoms, start: Start) -> None:
        return None

    def formula_units(self, counts: Counter[str]) -> float:
        return math.gcd(*counts.values())

    def measures(self, atoms: Atoms, start: Start) -> dict[str, float]:
        return {}
