"""From a composition, or a user's cell, to the start of a relaxation."""

from functools import cache
from zlib import crc32

import numpy as np
from ase import Atoms
from ase.build import make_supercell

from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.elements import OXYGEN_RADIUS
from perovflow.chemistry.screening import balance
from perovflow.structures.ordering import dispersed
from perovflow.structures.supercell import supercell_matrix
from perovflow.structures.tilts import is_untilted, rattle, tilt
from perovflow.structures.topology import Octahedra


def _random(text: str) -> np.random.Generator:
    """Seeded by the compound, so that every campaign builds it alike and can share the result."""
    return np.random.default_rng(crc32(text.encode()))


@cache
def _lattice(units: int) -> Atoms:
    return make_supercell(Atoms("X", cell=np.eye(3), pbc=True), supercell_matrix(units))


def cubic_supercell(perovskite: Perovskite, units: int) -> Atoms:
    """The ordered cell, untilted, at a volume from ionic radii: A sites, then B, then O."""
    lattice = _lattice(units)
    random, symbols = _random(perovskite.formula), []
    for site in (perovskite.a, perovskite.b):
        atoms = [symbol for symbol, share in site for _ in range(int(share * units))]
        symbols += dispersed(lattice, atoms, random)
    offsets = np.vstack([np.full(3, 0.5), np.zeros(3), np.eye(3) / 2])
    ions = balance(Compositions.of([perovskite]))
    # The octahedra set the size; the A cation stretches them, or lets them fold.
    from_b, from_a = 2 * (ions.radius_b + OXYGEN_RADIUS), 2**0.5 * (ions.radius_a + OXYGEN_RADIUS)
    spacing = float(0.985 * (0.68 * from_b + 0.32 * from_a)[0])
    return Atoms(
        symbols + ["O"] * 3 * units,
        positions=(offsets[:, None] + lattice.positions).reshape(-1, 3) * spacing,
        cell=lattice.cell * spacing,
        pbc=True,
    )


def b_sites(units: int) -> list[int]:
    return list(range(units, 2 * units))


def start_from_formula(perovskite: Perovskite, units: int) -> Atoms:
    atoms = cubic_supercell(perovskite, units)
    network = Octahedra.around(atoms, np.array(b_sites(units)))
    tilt(atoms, network, float(balance(Compositions.of([perovskite])).t[0]))
    rattle(atoms, _random(perovskite.formula))
    return atoms


def start_from_cell(given: Atoms) -> tuple[Atoms, list[int]]:
    """The same cell and ordering, off its saddle point; and its B sites, if it is a perovskite."""
    atoms, network = given.copy(), Octahedra.find(given)
    if network and is_untilted(network):
        tilt(atoms, network, t=0.97)
    rattle(atoms, _random(atoms.get_chemical_formula()))
    return atoms, network.centres.tolist() if network else []
