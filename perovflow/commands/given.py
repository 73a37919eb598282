"""The formulas, files and structures that a command is given."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ase import Atoms

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.notation import true_formula
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.structures.files import checked, from_pymatgen, is_file_name, read_pymatgen
from perovflow.structures.hosts import Host
from perovflow.structures.topology import Octahedra

if TYPE_CHECKING:
    from pymatgen.core import Structure

    Given = Where | Atoms | Structure | Perovskite


def _is_formula(given: Where) -> bool:
    exists = len(str(given)) < 250 and Path(given).expanduser().is_file()
    return isinstance(given, str) and not (exists or is_file_name(given))


def as_given(given: "Given", computed: str) -> dict[str, str]:
    """A result's `formula`, with the user's own spelling of it or the user's file."""
    text = str(given).strip() if isinstance(given, str | PathLike) else ""
    if text and _is_formula(given):  # type: ignore[arg-type]
        return {"formula": true_formula(text, computed), "formula_given": text, "file": ""}
    return {"formula": computed, "formula_given": "", "file": text}


def read_given(given: "Given") -> Perovskite | Host | Atoms:
    """A structure with partial occupancies is a host, for which an ordered cell is built."""
    if isinstance(given, Perovskite):
        return given
    name = "The structure"
    if isinstance(given, str | PathLike):
        if _is_formula(given):
            return parse_formula(str(given))
        path = Path(given).expanduser()
        name, given = str(path), read_pymatgen(path)
    try:
        if isinstance(given, Atoms):
            return checked(given)
        return checked(from_pymatgen(given)) if given.is_ordered else Host.of_structure(given)
    except InputError as error:
        raise InputError(f"{name} cannot be used: {error}") from None


def listed(structures: "Given | Iterable[Given]") -> list[Any]:
    single = isinstance(structures, str | PathLike | Atoms | Perovskite) or hasattr(
        structures, "lattice"
    )
    if not (given := [structures] if single else list(structures)):  # type: ignore[arg-type]
        raise InputError("There is nothing to relax.")
    return given


def as_composition(given: "Given") -> Perovskite | Host:
    """For a search, which takes from an ordered cell only its composition and its sites."""
    if not isinstance(read := read_given(given), Atoms):
        return read
    try:
        return Host.of_atoms(read, Octahedra.find(read))
    except InputError as error:
        raise InputError(f"{read.get_chemical_formula()} cannot be searched: {error}") from None
