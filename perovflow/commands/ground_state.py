"""A composition's lowest ordering and tilts: the potential ranks many, and DFT computes a few."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perovflow.campaign.file.loading import engine_and_cell
from perovflow.commands.destinations import writes
from perovflow.commands.given import as_composition, as_given, listed
from perovflow.commands.relax import result_row
from perovflow.commands.workspace import workspace
from perovflow.engines.choice import potential_of
from perovflow.engines.search import KEPT
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.records import Search
from perovflow.structures.families.perovskite import ORDERINGS_TRIED
from perovflow.structures.files import write_structure
from perovflow.tables.writing import write_table
from perovflow.workflows.ground_state import GroundState
from perovflow.workflows.ground_state import ground_state as lowest_structures
from perovflow.workflows.study import Study

if TYPE_CHECKING:
    from perovflow.commands.given import Given

STATISTICS = ["orderings", "orderings_tried", "spread", "boltzmann", "entropy"]


def _rows(given: Any, found: GroundState) -> list[dict[str, Any]]:
    search = found.search
    shared = search.outcomes[-1].properties if search.outcomes else {}
    spelt = as_given(given, search.formula) | {"formula": search.formula}
    return [
        result_row(result) | {"rank": rank, "variant": name} | shared | spelt
        for rank, (name, result) in enumerate(found.structures or [("", search)], 1)
    ]


@writes(output="table")
def ground_state(
    formulas: "Given | Iterable[Given]",
    engine: Where | Mapping[str, Any] = "potential",
    top: int = 3,
    temperature: float = 1000,
    orderings: int = ORDERINGS_TRIED,
    atoms: int | None = None,
    workers: int | None = None,
    directory: Where | None = None,
    structures: Where | None = None,
    output: Where | None = None,
) -> pd.DataFrame:
    """The `top` lowest structures of each formula, the lowest first, from at most `orderings`.

    The columns from `orderings` on are the potential's, at `temperature` in K: the spread and the
    Boltzmann average in eV/atom above the lowest ordering, and the entropy in k for each ABO3.
    """
    if not (1 <= top <= KEPT and orderings >= 3 and 1 <= temperature <= 10_000):
        raise InputError(
            f"top is 1 to {KEPT}, orderings at least 3, and the temperature 1 to 10,000 K."
        )
    given, (chosen, cell) = listed(formulas), engine_and_cell(engine, atoms=atoms)
    study, searcher = Study(chosen), Study(potential_of(chosen))
    settings = Search(orderings=orderings, kelvin=temperature)
    searches = [searcher.of_given(as_composition(each), cell, settings) for each in given]
    found: dict[str, Any] = {}
    with workspace(study, searches, workers, directory) as runner:
        for search in searches:
            keep = partial(found.__setitem__, search.id)
            runner.follow(study, lowest_structures(search, study, top), keep)
        runner.run()
    rows = [
        row for each, c in zip(given, searches, strict=True) for row in _rows(each, found[c.id])
    ]
    if structures is not None:
        (folder := Path(structures).expanduser()).mkdir(parents=True, exist_ok=True)
        for row in (row for row in rows if row["structure"]):
            write_structure(row["structure"], folder / f"{row['formula']}-{row['rank']}")
    columns = [
        "formula",
        "rank",
        "variant",
        "energy_per_atom",
        "e_form",
        "engine",
        "state",
        "atoms",
    ]
    table = pd.DataFrame(
        rows, columns=[*columns, *STATISTICS, "cause", "note", "formula_given", "file", "structure"]
    )
    table[STATISTICS[:2]] = table[STATISTICS[:2]].convert_dtypes()  # counts
    table = table.astype({"energy_per_atom": float, "e_form": float})
    write_table(table.drop(columns="structure"), output)
    return table
