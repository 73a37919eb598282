"""Starts that are off every saddle point.

A symmetric cell has no force along the tilts that would lower it, so it "converges" at once,
up to 0.15 eV/atom too high. Every start is therefore tilted, then rattled.
"""

import numpy as np
from ase import Atoms

from perovflow.structures.neighbours import Floats, Indices
from perovflow.structures.topology import Octahedra

RATTLE = 0.03  # Å, standard deviation along each axis
UNTILTED = np.radians(170)  # a cell whose B-O-B angles are all wider has yet to be tilted


def tilt_angles(t: float) -> tuple[float, float]:
    """Antiphase and in-phase rotations in radians; a smaller A cation leaves more room."""
    room = np.sqrt(max(1.03 - t, 0))
    return float(np.clip(0.58 * room, 0.07, 0.24)), float(np.clip(0.55 * room - 0.03, 0.05, 0.24))


def _signs(rows: Indices, flips: Floats) -> Floats:
    """+1 or -1 per octahedron, changing across `flips`; all 0 if the cell's period forbids it."""
    signs, queue = np.zeros(len(rows)), [0]
    signs[0] = 1
    for row in queue:
        for other, flip in zip(rows[row], flips[row], strict=True):
            if not signs[other]:
                signs[other] = signs[row] * flip
                queue.append(other)
    return signs if (signs[rows] == signs[:, None] * flips).all() else np.zeros(len(rows))


def axes(network: Octahedra) -> tuple[Floats, Indices]:
    """The three pseudocubic directions, and the one that each corner lies along."""
    steps = network.opposite()[1]
    units = steps / np.linalg.norm(steps, axis=-1, keepdims=True)
    found = np.array([units[0, np.abs(units[0, :, 2]).argmax()]])
    for _ in range(2):
        found = np.vstack([units[0, np.abs(units[0] @ found.T).max(axis=1).argmin()], found])
    return found, np.abs(units @ found.T).argmax(axis=-1)


def alternating(network: Octahedra, along: list[int]) -> Floats:
    """A sign per octahedron that alternates along these pseudocubic directions only."""
    return _signs(network.opposite()[0], np.where(np.isin(axes(network)[1], along), -1.0, 1.0))


def tilt(atoms: Atoms, network: Octahedra, t: float) -> None:
    """Rotates the octahedra as a-a-c+, or as near to it as the cell's period allows."""
    antiphase, in_phase = tilt_angles(t)
    directions = axes(network)[0]
    staggered = alternating(network, [0, 1, 2])
    rotations = np.outer(staggered, antiphase * directions.sum(axis=0))
    for c in (2, 1, 0):
        plane = [axis for axis in range(3) if axis != c]
        if (stacked := alternating(network, plane)).any():
            rotations = np.outer(staggered, antiphase * directions[plane].sum(axis=0))
            rotations += np.outer(stacked, in_phase * directions[c])
            break
    np.add.at(atoms.positions, network.corners, np.cross(rotations[:, None], network.bonds) / 2)


def is_untilted(network: Octahedra) -> bool:
    out = network.bonds
    back = out - network.opposite()[1]
    cosines = (out * back).sum(-1) / np.linalg.norm(out, axis=-1) / np.linalg.norm(back, axis=-1)
    return bool(cosines.max() < np.cos(UNTILTED))


def rattle(atoms: Atoms, random: np.random.Generator) -> None:
    atoms.positions += random.normal(scale=RATTLE, size=atoms.positions.shape)
