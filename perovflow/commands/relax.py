"""Relaxes given formulas or cells, through the same flows as a campaign."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ase import Atoms

from perovflow.campaign.file.loading import engine_and_cell
from perovflow.commands.destinations import writes
from perovflow.commands.given import as_given, listed, read_given
from perovflow.commands.workspace import follow_compound, workspace
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.records import Calculation, Kind
from perovflow.tables.writing import write_table
from perovflow.workflows.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame

    from perovflow.commands.given import Given


def result_row(calculation: Calculation) -> dict[str, Any]:
    start, steps = calculation.start, calculation.outcomes
    geometry = steps[-1].geometry if steps and calculation.state != "failed" else None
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
        "note": calculation.note,
        "structure": start.atoms(geometry) if geometry and start else None,
    }


def first_calculations(
    given: list[Any], engine: Where | Mapping[str, Any], kind: Kind = "relaxation", **cell: Any
) -> tuple[Study, list[Calculation]]:
    """The relaxation of each formula or structure. `cell` has the choices of a campaign's cell."""
    chosen, settings = engine_and_cell(engine, **cell)
    read, study = [read_given(each) for each in given], Study(chosen)
    if (cell.get("tilt") or cell.get("ordering")) and any(isinstance(each, Atoms) for each in read):
        raise InputError("An ordered structure keeps its own tilts and ordering. Give its formula.")
    return study, [study.of_given(each, settings, kind=kind) for each in read]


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
    """Relaxes formulas, structure files, ASE atoms or pymatgen structures: a row for each.

    A formula gets the smallest cell that fits, or one of `atoms` atoms, with the `tilt` and
    `ordering` of a campaign's cell. A structure keeps its own cell and ordering. With `directory`
    the runs are kept there and never repeated; DFT runs are always kept, by default in
    relax.perovflow.
    """
    import pandas as pd

    given = listed(structures)
    study, wanted = first_calculations(given, engine, atoms=atoms, tilt=tilt, ordering=ordering)
    with workspace(study, wanted, workers, directory) as runner:
        for compound in wanted:
            follow_compound(runner, compound, [], study)
        runner.run()
        results = runner.database.as_stored(wanted)
    rows = [
        result_row(c) | as_given(each, c.formula) for c, each in zip(results, given, strict=True)
    ]
    table = pd.DataFrame(rows).astype({"energy_per_atom": float, "e_form": float})
    write_table(table.drop(columns="structure"), output)
    return table
