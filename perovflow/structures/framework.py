"""The sites of a perovskite supercell, before any element is put on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from ase import Atoms
from ase.build import make_supercell

from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.elements import OXYGEN_RADIUS
from perovflow.chemistry.screening import balance
from perovflow.errors import InputError
from perovflow.structures.glazer import Wave
from perovflow.structures.magnetism import MOMENTS
from perovflow.structures.neighbours import Floats, Indices
from perovflow.structures.occupancies import Shares, apportioned
from perovflow.structures.ordering import VACANCY
from perovflow.structures.supercell import Matrix
from perovflow.structures.tilts import alternating, axes, is_unrotated, is_untilted
from perovflow.structures.topology import Octahedra

MARKS = (56, 22, 8)  # the atomic numbers that stand for A, B and O


def size_and_t(perovskite: Perovskite) -> tuple[float, float]:
    """The pseudocubic lattice constant that the ionic radii suggest, and the tolerance factor."""
    ions = balance(Compositions.of([perovskite]))
    # The octahedra set the size; the A cation stretches them, or lets them fold.
    from_b, from_a = 2 * (ions.radius_b + OXYGEN_RADIUS), 2**0.5 * (ions.radius_a + OXYGEN_RADIUS)
    return float(0.985 * (0.68 * from_b + 0.32 * from_a)[0]), float(ions.t[0])


def site_symbols(perovskite: Perovskite, units: int) -> list[list[str]]:
    """What goes on the A, the B and the O sites, in no ordering yet."""
    sites = (perovskite.a, perovskite.b, (("O", 3 - perovskite.delta), (VACANCY, perovskite.delta)))
    return [[symbol for symbol, share in site for _ in range(int(share * units))] for site in sites]


@dataclass(frozen=True, eq=False)
class Framework:
    """The A sites, then the B, then the O; in Å, for a composition whose size is `size`.

    If it is from a file with an order of cations, vacancies or moments, then each site's tag is its
    place in `occupancies`, and the sites carry the file's moments.
    """

    sites: Atoms
    size: float
    occupancies: tuple[Shares, ...] = ()

    @classmethod
    def of(cls, cell: Floats, a: Floats, b: Floats, oxygen: Floats, size: float) -> "Framework":
        numbers = np.repeat(MARKS, [len(a), len(b), len(oxygen)])
        return cls(Atoms(numbers, np.vstack([a, b, oxygen]), cell=cell, pbc=True), size)

    @classmethod
    def cubic(cls, matrix: Matrix) -> "Framework":
        return _cubic(tuple(map(tuple, matrix)))

    def repeated(self, matrix: Matrix) -> "Framework":
        sites = make_supercell(self.sites, matrix, wrap=False)
        rows = np.concatenate([np.flatnonzero(sites.numbers == mark) for mark in MARKS])
        return replace(self, sites=sites[rows])

    @property
    def units(self) -> int:
        return len(self.sites) // 5

    @property
    def sublattices(self) -> list[Indices]:
        return np.split(np.arange(len(self.sites)), [self.units, 2 * self.units])

    def _groups(self, rows: Indices) -> list[Indices]:
        tags = self.sites.get_tags()[rows]
        return [rows[tags == tag] for tag in np.unique(tags)]

    @property
    def groups(self) -> list[Indices]:
        """The sets of sites within which atoms may change places: by default, the sublattices."""
        return [group for rows in self.sublattices for group in self._groups(rows)]

    def wanted(self, perovskite: Perovskite) -> list[list[str]]:
        """What goes on each of the groups, in no ordering yet."""
        wanted, tags = [], self.sites.get_tags()
        for rows, symbols in zip(
            self.sublattices, site_symbols(perovskite, self.units), strict=True
        ):
            if len(groups := self._groups(rows)) == 1:
                wanted.append(symbols)
                continue
            sizes, own = [len(g) for g in groups], [self.occupancies[tags[g[0]]] for g in groups]
            atoms = [
                (e, n * x) for n, site in zip(sizes, own, strict=True) for e, x in site.items()
            ]
            undoped = all(
                sum(x for e, x in atoms if e == s) == symbols.count(s) for s in {*symbols}
            )
            if undoped and (split := [x for _, x in atoms if x % 1]):
                raise InputError(
                    f"A cell of {len(self.sites)} atoms cannot give each site of the file its own "
                    f"occupancy: an element would need {float(split[0]):g} of its places."
                )
            wanted += apportioned(sizes, own, symbols)
        return wanted

    @property
    def untilted(self) -> bool:
        """An order of cations or vacancies bends the bonds even where no octahedron is turned."""
        return is_untilted(self.network) or (bool(self.occupancies) and is_unrotated(self.network))

    @cached_property
    def network(self) -> Octahedra:
        return Octahedra.around(self.sites, self.sublattices[1])

    def in_spacings(self, rows: Indices) -> Atoms:
        """These sites alone, with the distance between octahedra as the unit of length."""
        spacing = (self.sites.get_volume() / self.units) ** (1 / 3)
        return Atoms(
            np.zeros(len(rows)),
            self.sites.positions[rows] / spacing,
            cell=self.sites.cell / spacing,
            pbc=True,
        )

    def signs(self, sublattice: int, wave: Wave) -> Floats:
        """+1 or -1 for each A or B site; all 0 if the cell has no room for the wave."""
        of_b = alternating(self.network, list(np.flatnonzero(wave)))
        if sublattice:
            return of_b
        cations = self.in_spacings(np.arange(2 * self.units))
        directions = axes(self.network)[0]
        corners = cations.positions[: self.units] - directions.sum(axis=0) / 2
        apart = cations.cell.scaled_positions(
            (corners[:, None] - cations.positions[self.units :]).reshape(-1, 3)
        )
        distances = np.linalg.norm((apart - apart.round()) @ cations.cell.array, axis=1)
        return of_b[distances.reshape(self.units, -1).argmin(axis=1)]

    def idealised(self) -> "Framework":
        """Each site moved to its place in the cubic parent, whose axes become x, y and z."""
        network, (directions, along) = self.network, axes(self.network)
        steps = network.opposite()[1]
        forward = steps * np.sign((steps * directions[along]).sum(axis=-1, keepdims=True))
        to_grid = np.linalg.inv([forward[along == axis].mean(axis=0) for axis in range(3)])
        places = self.sites.positions @ to_grid
        _, centres, _ = self.sublattices
        phase = np.angle(np.exp(2j * np.pi * places[centres]).sum(axis=0)) / (2 * np.pi)
        places -= phase
        ideal = np.vstack([np.floor(places[: self.units]) + 0.5, places[self.units :].round()])
        halves = ideal[centres, None] + (steps @ to_grid).round() / 2
        ideal[network.corners.ravel()] = halves.reshape(-1, 3)
        cell = (self.sites.cell.array @ to_grid).round()
        sites = Atoms(self.sites.numbers, ideal * self.size, cell=cell * self.size, pbc=True)
        sites.set_cell(sites.cell * np.sign(np.linalg.det(cell)))
        sites.set_tags(self.sites.get_tags())
        return replace(self, sites=sites)

    def scaled(self, size: float) -> "Framework":
        sites = self.sites.copy()
        sites.set_cell(sites.cell * (size / self.size), scale_atoms=True)
        return replace(self, sites=sites, size=size)

    def holding(self, symbols: Sequence[str]) -> Atoms:
        """One symbol for each site. Vacant sites are left out."""
        there = [k for k, symbol in enumerate(symbols) if symbol != VACANCY]
        atoms = Atoms(
            [symbols[k] for k in there], self.sites.positions[there], cell=self.sites.cell, pbc=True
        )
        if (moments := self.sites.get_initial_magnetic_moments()).any():
            own = [self.occupancies[tag] for tag in self.sites.get_tags()]
            # A dopant has a moment of its own size, and points the way of the atom it replaces.
            usual = np.where(moments < 0, -1, 1) * [MOMENTS.get(e, 0) for e in symbols]
            native = [e in site for e, site in zip(symbols, own, strict=True)]
            atoms.set_initial_magnetic_moments(np.where(native, moments, usual)[there])
        return atoms


@lru_cache(64)
def _cubic(matrix: tuple[tuple[int, ...], ...]) -> Framework:
    lattice, size = make_supercell(Atoms("X", cell=np.eye(3), pbc=True), matrix), 4.0
    points = lattice.positions * size
    oxygen = (np.eye(3)[:, None] * size / 2 + points).reshape(-1, 3)
    return Framework.of(lattice.cell.array * size, points + size / 2, points, oxygen, size)
