"""ABO3-δ: octahedra that share all their corners, with a cation in each cage between them."""

from collections import Counter

import numpy as np
from ase import Atoms

from perovflow.chemistry.composition import Perovskite
from perovflow.records import Geometry, Search, Start
from perovflow.structures.build import b_sites, site_groups, start_from_cell, start_from_formula
from perovflow.structures.cell import SEARCH, Cell
from perovflow.structures.families.base import Family
from perovflow.structures.glazer import AUTO
from perovflow.structures.hosts import Host
from perovflow.structures.topology import Octahedra

ORDERINGS_TRIED = 20


class Perovskites(Family):
    name, sites_per_unit = "perovskite", 5

    def sites_in_cell(self, composition: Perovskite, cell: Cell, host: Host | None = None) -> int:
        """Its atoms and vacancies. Raises InputError if the composition does not fit the cell."""
        return self.sites_per_unit * cell.units(composition, host.period if host else 0)

    def built(self, composition: Perovskite, cell: Cell, host: Host | None = None) -> Start:
        """The start for a composition: ordered, tilted and shaken."""
        units = self.sites_in_cell(composition, cell, host) // self.sites_per_unit
        orderings = ORDERINGS_TRIED * (cell.ordering.A == SEARCH)
        search = Search(orderings=orderings, tilts=cell.tilt in (AUTO, SEARCH))
        return Start(
            geometry=Geometry.of(start_from_formula(composition, units, cell, host)),
            b_sites=b_sites(units),
            search=search if cell.searched else None,
            site_groups=site_groups(units, cell, host),
        )

    def recognised(self, atoms: Atoms) -> Start | None:
        tilted, octahedral = start_from_cell(atoms)
        return Start(geometry=Geometry.of(tilted), b_sites=octahedral) if octahedral else None

    def holds(self, start: Start) -> bool:
        return bool(start.b_sites)

    def flaw(self, atoms: Atoms, start: Start) -> str | None:
        return Octahedra.around(atoms, np.array(start.b_sites)).flaw(atoms)

    def formula_units(self, counts: Counter[str]) -> float:
        return (counts.total() - counts["O"]) / 2

    def measures(self, atoms: Atoms, start: Start) -> dict[str, float]:
        """The pseudocubic lattice constant in Å, the mean B-O-B angle in degrees, and the net
        moment for each ABO3."""
        network, units = Octahedra.around(atoms, np.array(start.b_sites)), len(start.b_sites)
        return {
            "lattice_constant": float(atoms.get_volume() / units) ** (1 / 3),
            "bond_angle": float(np.degrees(network.angles()[network.corners < len(atoms)].mean())),
            "moment": abs(float(atoms.get_initial_magnetic_moments().sum())) / units,
        }
