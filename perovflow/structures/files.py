"""Users' structure files, and the passage between ASE and pymatgen."""

import logging
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixScaled

from perovflow.chemistry.elements import element
from perovflow.errors import InputError
from perovflow.files import decoded
from perovflow.structures.neighbours import Floats, pairs_within
from perovflow.structures.occupancies import partly_occupied
from perovflow.structures.slabs import fixed_atoms
from perovflow.structures.supercell import check_count

if TYPE_CHECKING:
    from pymatgen.core import IStructure, Structure

log = logging.getLogger(__name__)

CLOSEST = 0.6  # Å
COLLINEAR = np.cos(np.radians(2))
# Gives a sign to moments at right angles to the axis, and the opposite one to their opposites.
ASKEW = np.array([0.031, 0.017, 0.053])


def collinear(moments: Floats) -> Floats:
    """From vectors: each keeps its size, and is up or down along the largest."""
    if moments.ndim == 1:
        return moments
    sizes = np.linalg.norm(moments, axis=1).round(6)
    if not sizes.any():
        return sizes
    axis = moments[sizes.argmax()] / sizes.max()
    axis *= np.sign(axis[np.abs(axis).round(6).argmax()])
    if (
        cosine := np.abs(moments[sizes > 0.05] @ axis / sizes[sizes > 0.05]).min(initial=1)
    ) < COLLINEAR:
        log.warning(
            "The moments are not collinear: they lie up to %.0f° off one axis. Each keeps its "
            "size, and is turned up or down along that axis.",
            np.degrees(np.arccos(cosine)),
        )
    return np.where(moments @ (axis + ASKEW) < 0, -sizes, sizes) + 0.0


def site_moments(structure: "IStructure") -> Floats | None:
    """In Bohr magnetons, from the property `magmom` or the species' spins."""
    spins = [getattr(next(iter(site.species)), "spin", None) for site in structure]
    if (given := structure.site_properties.get("magmom", spins if any(spins) else None)) is None:
        return None
    moments: list[Any] = [0.0 if m is None else getattr(m, "global_moment", m) for m in given]
    if any(np.ndim(moment) for moment in moments):
        moments = [moment if np.ndim(moment) else (0, 0, moment) for moment in moments]
    return collinear(np.array(moments, dtype=float))


def from_pymatgen(structure: "IStructure") -> Atoms:
    """Plain elements: a charge on a species would be a different element to some libraries."""
    if not structure.is_ordered:
        raise InputError(
            f"it has partial occupancies ({structure.formula}). Give an ordered cell, or the "
            "formula, for which one is built."
        )
    free = structure.site_properties.get("selective_dynamics", np.ones((len(structure), 3)))
    held = ~np.array(free, dtype=bool)
    whole, partly = (np.flatnonzero(np.isin(held.sum(axis=1), n)) for n in (3, (1, 2)))
    return Atoms(
        [element(site.specie.symbol) for site in structure],
        structure.cart_coords,
        cell=structure.lattice.matrix,
        magmoms=site_moments(structure),
        constraint=[FixAtoms(whole)] * bool(len(whole)) + [FixScaled(k, held[k]) for k in partly],
        pbc=True,
    )


def to_pymatgen(atoms: Atoms) -> "Structure":
    from pymatgen.core import Structure

    places, fixed = atoms.get_scaled_positions(wrap=False), set(fixed_atoms(atoms))
    free = {"selective_dynamics": [[k not in fixed] * 3 for k in range(len(atoms))]}
    properties = free if fixed else None
    return Structure(atoms.cell.array, list(atoms.symbols), places, site_properties=properties)


def checked(atoms: Atoms) -> Atoms:
    check_count(len(atoms))
    if not np.isfinite([*atoms.positions, *atoms.cell]).all() or atoms.cell.volume < len(atoms):
        raise InputError("its cell is missing, too small, or not in ångström.")
    if not atoms.pbc.all():
        atoms = atoms.copy()
        atoms.pbc = True
    if (moments := atoms.get_initial_magnetic_moments()).ndim > 1:
        atoms = atoms.copy()
        atoms.arrays["initial_magmoms"] = collinear(moments)
    if partly_occupied(atoms):
        raise InputError(
            "ASE has put whole atoms on its partly occupied sites. Give the CIF itself. If these "
            "atoms are meant as they are, delete their `occupancy` first."
        )
    i, j, _ = pairs_within(atoms, CLOSEST)
    if len(i):
        raise InputError(f"atoms {i[0] + 1} and {j[0] + 1} are under {CLOSEST} Å apart.")
    return atoms


def read_pymatgen(path: Path) -> "Structure":
    """A file of any format that `formats` knows. None can name code to run."""
    from monty.io import zopen

    from perovflow.structures.formats import format_of, read_as

    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    kind = "a structure"
    try:
        with zopen(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            data = file.read()
            assert isinstance(data, bytes)
            if not data.strip():
                raise InputError("it is empty.")
            binary = b"\0\0\0" in data  # which no text has, not even in UTF-16
            text = "" if binary else decoded(data)
            found = read_as(kind := format_of(path, text), path, text)
        if not isinstance(found, Atoms):
            return found
        structure = to_pymatgen(atoms := checked(found))
        if (moments := atoms.get_initial_magnetic_moments()).any():
            structure.add_site_property("magmom", moments.tolist())
        return structure
    except InputError as error:
        raise InputError(f"{path} cannot be used: {error}") from None
    except Exception as error:  # the parsers raise whatever their input provokes
        cause = str(error) or "it is cut short or malformed."
        raise InputError(f"{path} cannot be read as {kind}: {cause:.300}") from None


def read_structure(path: Path) -> Atoms:
    structure = read_pymatgen(path)
    try:
        return checked(from_pymatgen(structure))
    except InputError as error:
        raise InputError(f"{path} cannot be used: {error}") from None


def is_file_name(text: str) -> bool:
    """Whether this is meant as a structure's file, rather than as a formula."""
    names = r"(?:POS|CONT|OUT|XDAT|CHG)CAR|LOCPOT|STRUCT_OUT|^CTRL|\.(?:[a-z][a-z\d_]*|[A-Z]{2,})$"
    return bool(re.search(names, Path(text).name))


def write_structure(atoms: Atoms, stem: Path, kinds: Collection[str] = ("cif", "vasp")) -> None:
    """As STEM.cif, and as the POSCAR STEM.vasp, in which like atoms are together."""
    from ase.io import write

    first_seen = {symbol: k for k, symbol in reversed(list(enumerate(atoms.symbols)))}
    grouped = atoms[np.argsort([first_seen[symbol] for symbol in atoms.symbols], kind="stable")]
    for kind in kinds:
        with Path(f"{stem}.{kind}").open("wb" if kind == "cif" else "w") as file:
            write(file, grouped, kind, **({"direct": True} if kind == "vasp" else {}))
