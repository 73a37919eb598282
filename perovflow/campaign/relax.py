"""Relaxes given formulas or cells, through the same flows as a campaign."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ase import Atoms

from perovflow.campaign.batch import compute, workspace
from perovflow.campaign.calculations import Calculations
from perovflow.campaign.destinations import writes
from perovflow.campaign.plan import engine_and_cell
from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.notation import true_formula
from perovflow.engines.base import Engine
from perovflow.errors import InputError
from perovflow.execution.local import Local
from perovflow.files import Where
from perovflow.records import Calculation
from perovflow.settings import validated
from perovflow.structures.files import checked, from_pymatgen, is_file_name, read_pymatgen
from perovflow.structures.hosts import Host
from perovflow.tables.writing import write_table

if TYPE_CHECKING:
    from pandas import DataFrame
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


def local_workers(engine: Engine, wanted: list[Calculation], workers: int | None) -> Local:
    """Raises InputError if this machine cannot run these."""
    local = validated(Local, {"workers": workers})
    elements = {symbol for c in wanted if c.start for symbol in c.start.geometry.counts}
    if problems := engine.problems(elements) + local.problems(engine):
        raise InputError(" ".join(problems))
    return local


def result_row(calculation: Calculation) -> dict[str, Any]:
    geometry = (
        calculation.outcomes[-1].geometry
        if calculation.outcomes and calculation.state != "failed"
        else None
    )
    return {
        "formula": calculation.formula,
        "energy_per_atom": calculation.energy_per_atom,
        "e_form": calculation.e_form,
        "engine": calculation.engine,
        "state": calculation.state,
        "atoms": calculation.atoms,
        "file": "",
        "cause": calculation.cause,
        "perovskite": calculation.is_perovskite,
        "structure": calculation.start.atoms(geometry) if geometry and calculation.start else None,
    }


@writes(output="table")
def relax(
    structures: "Given | Iterable[Given]",
    engine: Where | Mapping[str, Any] = "potential",
    atoms: int | None = None,
    workers: int | None = None,
    directory: Where | None = None,
    tilt: str | None = None,
    ordering: str | Mapping[str, str] | None = None,
    output: Where | None = None,
) -> "DataFrame":
    """Relaxes formulas, CIF or POSCAR files, ASE atoms or pymatgen structures: a row for each.

    A formula gets the smallest cell that fits, or one of `atoms` atoms, with the `tilt` and
    `ordering` of a campaign's cell. A structure keeps its own cell and ordering. With `directory`
    the runs are kept there and never repeated; DFT runs are always kept, by default in
    relax.perovflow.
    """
    import pandas as pd

    given = listed(structures)
    chosen, cell = engine_and_cell(engine, atoms=atoms, tilt=tilt, ordering=ordering)
    read, new = [read_given(each) for each in given], Calculations("", chosen)
    if (tilt or ordering) and any(isinstance(each, Atoms) for each in read):
        raise InputError("An ordered structure keeps its own tilts and ordering. Give its formula.")
    wanted = [new.of_given(each, cell) for each in read]
    local = local_workers(chosen, wanted, workers)
    with workspace(directory, chosen) as database:
        rows = [result_row(result) for result in compute(database, chosen, wanted, local)]
    rows = [row | as_given(each, row["formula"]) for row, each in zip(rows, given, strict=True)]
    table = pd.DataFrame(rows).astype({"energy_per_atom": float, "e_form": float})
    write_table(table.drop(columns="structure"), output)
    return table
