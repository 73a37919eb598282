"""The structure types, each in a file of its own. The first that a cell fits is its family."""

from ase import Atoms

from perovflow.records import Calculation, Geometry, Start
from perovflow.structures.families.base import Family
from perovflow.structures.families.crystal import Crystal
from perovflow.structures.families.perovskite import Perovskites
from perovflow.structures.slabs import fixed_atoms, vacuum_axes

PEROVSKITES, CRYSTAL = Perovskites(), Crystal()
FAMILIES: tuple[Family, ...] = (PEROVSKITES, CRYSTAL)


def family_of(start: Start) -> Family:
    return next(family for family in FAMILIES if family.holds(start))


def formula_units(result: Calculation) -> float:
    """In a finished cell. An imported one has no start, and is known by its sites."""
    family = PEROVSKITES if result.sites else family_of(result.start) if result.start else CRYSTAL
    return family.formula_units(result.geometry.counts)


def given_start(given: Atoms) -> Start:
    """For a user's cell. Atoms that ASE's FixAtoms holds stay put, and so does their lattice."""
    plain, fixed = Geometry.of(given).atoms(), fixed_atoms(given)
    start = next(found for family in FAMILIES if (found := family.recognised(plain)))
    atoms = start.geometry.atoms()
    atoms.positions[fixed] = given.positions[fixed]
    held = {"fixed_cell": bool(fixed or vacuum_axes(given)), "fixed": fixed}
    return start.moved_to(Geometry.of(atoms)).model_copy(update=held)
