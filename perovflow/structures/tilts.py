"""Starts that are off every saddle point.

A symmetric cell has no force along the tilts that would lower it, so it "converges" at once,
up to 0.15 eV/atom too high. Every start is therefore tilted, then rattled.
"""

import numpy as np
from ase import Atoms

from perovflow.errors import InputError
from perovflow.structures.glazer import AUTO, UNTILTED_SYSTEM, USUAL, orientations, parts_of, wave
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


def rotations(network: Octahedra, system: str, t: float) -> Floats | None:
    """Each octahedron's rotation vector; None if the cell's period does not allow this system."""
    angles, directions = dict(zip("-+", tilt_angles(t), strict=True)), axes(network)[0]
    found, parts = np.zeros((len(network.centres), 3)), parts_of(system)
    for axis, (letter, sign) in enumerate(parts):
        if sign != "0":
            if not (signs := alternating(network, list(np.flatnonzero(wave(axis, sign))))).any():
                return None
            rank = sorted({other for other, same in parts if same == sign}).index(letter)
            found += np.outer(signs, angles[sign] * 0.7**rank * directions[axis])
    return found


def fitting(network: Octahedra, system: str, t: float) -> dict[str, Floats]:
    """The rotations of each way round that the system fits the cell."""
    found = {turned: rotations(network, turned, t) for turned in orientations(system)}
    return {turned: vectors for turned, vectors in found.items() if vectors is not None}


def rotate(atoms: Atoms, network: Octahedra, vectors: Floats) -> None:
    there = network.corners < len(atoms)
    moves = np.cross(vectors[:, None], network.bonds) / 2
    np.add.at(atoms.positions, network.corners[there], moves[there])


def tilt(atoms: Atoms, network: Octahedra, t: float, system: str = AUTO) -> None:
    """`auto` is a-a-c+, or as near to it as the cell's period allows."""
    for tried in (USUAL, "a-a-a-", UNTILTED_SYSTEM) if system == AUTO else (system,):
        if ways := fitting(network, tried, t):
            rotate(atoms, network, next(iter(ways.values())))
            return
    raise InputError(f"The tilts {system} do not fit this cell of {len(atoms)} atoms.")


def is_untilted(network: Octahedra) -> bool:
    return bool(network.angles().min() > UNTILTED)


def is_unrotated(network: Octahedra) -> bool:
    """Also true of layers that are buckled, as in PrBaCo2O6, and of a polar cell."""
    steps = network.opposite()[1]
    turns = np.cross(steps, network.bonds).sum(axis=1) / (steps**2).sum(axis=(1, 2))[:, None] * 3
    return bool(np.linalg.norm(turns, axis=1).max() < (np.pi - UNTILTED) / 2)


def rattle(atoms: Atoms, random: np.random.Generator) -> None:
    atoms.positions += random.normal(scale=RATTLE, size=atoms.positions.shape)
