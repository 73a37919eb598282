"""What a campaign has found and where it stands. Reads the store, and changes nothing."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perovflow.campaign.destinations import writes
from perovflow.campaign.location import campaign_folder
from perovflow.files import Where
from perovflow.records import Calculation, Judgement
from perovflow.stores.database import Database
from perovflow.tables.writing import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = [
    *("id", "kind", "formula", "state", "engine", "energy", "e_form", "e_above_hull", "folder"),
    *("origin", "scheme", "setup", "atoms", "predicted", "predicted_std", "core_hours", "cause"),
    *(
        "variant",
        "decomposes_to",
        "references",
        "lattice_constant",
        "bond_angle",
        "moment",
        "verdict",
        "perovskite",
    ),
]
NUMBERS = [
    *("energy", "e_form", "e_above_hull", "predicted", "predicted_std"),
    *("lattice_constant", "bond_angle", "moment"),
]
# Only in a table in which some row has them, and before any descriptors.
DEFECT_COLUMNS = [
    *("dopant", "dopants", "e_dopant", "e_vac", "e_vac_min", "e_vac_std", "vacancy_difference"),
    *("measured_from", "parent"),
]
SHOWN = 5
FAILURES = ["failed", "unconverged"]
STATES = ["done", "running", "waiting", *FAILURES, "not_perovskite", "cancelled"]


def open_campaign(where: Where) -> Database:
    return Database(campaign_folder(where))


def live_setups(database: Database) -> list[str]:
    """The present one, and those of the engines that verify."""
    return sorted(
        {
            database.campaign().setup,
            *(row["setup"] for row in database.rows(["setup"], kind="verification")),
        }
    )


def _add_hull(database: Database, rows: list[dict[str, Any]], every: bool) -> None:
    """Heights are worked out when asked for, since each new result can move the hull."""
    if not (findings := database.findings()).phases:
        return
    import numpy as np

    from perovflow.campaign import stability
    from perovflow.thermo.hull import Mixtures

    hull = stability.CampaignHull(findings)
    hull.learn(rows if every else database.rows(stability.FIELDS, state="done"))
    if rows := [
        row for row in rows if hull.meets(row) and (row["sites"] or row["kind"] == "phase")
    ]:
        mixtures = Mixtures.of([stability.counts_of(row) for row in rows])
        heights, floor = hull.heights(mixtures, np.array([row["e_form"] for row in rows]))
        products = floor.products()
        for k in np.flatnonzero(np.isfinite(heights)):
            rows[k] |= {
                "e_above_hull": heights[k].round(9),
                "decomposes_to": products[k],
                "references": findings.phase_set,
            }


def _own_columns(row: dict[str, Any]) -> dict[str, Any]:
    own = {name: text for name in ("measured_from", "parent") if (text := row.pop(name, ""))}
    if found := row.get("configuration"):
        own |= {"dopant": found["dopant"], "dopants": len(found["sites"])}
    for name, guess in (row.get("predictions") or {}).items():
        own |= {f"{name}_predicted": guess["mean"], f"{name}_predicted_std": guess["std"]}
    return own | row["properties"]


def calculations_table(database: Database, **where: Any) -> "DataFrame":
    import pandas as pd

    stored = [c for c in COLUMNS if c in Calculation.model_fields and c != "scheme"]
    more = ["scheme_id", "scale", "sites", "prediction", "properties", "created"]
    defects = ["configuration", "predictions", "measured_from", "parent"]
    rows, extra = database.rows([*stored, *more, *defects], **where), dict[str, None]()
    verdicts = {j.candidate: j.verdict for j in database.findings().judgements}
    for row in rows:
        prediction = row["prediction"] or {}
        row |= {"predicted": prediction.get("mean"), "predicted_std": prediction.get("std")}
        row |= {"folder": str(database.directory / row["folder"]), "scheme": row["scheme_id"]}
        row |= {"verdict": verdicts.get(row["id"], ""), "decomposes_to": "", "references": ""}
        octahedral = bool(row["sites"] or "lattice_constant" in row["properties"])
        row["perovskite"] = octahedral and row["state"] == "done"
        row |= (own := _own_columns(row))
        extra |= dict.fromkeys(own)
    _add_hull(database, rows, not where)
    rows.sort(key=lambda row: row["created"])
    columns = dict.fromkeys([*COLUMNS, *(name for name in DEFECT_COLUMNS if name in extra), *extra])
    return pd.DataFrame(rows, columns=list(columns)).astype(dict.fromkeys(NUMBERS, float))


def ranking(database: Database) -> "DataFrame":
    """The usable candidates of the present engine settings, the best first.

    Those that meet the constraints are `feasible`. With two objectives the Pareto front leads.
    """
    from perovflow.campaign.schema import goal_of
    from perovflow.learning.goal import pareto

    record = database.campaign()
    table = calculations_table(database, setup=record.setup, kind="candidate", state="done").dropna(
        subset="e_form"
    )
    goal = goal_of(record.settings)
    table = table.reindex(columns=list(dict.fromkeys([*table, *goal.quantities])))
    values = {name: table[name].to_numpy() for name in goal.quantities}
    points, table["feasible"] = goal.points(values), goal.met(values)
    table["front"] = table["feasible"]
    if len(goal.objectives) == 2:
        table.loc[table["feasible"], "front"] = pareto(points[table["feasible"]])
    if "e_dopant" in goal.objectives:  # each dopant's best, then each one's second best
        table["dopant"] = table.get("dopant", "")
        points = table.groupby("dopant")[["e_dopant"]].rank().to_numpy()
    order = ["feasible", "front", "merit", "e_form"]
    table = table.assign(merit=points[:, 0]).sort_values(
        order, ascending=[False, False, True, True], ignore_index=True
    )
    judgements, ids = database.findings().judgements, set(table["id"])
    table.attrs = {
        "objectives": goal.quantities,
        "verdicts": [j.model_dump() for j in judgements if j.candidate in ids],
    }
    return table.drop(columns=["merit"] + ["front"] * (len(goal.objectives) == 1))


def leaders(database: Database) -> list[dict[str, Any]]:
    table = ranking(database).head(SHOWN)
    columns = dict.fromkeys(["id", "formula", *table.attrs["objectives"], "e_form", "engine"])
    return json.loads(table[list(columns)].to_json(orient="records", double_precision=15))


def judgements_table(judgements: list[Judgement]) -> "DataFrame":
    import pandas as pd

    rows = [j.model_dump() | {"evidence": " ".join(j.evidence)} for j in judgements]
    first = ["formula", "verdict", "e_above_hull", "e_form"]
    columns = list(dict.fromkeys([*first, *(f for f in Judgement.model_fields if f != "basis")]))
    table = pd.DataFrame(rows, columns=columns).astype({"e_above_hull": float, "e_form": float})
    table.attrs["verdicts"] = [judgement.model_dump() for judgement in judgements]
    return table


def _write_structures(database: Database, table: "DataFrame", folder: Path) -> None:
    from perovflow.structures.files import write_structure

    folder.mkdir(parents=True, exist_ok=True)
    ids = table["id"][table["state"] == "done"].tolist()
    for first in range(0, len(ids), 500):
        for c in database.get(ids[first : first + 500]):
            if geometry := c.outcomes and c.outcomes[-1].geometry:  # a table's row has none
                atoms = c.start.atoms(geometry) if c.start else geometry.atoms()
                write_structure(atoms, folder / f"{c.formula}-{c.id}")


@writes(output="table")
def export(
    directory: Where, output: Where | None = None, structures: Where | None = None
) -> "DataFrame":
    """A row for every calculation, in the order picked; also as CSV if `output` is given.

    The folder `structures` gets each usable result as FORMULA-ID.cif and as FORMULA-ID.vasp.
    """
    with open_campaign(directory) as database:
        table = calculations_table(database)
        if structures is not None:
            _write_structures(database, table, Path(structures).expanduser())
    write_table(table, output)
    return table


@dataclass(frozen=True)
class Status:
    """`states` counts the candidates of the present engine settings; `others` counts the rest."""

    driver_running: bool
    queue_refusal: str
    engine: str
    candidates: int
    budget: dict[str, float | None]
    states: dict[str, int]
    references: dict[str, int]
    others: int
    core_hours: float
    best: list[dict[str, Any]]
    left_to_find: float | None
    competing_phases: str
    sources: list[str]
    verdicts: list[dict[str, Any]]
    failures: list[dict[str, Any]]


def status(directory: Where) -> Status:
    with open_campaign(directory) as database:
        campaign, total, findings = database.campaign(), database.count(), database.findings()
        states, references = (
            {
                state: database.count(setup=campaign.setup, kind=kind, state=state)
                for state in STATES
            }
            for kind in ("candidate", "reference")
        )
        failed = database.find(
            limit=10, setup=live_setups(database), state=[*FAILURES, "not_perovskite"]
        )
        return Status(
            driver_running=database.has_driver(),
            queue_refusal=campaign.refusal,
            engine=campaign.engine,
            candidates=campaign.candidates,
            budget=campaign.settings.get("budget", {}),
            states=states,
            references=references,
            others=max(0, total - sum(states.values()) - sum(references.values())),
            core_hours=database.core_hours(),
            best=findings.leaders,
            left_to_find=findings.left_to_find,
            competing_phases=findings.phase_set,
            sources=findings.sources,
            verdicts=[judgement.model_dump() for judgement in findings.judgements],
            failures=[c.model_dump(include={"id", "formula", "state", "cause"}) for c in failed],
        )
