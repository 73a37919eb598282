"""A user's perovskite cell as a host: its composition, and its sites with their tilts and order."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ase import Atoms

from perovflow.chemistry.composition import Perovskite, share_text
from perovflow.chemistry.elements import cation, element
from perovflow.errors import InputError
from perovflow.records import digest
from perovflow.structures.files import checked, read_pymatgen, site_moments
from perovflow.structures.framework import Framework, size_and_t
from perovflow.structures.glazer import Wave
from perovflow.structures.neighbours import Indices, pairs_within
from perovflow.structures.occupancies import UNCERTAINTY, Shares, exact_shares, rounding
from perovflow.structures.ordering import VACANCY
from perovflow.structures.supercell import (
    MAX_ATOMS,
    USUAL_WAVES,
    Matrix,
    compact,
    supercell_matrix,
    with_room,
)
from perovflow.structures.topology import SHORTEST_O_O, Octahedra, filled

if TYPE_CHECKING:
    from pymatgen.core import IStructure

SPLIT_WITHIN = 0.9  # Å


def _shares(sites: list[Shares]) -> Counter[str]:
    total = Counter[str]()
    for site in sites:
        total.update({e: x / len(sites) for e, x in site.items()})
    return total


def _sites_of(structure: "IStructure", points: Atoms) -> list[Indices]:
    """The places that each site is split into. Those of one oxygen may lie farther apart."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    i, j, vectors = pairs_within(points, SHORTEST_O_O)
    split_oxygen = np.array(
        [0 < site.species.element_composition["O"] <= 0.5 for site in structure]
    )
    near = (np.linalg.norm(vectors, axis=1) < SPLIT_WITHIN) | (split_oxygen[i] & split_oxygen[j])
    links = coo_array((np.ones(near.sum()), (i[near], j[near])), (len(points), len(points)))
    count, site_of = connected_components(links)
    return [np.flatnonzero(site_of == k) for k in range(count)]


def _with_order(plain: Framework, sites: list[Shares], moments: np.ndarray) -> Framework:
    """Sites of one sublattice that have the same occupancy are one group."""
    keys = [
        (mark, tuple(sorted(site.items())))
        for mark, site in zip(plain.sites.numbers, sites, strict=True)
    ]
    groups = list(dict.fromkeys(keys))
    if len(groups) == len(plain.sublattices) and not moments.any():
        return plain
    tagged = plain.sites.copy()
    tagged.set_tags([groups.index(key) for key in keys])
    tagged.set_initial_magnetic_moments(moments)
    return replace(plain, sites=tagged, occupancies=tuple(dict(shares) for _, shares in groups))


@dataclass(frozen=True)
class Host:
    composition: Perovskite
    parent: Framework

    @classmethod
    def of_sites(cls, atoms: Atoms, occupancies: list[Shares], network: Octahedra | None) -> "Host":
        if not network:
            raise InputError(
                "it is not a perovskite: its octahedra do not share all their corners."
            )
        on_a = np.setdiff1d(np.flatnonzero(atoms.numbers != 8), network.centres)
        a, b = (
            {cation(e): Fraction(x) for e, x in _shares([occupancies[k] for k in site]).items()}
            for site in (on_a, network.centres)
        )
        oxygens = [occupancies[k] for k in np.flatnonzero(atoms.numbers == 8)]
        if foreign := {e for site in oxygens for e in site} - {"O"}:
            raise InputError(f"{min(foreign)} shares a site with oxygen.")
        for name, rows in (("A", on_a), ("B", network.centres)):
            for site in (occupancies[k] for k in rows):
                if (total := sum(site.values(), Fraction())) != 1:
                    raise InputError(
                        f"the occupancies on its {name} site ({', '.join(site)}) sum to "
                        f"{share_text(total)}, not 1. Cells with cation vacancies are not built."
                    )
        delta = 3 - sum((site["O"] for site in oxygens), Fraction()) / len(on_a)
        composition, sites = Perovskite.of(a, b, delta), filled(atoms, network.centres)
        parts = [on_a, network.centres, np.flatnonzero(sites.numbers == 8)]
        places, order = (sites.positions[each] for each in parts), np.concatenate(parts)
        plain = Framework.of(sites.cell.array, *places, size_and_t(composition)[0])  # type: ignore[call-arg]
        vacant = len(sites) - len(atoms)
        shares = [
            +Counter({**site, VACANCY: 1 - sum(site.values())})
            for site in occupancies + [{}] * vacant
        ]
        moments = np.append(atoms.get_initial_magnetic_moments(), [0] * vacant).round(2) + 0.0
        return cls(composition, _with_order(plain, [shares[k] for k in order], moments[order]))

    @classmethod
    def of_atoms(cls, atoms: Atoms, network: Octahedra | None) -> "Host":
        """The composition and tilts of an ordered cell, without its order."""
        sites: list[Shares] = [{symbol: Fraction(1)} for symbol in atoms.symbols]
        return cls.of_sites(atoms, sites, network).without_order()

    def without_order(self) -> "Host":
        sites = self.parent.sites
        plain = Atoms(sites.numbers, sites.positions, cell=sites.cell, pbc=True)
        return Host(self.composition, Framework(plain, self.parent.size))

    @classmethod
    def of_structure(cls, structure: "IStructure") -> "Host":
        """Sites may be shared, or split into close positions, and oxygen sites partly empty."""
        from pymatgen.core import Composition

        if len(structure) > 4 * MAX_ATOMS:
            raise InputError(f"it has {len(structure):,} sites; the limit is {MAX_ATOMS:,}.")
        if not np.all(structure.site_properties.get("selective_dynamics", True)):
            raise InputError("it fixes atoms by selective dynamics, but its cells are built anew.")
        points = Atoms(positions=structure.cart_coords, cell=structure.lattice.matrix, pbc=True)
        sites, written, places = _sites_of(structure, points), [], []
        doubts = np.array(structure.site_properties.get(UNCERTAINTY, [0] * len(structure)))
        for members in sites:
            parts = [structure[k].species.element_composition for k in members]
            shares, doubt = sum(parts, Composition()), doubts[members].sum()
            if len(parts) > 1:  # six places of 0.167 make one atom
                doubt = max(doubt, sum(rounding(part.values()) for part in parts))
            if shares.num_atoms > 1.01 + doubt:
                raise InputError(f"its site {members[0] + 1} holds {shares.num_atoms:.3g} atoms.")
            written.append((tuple((element(e.symbol), x) for e, x in shares.items()), doubt))
            apart = (
                np.array([structure[k].frac_coords for k in members])
                - structure[members[0]].frac_coords
            )
            places.append(
                points.positions[members[0]]
                + (apart - apart.round()).mean(axis=0) @ points.cell.array
            )
        main = [max(shares, key=lambda share: share[1])[0] for shares, _ in written]
        atoms = Atoms(main, places, cell=points.cell, pbc=True)
        if (moments := site_moments(structure)) is not None:
            atoms.set_initial_magnetic_moments(moments[[members[0] for members in sites]])
        if not (network := Octahedra.find(checked(atoms))) and not structure.is_ordered:
            raise InputError(
                "it has partly occupied sites and is not a perovskite. Only a perovskite's sites "
                "are ordered here; for another compound, give an ordered cell."
            )
        exact = {site: exact_shares(*site) for site in dict.fromkeys(written)}
        return cls.of_sites(atoms, [exact[site] for site in written], network)

    @classmethod
    def read(cls, path: Path) -> "Host":
        structure = read_pymatgen(path)
        try:
            return cls.of_structure(structure)
        except InputError as error:
            raise InputError(f"{path} cannot be a host: {error}") from None

    @property
    def name(self) -> str:
        """Hosts from which the same cells are built have the same name."""
        sites = self.parent.sites
        parts = [sites.cell.array, sites.positions]
        if not (own := self.parent.occupancies):
            return digest([np.rint(100 * part).astype(int).tolist() for part in parts])
        order = [sites.get_tags().tolist(), sites.get_initial_magnetic_moments().tolist()]
        shares = [{e: str(x) for e, x in site.items()} for site in own]
        return digest([self.without_order().name, order, shares])

    @cached_property
    def primitive(self) -> Framework:
        """Without the repetition that only the file's setting had."""
        import spglib

        sites = self.parent.sites
        marks = np.c_[sites.numbers, sites.get_tags(), sites.get_initial_magnetic_moments()]
        _, examples, kinds = np.unique(marks, axis=0, return_index=True, return_inverse=True)
        given = (sites.cell.array, sites.get_scaled_positions(), kinds)
        lattice, places, found = spglib.standardize_cell(given, True, True, 1e-3)  # type: ignore[arg-type, misc]
        smallest = sites[examples[found]]
        smallest.set_cell(lattice)
        smallest.set_scaled_positions(places)
        return replace(self.parent, sites=smallest).repeated(np.eye(3, dtype=np.int64))

    def _base(self, waves: tuple[Wave, ...]) -> Matrix:
        """In primitive cells: a file with an order and no tilts needs room to be tilted."""
        parent = self.primitive
        if not (parent.occupancies and parent.untilted):
            return np.eye(3, dtype=np.int64)
        return with_room(
            np.rint(parent.idealised().sites.cell.array / parent.size).astype(int), waves
        )

    @cached_property
    def repeat(self) -> int:
        """The formula units in the smallest cell that has its sites and their tilts."""
        return self.primitive.units * round(np.linalg.det(self._base(USUAL_WAVES)))

    @cached_property
    def period(self) -> int:
        """The formula units that its cells come in; 0 if it has no tilts and no order."""
        parent = self.primitive
        if parent.units == 1 and parent.untilted and not parent.occupancies:
            return 0
        # A composition tells the cell's size for each element that has one group of sites only.
        tags, amounts = parent.sites.get_tags(), dict[tuple[int, str], list[Fraction]]()
        for rows in parent.groups if parent.occupancies else ():
            for e, x in parent.occupancies[tags[rows[0]]].items():
                key = (parent.sites.numbers[rows[0]], e)
                amounts.setdefault(key, []).append(x * len(rows) / parent.units)
        spread = [x for (_, e), each in amounts.items() if len(each) > 1 and e != "O" for x in each]
        return math.lcm(self.repeat, *(x.denominator for x in spread))

    def framework(self, units: int, waves: tuple[Wave, ...]) -> Framework:
        parent = self.primitive
        lattice = parent.sites.cell
        if not self.period:
            return parent.repeated(supercell_matrix(units, waves) @ lattice.minkowski_reduce()[1])
        if units % parent.units:
            raise InputError(f"cell.atoms: this host needs a multiple of {5 * parent.units}.")
        # A cell that is too small for these waves has room for as many tilts as it can.
        times = units // parent.units
        bases = map(self._base, (waves, USUAL_WAVES, ((1, 1, 1),), ()))
        base = next(base for base in bases if times % round(np.linalg.det(base)) == 0)
        repeats = compact(base @ lattice.array, times // round(np.linalg.det(base)))
        return parent.repeated(repeats @ base)
