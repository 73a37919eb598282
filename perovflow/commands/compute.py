"""Any properties of given compounds, at any conditions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from perovflow.commands.destinations import writes
from perovflow.commands.given import as_given, listed
from perovflow.commands.relax import first_calculations
from perovflow.commands.workspace import follow_compound, workspace
from perovflow.files import Where
from perovflow.properties.hull_height import HULL_HEIGHT, with_hull
from perovflow.properties.registry import of_compounds
from perovflow.settings import names
from perovflow.tables.writing import write_table
from perovflow.thermo.conditions import Points, grid
from perovflow.thermo.heights import FIELDS
from perovflow.thermo.sources import OFFLINE

if TYPE_CHECKING:
    from perovflow.commands.given import Given


@writes(output="table", figure="figure")
def compute(
    structures: "Given | Iterable[Given]",
    properties: str | Sequence[str] = "e_form",
    engine: Where | Mapping[str, Any] = "potential",
    temperature: Points | None = None,
    po2: Points = 0.21,
    references: Where = OFFLINE,
    atoms: int | None = None,
    workers: int | None = None,
    directory: Where | None = None,
    output: Where | None = None,
    figure: Where | None = None,
) -> pd.DataFrame:
    """A row for each formula or structure, in order, with a column for each property.

    `temperature` (K) and `po2` (atm) may each be a list, or a range such as "800 to 1200 step 100";
    there is then a row for each point. `references` are the competing phases, as for `hull`. The
    result's `attrs["units"]` has each property's unit.
    """
    given, points = listed(structures), grid(temperature, po2)
    study, wanted = first_calculations(given, engine, atoms=atoms)
    chosen = of_compounds(names(properties) or ["e_form"], study.engine)
    compounds = [(c.start.geometry.counts, c.atoms) for c in wanted if c.start]
    studies = [study] * len(points)
    if HULL_HEIGHT in chosen:  # which alone depends on the conditions
        studies = with_hull(study, references, [set(counts) for counts, _ in compounds], points)
    pairs = [(p, own) for p in chosen for own in (studies if p is HULL_HEIGHT else [study])]
    more = [work for each, own in pairs for work in each.work(compounds, own)]
    with workspace(study, wanted, workers, directory, more) as runner:
        for compound in {c.id: c for c in wanted}.values():
            follow_compound(runner, compound, pairs, study)
        runner.run()
        results, phases = (
            runner.database.as_stored(wanted),
            runner.database.rows(FIELDS, kind="phase"),
        )
    rows = []
    for each, compound in zip(given, results, strict=True):
        for point, own in zip(points, studies, strict=True):
            row: dict[str, Any] = {"formula": ""} | (
                point.model_dump() if point.temperature else {}
            )
            for column in (p.columns(compound, own, phases) for p in chosen):
                row |= column
            row["cause"] = compound.cause or row.pop("why", "")
            row |= compound.model_dump(include={"engine", "state", "atoms", "note"})
            rows.append(
                row | {"perovskite": compound.is_perovskite} | as_given(each, compound.formula)
            )
    table = pd.DataFrame(rows).drop(columns="why", errors="ignore")
    table = table.astype({p.name: float for p in chosen})
    shown = {p.name: p.shown(points[0]) for p in chosen}
    table.attrs["units"] = {name: quantity.unit for name, quantity in shown.items()}
    write_table(table, output)
    if figure is not None:
        from perovflow.reporting.canvas import save_figure
        from perovflow.reporting.charts.properties import properties_figure

        labels = {p.name: f"{p.label} ({shown[p.name].unit})" for p in chosen}
        save_figure(properties_figure(table, labels, len(points)), figure)
    return table
