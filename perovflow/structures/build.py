"""From a composition, or a user's cell, to the start of a relaxation."""

from dataclasses import replace
from itertools import product
from zlib import crc32

import numpy as np
from ase import Atoms

from perovflow.chemistry.composition import Perovskite
from perovflow.errors import InputError
from perovflow.records import Vector
from perovflow.structures.cell import SEARCH, Cell, Orderings
from perovflow.structures.enumeration import Arrangements, Kinds
from perovflow.structures.framework import Framework, size_and_t
from perovflow.structures.glazer import AUTO
from perovflow.structures.hosts import Host
from perovflow.structures.ordering import NAMED, by_site, dispersed
from perovflow.structures.supercell import supercell_matrix
from perovflow.structures.tilts import is_untilted, rattle, tilt
from perovflow.structures.topology import Octahedra


def seeded(text: str) -> np.random.Generator:
    """Seeded by the compound, so that every campaign builds it alike and can share the result."""
    return np.random.default_rng(crc32(text.encode()))


def is_one_to_one(symbols: list[str]) -> bool:
    return len(set(symbols)) == 2 and 2 * symbols.count(symbols[0]) == len(symbols)


def named(framework: Framework, sublattice: int, symbols: list[str], name: str) -> list[str] | None:
    """Two elements 1:1 in a named ordering, whichever way round it fits; None if none does."""
    for turn in range(3):
        if (signs := framework.signs(sublattice, tuple(np.roll(NAMED[name], turn)))).any():
            return [min(symbols) if sign > 0 else max(symbols) for sign in signs]
    return None


def ordered(perovskite: Perovskite, framework: Framework, orderings: Orderings) -> list[str]:
    """A symbol for each site."""
    random, wanted = seeded(perovskite.formula), framework.wanted(perovskite)
    if orderings.A == "sqs":
        from perovflow.structures.sqs import quasirandom

        return quasirandom(framework, wanted, random)
    dealt, groups, symbols = by_site(framework.groups, wanted), framework.sites.get_tags(), []
    for k, (rows, name) in enumerate(
        zip(framework.sublattices, (orderings.A, orderings.B, ""), strict=True)
    ):
        own = [dealt[row] for row in rows]
        if name not in NAMED or not is_one_to_one(own):
            symbols += dispersed(framework.in_spacings(rows), own, random, groups[rows])
        elif found := named(framework, k, own, name):
            symbols += found
        else:
            raise InputError(
                f"The {name} ordering does not fit a cell of {5 * framework.units} atoms."
            )
    return symbols


def named_orderings(framework: Framework, arrangements: Arrangements) -> dict[str, Kinds]:
    """Where every mixed site is two cations 1:1, each pairing of the named orderings that fits."""
    options: list[dict[str, list[str]]] = []
    for k, symbols in enumerate(map(list, arrangements.wanted)):
        if k not in arrangements.mixed:
            options.append({"": symbols})
        else:
            site = int(arrangements.sublattices[k][0]) // framework.units
            ways = {
                name: named(framework, site, symbols, name)
                for name in NAMED
                if site < 2 and len(symbols) == framework.units and is_one_to_one(symbols)
            }
            options.append({f"{'AB'[site]} {name}": found for name, found in ways.items() if found})
    return {
        ", ".join(filter(None, names)): arrangements.kinds(
            by_site(arrangements.sublattices, [options[k][name] for k, name in enumerate(names)])
        )
        for names in product(*options)
        if any(names)
    }


def tilted(framework: Framework, perovskite: Perovskite, system: str = AUTO) -> Framework:
    """At the composition's size. With `auto`, one that has tilts keeps them."""
    size, t = size_and_t(perovskite)
    framework = framework.scaled(size)
    sites = framework.sites.copy()
    if framework.untilted:
        tilt(sites, framework.network, t, AUTO if system == SEARCH else system)
    elif system not in (AUTO, SEARCH):
        raise InputError("The host's file has tilts of its own, so leave out the tilt system.")
    return replace(framework, sites=sites)


def cubic_supercell(perovskite: Perovskite, units: int) -> Atoms:
    """The ordered cell, untilted, at a volume from ionic radii: A sites, then B, then O."""
    framework = Framework.cubic(supercell_matrix(units))
    return framework.scaled(size_and_t(perovskite)[0]).holding(
        ordered(perovskite, framework, Orderings())
    )


def b_sites(units: int) -> list[int]:
    return list(range(units, 2 * units))


def framework_of(units: int, cell: Cell, host: Host | None = None) -> Framework:
    if not host:
        return Framework.cubic(supercell_matrix(units, cell.waves))
    if not cell.atoms and 5 * units > cell.max_atoms and host.period > host.repeat:
        raise InputError(
            f"Each site of the file has its own occupancy only in a cell of {5 * host.period} "
            f"atoms, and the limit is {cell.max_atoms} (max_atoms). Write simpler occupancies."
        )
    return host.framework(units, cell.waves)


def site_groups(units: int, cell: Cell, host: Host | None = None) -> list[list[Vector]]:
    """For a search: the fractional places of each set of sites that keeps its atoms.

    There are none unless the host has an order to keep.
    """
    if not (host and host.parent.occupancies):
        return []
    framework = framework_of(units, cell, host)
    places = framework.sites.get_scaled_positions().round(4)
    return [places[rows].tolist() for rows in framework.groups]


def start_from_formula(
    perovskite: Perovskite, units: int, cell: Cell | None = None, host: Host | None = None
) -> Atoms:
    framework = framework_of(units, cell := cell or Cell(), host)
    symbols = ordered(perovskite, framework, cell.ordering)
    atoms = tilted(framework, perovskite, cell.tilt).holding(symbols)
    rattle(atoms, seeded(perovskite.formula))
    return atoms


def start_from_cell(given: Atoms) -> tuple[Atoms, list[int]]:
    """The same cell and ordering, off its saddle point; and its B sites, if it is a perovskite."""
    atoms, network = given.copy(), Octahedra.find(given)
    if network and is_untilted(network):
        tilt(atoms, network, t=0.97)
    rattle(atoms, seeded(atoms.get_chemical_formula()))
    return atoms, network.centres.tolist() if network else []
