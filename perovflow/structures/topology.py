"""Whether a cell is a perovskite: a network of octahedra that share all their corners."""

from dataclasses import dataclass

import numpy as np
from ase import Atoms

from perovflow.structures.neighbours import Floats, Indices, nearest

# A Jahn-Teller or polar octahedron stretches to about 1.4 times its median bond.
LONGEST_BOND = 1.5
SHORTEST_O_O = 1.7  # Å; peroxide is 1.49


@dataclass(frozen=True)
class Octahedra:
    """Each B atom's six nearest oxygens, and the vectors to them."""

    centres: Indices
    corners: Indices
    bonds: Floats

    @classmethod
    def around(cls, atoms: Atoms, centres: Indices) -> "Octahedra":
        return cls(centres, *nearest(atoms, centres, np.flatnonzero(atoms.numbers == 8), 6))

    @classmethod
    def find(cls, atoms: Atoms) -> "Octahedra | None":
        """The network of a cell of unknown sites, or None if it is not a perovskite."""
        cations = np.flatnonzero(atoms.numbers != 8)
        if 5 * len(cations) != 2 * len(atoms):
            return None
        reach = np.linalg.norm(cls.around(atoms, cations).bonds, axis=-1).mean(axis=1)
        network = cls.around(atoms, np.sort(cations[np.argsort(reach)[: len(cations) // 2]]))
        return None if network.flaw(atoms) else network

    def opposite(self) -> tuple[Indices, Floats]:
        """Through each corner, the next octahedron's row and the vector to its centre."""
        order = np.argsort(self.corners.ravel(), kind="stable").reshape(-1, 2)
        other = np.empty(order.size, dtype=np.intp)
        other[order[:, 0]], other[order[:, 1]] = order[:, 1], order[:, 0]
        return (other // 6).reshape(-1, 6), self.bonds - self.bonds.reshape(-1, 3)[other].reshape(
            -1, 6, 3
        )

    def flaw(self, atoms: Atoms) -> str | None:
        """Why this is not a perovskite, if it is not."""
        oxygens = np.flatnonzero(atoms.numbers == 8)
        shortest = np.linalg.norm(nearest(atoms, oxygens, oxygens, 1)[1], axis=-1).min()
        if shortest < SHORTEST_O_O:
            return f"two oxygens have bonded, at {shortest:.2f} Å"
        lengths = np.linalg.norm(self.bonds, axis=-1)
        stretch = lengths.max(axis=1) / np.median(lengths, axis=1)
        if stretch.max() > LONGEST_BOND:
            row = stretch.argmax()
            symbol = atoms.symbols[self.centres[row]]
            return f"{symbol} has lost its octahedron: the sixth O is at {lengths[row].max():.2f} Å"
        if (np.bincount(self.corners.ravel(), minlength=len(atoms))[oxygens] != 2).any():
            return "not every oxygen joins two octahedra"
        steps = self.opposite()[1]
        apart = np.linalg.norm(steps[:, :, None] - steps[:, None], axis=-1) + np.eye(6)
        return "octahedra share edges or faces" if apart.min() < 0.1 else None
