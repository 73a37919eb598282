"""Which supercell of the five-atom cubic parent holds a composition exactly."""

import math
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
from ase.geometry import minkowski_reduce
from numpy.typing import NDArray
from pydantic import Field, field_validator

from perovflow.chemistry.composition import Occupancy, Perovskite
from perovflow.errors import InputError
from perovflow.settings import Settings

MAX_ATOMS = 2000
# The smallest cells for a-a-c+ tilts (20 atoms), antiphase tilts (10) and none (5).
BASES = {
    4: np.array([[1, -1, 0], [1, 1, 0], [0, 0, 2]]),
    2: np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
    1: np.eye(3, dtype=int),
}


def _nearest(site: Occupancy, units: int) -> dict[str, Fraction]:
    """The closest whole numbers of atoms, keeping every element where there is room."""
    counts = {symbol: int(len(site) <= units) for symbol, _ in site}
    while sum(counts.values()) < units:
        counts[max(site, key=lambda term: term[1] * units - counts[term[0]])[0]] += 1
    return {symbol: Fraction(count, units) for symbol, count in counts.items()}


def _distance(first: Perovskite, second: Perovskite) -> Fraction:
    pairs = ((first.a, dict(second.a)), (first.b, dict(second.b)))
    return sum((abs(x - other.get(e, 0)) for site, other in pairs for e, x in site), Fraction())


class Cell(Settings):
    """The supercell. A composition is never rounded to fit it."""

    atoms: int | None = Field(
        None,
        ge=5,
        le=MAX_ATOMS,
        description="Atoms in every cell, a multiple of 5. `auto` takes for each composition the "
        "smallest multiple of 20 that holds it exactly.",
    )
    max_atoms: int = Field(200, ge=20, le=MAX_ATOMS, description="The limit for `auto`.")

    @field_validator("atoms", mode="before")
    @classmethod
    def _auto(cls, given: object) -> object:
        return None if str(given).strip().lower() == "auto" else given

    @field_validator("atoms")
    @classmethod
    def _whole_units(cls, atoms: int | None) -> int | None:
        if atoms and atoms % 5:
            raise InputError(f"{atoms} is not a multiple of 5, the atoms in ABO3.")
        return atoms

    def units(self, perovskite: Perovskite) -> int:
        """Formula units in this composition's cell."""
        allowed = [self.atoms // 5] if self.atoms else range(4, self.max_atoms // 5 + 1, 4)
        for units in allowed:
            if units % perovskite.units == 0:
                return units
        fitting = {
            n: Perovskite.of(_nearest(perovskite.a, n), _nearest(perovskite.b, n)) for n in allowed
        }
        units = min(fitting, key=lambda n: _distance(perovskite, fitting[n]))
        shares = ", ".join(f"{e} {x}" for e, x in fitting[units].a + fitting[units].b if x < 1)
        needed = 5 * math.lcm(perovskite.units, 4)
        room = f"{self.atoms} atoms" if self.atoms else f"up to {self.max_atoms} atoms (max_atoms)"
        raise InputError(
            f"{perovskite.formula} does not fit a cell of {room}; a cell of {needed} would hold "
            f"it. The nearest composition that fits is {fitting[units].formula}"
            f"{f' ({shares})' if shares else ''}, in {5 * units} atoms."
        )


@cache
def supercell_matrix(units: int) -> NDArray[np.int64]:
    """The most compact multiple of the smallest cell that allows the most tilts."""
    size, base = next((size, base) for size, base in BASES.items() if units % size == 0)
    times = units // size
    divisors = [d for d in range(1, times + 1) if times % d == 0]
    # Hermite normal forms list every superlattice once; a few hundred of them are choice enough.
    forms = [
        [[a, 0, 0], [d, b, 0], [e, f, times // (a * b)]]
        for a, b in product(divisors, repeat=2)
        if times % (a * b) == 0
        for d, e, f in product(range(a), range(a), range(b))
    ]
    cells = [
        np.rint(minkowski_reduce(np.array(form) @ base)[0]).astype(np.int64)
        for form in forms[:: len(forms) // 400 + 1]
    ]
    cell = min(cells, key=lambda rows: int((rows**2).sum()))
    return cell if np.linalg.det(cell) > 0 else -cell
