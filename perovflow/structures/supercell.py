"""The most compact supercell of a given size."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from ase.geometry import minkowski_reduce
from numpy.typing import NDArray

from perovflow.errors import InputError
from perovflow.structures.glazer import USUAL, Wave, waves_of

MAX_ATOMS = 2000
USUAL_WAVES = tuple(sorted(waves_of(USUAL)))
# The smallest cells for a-a-c+ tilts (20 atoms), antiphase tilts (10) and none (5).
BASES = {
    4: np.array([[1, -1, 0], [1, 1, 0], [0, 0, 2]]),
    2: np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
    1: np.eye(3, dtype=int),
}

Matrix = NDArray[np.int64]
Lattice = NDArray[np.floating] | Matrix


def check_count(atoms: int) -> None:
    if not 0 < atoms <= MAX_ATOMS:
        raise InputError(f"it has {atoms:,} atoms; the limit is {MAX_ATOMS:,}.")


def _forms(times: int) -> Iterator[Matrix]:
    """Hermite normal forms, which list every superlattice once."""
    divisors = [d for d in range(1, times + 1) if times % d == 0]
    for a, b in product(divisors, repeat=2):
        if times % (a * b) == 0:
            for d, e, f in product(range(a), range(a), range(b)):
                yield np.array([[a, 0, 0], [d, b, 0], [e, f, times // (a * b)]])


def _best(lattice: Lattice, times: int, cost: Callable[[NDArray[np.floating]], Any]) -> Matrix:
    """Among a few hundred, by the squares of their sides."""
    forms = list(_forms(times))
    matrices = [minkowski_reduce(f @ lattice)[1] @ f for f in forms[:: len(forms) // 400 + 1]]
    best = min(matrices, key=lambda matrix: cost(((matrix @ lattice) ** 2).sum(axis=1)))
    return best if np.linalg.det(best @ lattice) > 0 else -best


def compact(lattice: Lattice, times: int) -> Matrix:
    """The matrix of the supercell with the shortest sides."""
    return _best(lattice, times, lambda sides: round(float(sides.sum()), 6))


def roomiest(lattice: Lattice, times: int) -> Matrix:
    """The matrix of the supercell that keeps a defect farthest from its images."""
    return _best(
        lattice, times, lambda sides: (-round(sides.min() ** 0.5, 1), sides.sum().round(6))
    )


@cache
def _base(waves: tuple[Wave, ...]) -> Matrix:
    patterns = np.array(waves, dtype=int).reshape(-1, 3).T
    known = [BASES[1], BASES[2], BASES[4]]
    options = sorted(
        [*known, *_forms(2), *_forms(4), 2 * BASES[1]], key=lambda m: abs(round(np.linalg.det(m)))
    )
    return next(base for base in options if not (base @ patterns % 2).any())


def base_units(waves: tuple[Wave, ...]) -> int:
    """Formula units in the smallest cell that has room for these alternations."""
    return abs(round(np.linalg.det(_base(waves))))


def with_room(cell: Matrix, waves: tuple[Wave, ...]) -> Matrix:
    """The smallest multiple of a cell, given in cubic cells, that the waves fit any way round."""
    patterns = np.array(waves, dtype=int).reshape(-1, 3).T
    return next(
        form
        for times in (1, 2, 4, 8)
        for turn in range(3)
        for form in _forms(times)
        if not (form @ cell @ np.roll(patterns, turn, axis=0) % 2).any()
    )


@cache
def supercell_matrix(units: int, waves: tuple[Wave, ...] = USUAL_WAVES) -> Matrix:
    """In cubic cells. Where the waves cannot fit, it leaves room for as many tilts as can."""
    bases = [(base_units(waves), _base(waves)), *BASES.items()]
    size, base = next((size, base) for size, base in bases if units % size == 0)
    return compact(base, units // size) @ base
