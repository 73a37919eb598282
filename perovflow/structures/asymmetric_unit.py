"""From the atoms that a CIF lists, and its symmetry, to every site of the cell."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from pymatgen.core import Composition, Element, Lattice, Species, Structure, SymmOp

from perovflow.errors import InputError
from perovflow.structures.neighbours import Floats, pairs_within
from perovflow.structures.occupancies import UNCERTAINTY
from perovflow.structures.spacegroups import matrices
from perovflow.structures.supercell import MAX_ATOMS

log = logging.getLogger(__name__)

SAME_PLACE = 0.05  # Å. Rounded coordinates set the copies of one atom up to this far apart.
EXACT = 1e-4  # of the cell: copies that agree to this need no averaging
OVERFULL = 0.05  # by which a refined site may exceed 1, if the file gives no larger uncertainty
OXYGEN_CONTACT = 2.0  # Å; for other pairs, the sum of the covalent radii


@dataclass(frozen=True)
class Row:
    """One line of the list of atoms."""

    label: str
    species: Element | Species
    place: Floats  # fractional
    occupancy: float
    uncertainty: float  # of the occupancy
    moment: Floats | None  # in Bohr magnetons, Cartesian


def written_formula(text: str) -> dict[str, tuple[float, float]]:
    """Each element's amount, and the step to which it is rounded; empty if it cannot be read."""
    try:
        amounts = Composition(text.title() if text.isupper() and " " in text else text, strict=True)
    except ValueError:
        return {}
    return {
        e: (x, 10.0 ** -len(re.sub(r"^\d*\.?", "", f"{x:.6g}")))
        for e, x in amounts.get_el_amt_dict().items()
    }


@dataclass(frozen=True)
class Expanded:
    """The cell that one set of operations makes of the rows."""

    lattice: Lattice
    rows: list[Row]
    operations: list[SymmOp]

    def _apart(self, first: Floats, second: Floats) -> Floats:
        apart = second - first[:, None]
        return apart - apart.round()

    def _same(self, first: Floats, second: Floats) -> np.ndarray:
        return np.linalg.norm(self._apart(first, second) @ self.lattice.matrix, axis=2) < SAME_PLACE

    def _images(self, row: Row) -> Floats:
        images = (self._affine @ np.append(row.place, 1.0))[:, :3]
        return images - np.floor(images)

    def _moments(self, row: Row, places: Floats) -> Floats:
        """A moment is an axial vector, and changes sign where an operation reverses time."""
        assert row.moment is not None
        axes = self.lattice.matrix.T
        turns = axes @ self._affine[:, :3, :3] @ np.linalg.inv(axes)
        signs = np.linalg.det(turns) * [getattr(o, "time_reversal", 1) for o in self.operations]
        which = self._same(places, self._images(row)).argmax(axis=1)
        return (signs[:, None] * (turns @ row.moment))[which]

    @cached_property
    def _affine(self) -> Floats:
        return matrices(self.operations)

    @cached_property
    def sites(self) -> list[tuple[Floats, list[Row]]]:
        """For each crystallographic site, its places and the rows that share it."""
        sites: list[tuple[Floats, list[Row]]] = []
        places, owners = np.zeros((0, 3)), list[int]()
        for row in self.rows:
            if (taken := self._same(row.place[None], places)[0]).any():
                sites[owners[taken.argmax()]][1].append(row)
                continue
            images = self._images(row)
            same = self._same(images, images)
            first = np.flatnonzero(~np.tril(same, -1).any(axis=1))
            spread = self._apart(images[first], images) * same[first, :, None]
            own = images[first]
            if np.abs(spread).max() > EXACT:
                own = own + spread.sum(axis=1) / same[first].sum(axis=1)[:, None]
            places, owners = np.vstack([places, own]), owners + [len(sites)] * len(own)
            sites.append((own, [row]))
            if len(places) > 4 * MAX_ATOMS:
                raise InputError(f"it has far over {MAX_ATOMS:,} atoms, the limit.")
        return [(own, self._without_repeats(rows)) for own, rows in sites]

    def _without_repeats(self, rows: list[Row]) -> list[Row]:
        """Some files list atoms that their symmetry makes anyway."""
        kept: list[Row] = []
        for row in rows:
            twins = [r for r in kept if (r.species, r.occupancy) == (row.species, row.occupancy)]
            elsewhere = (not self._same(row.place[None], twin.place[None]).any() for twin in twins)
            if not (twins and (row.occupancy == 1 or all(elsewhere))):
                kept.append(row)
        return kept

    @property
    def repeats_atoms(self) -> bool:
        return sum(len(rows) for _, rows in self.sites) < len(self.rows)

    @cached_property
    def amounts(self) -> Counter[str]:
        amounts = Counter[str]()
        for places, rows in self.sites:
            for row in rows:
                amounts.update({row.species.symbol: len(places) * row.occupancy})
        return amounts

    @property
    def formula(self) -> str:
        return " ".join(f"{e}{x:.4g}" for e, x in self.amounts.items())

    def has_formula(self, written: dict[str, tuple[float, float]]) -> bool:
        """To the digits written. For a refined amount, the formula may give the nominal one."""
        refined = {row.species.symbol for row in self.rows if row.occupancy != 1}
        lows, highs = [], []
        for e in {*written, *self.amounts} if written else ():
            amount, step = written.get(e, (0, 1))
            slack = max(step, 0.02 * amount) if step < 1 else 1e-3
            if e in refined:
                slack = max(min(step, 0.5), 0.15 * amount)
            lows.append(self.amounts[e] / (amount + slack))
            highs.append(self.amounts[e] / (amount - slack) if amount > slack else np.inf)
        return max(lows, default=0) <= min(highs, default=0)

    @cached_property
    def closest(self) -> float:
        """The shortest distance between two atoms, as a share of a usual one."""
        main = [max(rows, key=lambda row: row.occupancy).species.Z for _, rows in self.sites]
        filled = [sum(row.occupancy for row in rows) for _, rows in self.sites]
        if max(filled) > 1.5:
            return 0
        sizes = [len(places) for places, _ in self.sites]
        numbers, shares = np.repeat(main, sizes), np.repeat(filled, sizes)
        places = np.vstack([places for places, _ in self.sites])
        atoms = Atoms(numbers, scaled_positions=places, cell=self.lattice.matrix, pbc=True)
        i, j, vectors = pairs_within(atoms, 4.0)
        usual = covalent_radii[numbers[i]] + covalent_radii[numbers[j]]
        usual[(numbers[i] == 8) & (numbers[j] == 8)] = OXYGEN_CONTACT
        # Two partly empty places may be close, since they need not be filled together.
        ratios = (np.linalg.norm(vectors, axis=1) / usual)[shares[i] + shares[j] > 1 + OVERFULL]
        return float(ratios.min(initial=2))

    def structure(self) -> Structure:
        species, moments, uncertainties = [], [], []
        for places, rows in self.sites:
            shares, uncertainty = _occupancy(rows)
            species += [shares] * len(places)
            uncertainties += [uncertainty] * len(places)
            magnetic = [row for row in rows if row.moment is not None]
            weight = sum(row.occupancy for row in magnetic)
            parts = (row.occupancy / weight * self._moments(row, places) for row in magnetic)
            moments += list(sum(parts, np.zeros_like(places)))
        properties = {UNCERTAINTY: uncertainties} | ({"magmom": moments} if np.any(moments) else {})
        places = np.vstack([places for places, _ in self.sites])
        # In the order that pymatgen gives a CIF's sites, on which calculations' ids rest.
        return Structure(self.lattice, species, places, site_properties=properties).sort()


def _occupancy(rows: list[Row]) -> tuple[Composition, float]:
    """Of one site, with its uncertainty. One that the refinement cannot tell from full is full."""
    shares = sum((Composition({row.species: row.occupancy}) for row in rows), Composition())
    excess, uncertainty = shares.num_atoms - 1, max(row.uncertainty for row in rows)
    names = ", ".join(row.label for row in rows)
    if excess > max(OVERFULL, 3 * uncertainty) + 1e-9:
        raise InputError(f"the occupancies on the site of {names} sum to {1 + excess:.4g}, over 1.")
    if abs(excess) < 1e-9 or excess < -2 * uncertainty - 1e-9:
        return shares, uncertainty
    log.warning("The site of %s has an occupancy of %.4g, and is taken as full.", names, 1 + excess)
    return shares.fractional_composition, max(uncertainty, abs(excess))
