"""A composition's lowest ordering and tilts: the potential ranks many, and DFT computes a few."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from ase import Atoms

from perovflow.campaign.batch import compute, workspace
from perovflow.campaign.calculations import ORDERINGS_TRIED, Calculations
from perovflow.campaign.destinations import writes
from perovflow.campaign.plan import engine_and_cell
from perovflow.campaign.relax import as_given, listed, local_workers, read_given, result_row
from perovflow.engines.choice import potential_of
from perovflow.engines.search import KEPT
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.records import Calculation, Search, Variant
from perovflow.structures.files import write_structure
from perovflow.structures.hosts import Host
from perovflow.structures.topology import Octahedra
from perovflow.tables.writing import write_table

if TYPE_CHECKING:
    from perovflow.campaign.relax import Given

STATISTICS = ["orderings", "orderings_tried", "spread", "boltzmann", "entropy"]


def _as_host(given: Any) -> Any:
    if not isinstance(read := read_given(given), Atoms):
        return read
    try:
        return Host.of_atoms(read, Octahedra.find(read))
    except InputError as error:
        raise InputError(f"{read.get_chemical_formula()} cannot be searched: {error}") from None


def lowest_variants(search: Calculation, count: int) -> list[Variant]:
    variants = search.outcomes[-1].variants if search.state == "done" else []
    return [variant for variant in variants if variant.perovskite and variant.geometry][:count]


def _by_potential(search: Calculation, variant: Variant, lowest: Variant) -> dict[str, Any]:
    assert variant.geometry is not None
    above, row = variant.energy_per_atom - lowest.energy_per_atom, result_row(search)
    energies = {k: row[k] + above for k in ("energy_per_atom", "e_form") if row[k] is not None}
    return row | energies | ({"structure": variant.geometry.atoms()} if above else {})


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
    potential, settings = potential_of(chosen), Search(orderings=orderings, kelvin=temperature)
    wanted = [
        Calculations("", potential).of_given(_as_host(each), cell, settings) for each in given
    ]
    local, rows = local_workers(chosen, wanted, workers), list[dict[str, Any]]()
    local_workers(potential, wanted, workers)
    with workspace(directory, chosen) as database:
        searches = compute(database, potential, wanted, local)
        found = [lowest_variants(search, top) for search in searches]
        pairs = [
            (search, v) for search, variants in zip(searches, found, strict=True) for v in variants
        ]
        if chosen.origin == "dft":
            new = Calculations("", chosen)
            runs = [
                new.of_variant("relaxation", s, v.geometry, v.name) for s, v in pairs if v.geometry
            ]
            results = iter([result_row(run) for run in compute(database, chosen, runs, local)])
        else:
            results = (_by_potential(s, v, lowest_variants(s, 1)[0]) for s, v in pairs)
    for each, search, variants in zip(given, searches, found, strict=True):
        own = [next(results) | {"variant": variant.name} for variant in variants]
        own.sort(
            key=lambda row: np.inf if row["energy_per_atom"] is None else row["energy_per_atom"]
        )
        properties = search.outcomes[-1].properties if search.outcomes else {}
        spelt = as_given(each, search.formula) | {"formula": search.formula}
        rows += [
            row | {"rank": k} | properties | spelt
            for k, row in enumerate(own or [result_row(search)], 1)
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
        rows, columns=[*columns, *STATISTICS, "cause", "formula_given", "file", "structure"]
    )
    table[STATISTICS[:2]] = table[STATISTICS[:2]].convert_dtypes()  # counts
    table = table.astype({"energy_per_atom": float, "e_form": float})
    write_table(table.drop(columns="structure"), output)
    return table
