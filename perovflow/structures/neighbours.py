"""Periodic neighbour lists."""

import numpy as np
from ase import Atoms
from matscipy.neighbours import neighbour_list
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]


def pairs_within(atoms: Atoms, cutoff: float) -> tuple[Indices, Indices, Floats]:
    """Every ordered pair (i, j), sorted by i, and the vector from i to that image of j, in Å."""
    i, j, vectors = neighbour_list("ijD", atoms, cutoff)
    return i, j, vectors


def nearest(atoms: Atoms, centres: Indices, among: Indices, count: int) -> tuple[Indices, Floats]:
    """Each centre's `count` nearest images of the atoms `among`: indices and vectors."""
    cutoff = 3.5
    while True:
        i, j, vectors = pairs_within(atoms, cutoff)
        keep = np.isin(j, among)
        i, j, vectors = i[keep], j[keep], vectors[keep]
        if np.bincount(i, minlength=len(atoms))[centres].min() >= count:
            order = np.lexsort((np.linalg.norm(vectors, axis=1), i))
            rows = order[np.searchsorted(i, centres)[:, None] + np.arange(count)]
            return j[rows], vectors[rows]
        cutoff *= 1.5
