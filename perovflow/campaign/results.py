"""What a campaign has found. Heights, ranks and verdicts are derived here, each time anew."""

import json
from typing import TYPE_CHECKING, Any

from perovflow.records import (
    FAILURES,
    OPEN,
    Calculation,
    CampaignRecord,
    Judgement,
    Summary,
    scale_key,
)
from perovflow.stores.database import Database

if TYPE_CHECKING:
    from pandas import DataFrame

    from perovflow.learning.goal import Goal
    from perovflow.thermo.heights import ResultHull, Row

COLUMNS = [
    *("id", "kind", "formula", "state", "engine", "energy", "e_form", "e_above_hull", "folder"),
    *("origin", "scheme", "setup", "atoms", "predicted", "predicted_std", "core_hours", "cause"),
    *("variant", "decomposes_to", "references", "lattice_constant", "bond_angle", "moment"),
    *("verdict", "perovskite", "e_above_hull_unit", "note"),
]
NUMBERS = [
    *("energy", "e_form", "e_above_hull", "predicted", "predicted_std"),
    *("lattice_constant", "bond_angle", "moment"),
]
TEXTS = ["decomposes_to", "references", "verdict", "e_above_hull_unit", "note"]
# Only in a table in which some row has them, and before any other properties.
DEFECT_COLUMNS = [
    *("dopant", "dopants", "e_dopant", "e_vac", "e_vac_min", "e_vac_std", "vacancy_difference"),
    *("measured_from", "parent"),
]
SHOWN = 5


def live_setups(database: Database) -> list[str]:
    """The present one, and those of the engines that verify."""
    verifying = (row["setup"] for row in database.rows(["setup"], kind="verification"))
    return sorted({database.campaign().setup, *verifying})


def empty_hull(
    database: Database, scheme: str = "", engine: str = "", with_verified: bool = False
) -> "ResultHull | None":
    """Of the competing phases alone, for the campaign's results or for another engine's."""
    record, phase_set = database.campaign(), database.findings().phase_set
    if not phase_set or (scheme.endswith(" own") and not phase_set.potential):
        return None
    from perovflow.thermo.heights import KINDS, ResultHull
    from perovflow.thermo.stability import Conditions

    conditions = Conditions.model_validate(record.settings.get("conditions", {}))
    kinds = (*KINDS, "verification") if with_verified else KINDS
    return ResultHull(
        phase_set, scheme or record.scheme, engine or record.engine, conditions, kinds
    )


def _hull_rows(database: Database) -> list["Row"]:
    from perovflow.thermo.heights import FIELDS

    return list(database.rows([*FIELDS, "cause"], state=["done", *FAILURES]))


def judgements(database: Database, rows: list["Row"] | None = None) -> list[Judgement]:
    """Each verification, set against the hull as it stands. `rows` spare reading the store."""
    if not (verifications := database.findings().verifications):
        return []
    from perovflow.workflows.verdicts import METASTABLE, judged

    by_id, found = {row["id"]: row for row in rows or _hull_rows(database)}, []
    limit = database.campaign().settings["verify"].get("metastable", METASTABLE)
    hulls: dict[str, ResultHull | None] = {}
    for shown in verifications:
        best = by_id.get(shown.calculation)
        scheme = scale_key(best["scheme_id"], best["scale"]) if best and best["sites"] else ""
        if scheme and scheme not in hulls:
            hulls[scheme] = hull = empty_hull(database, scheme, shown.engine, with_verified=True)
            if hull:  # another structure type is weighed by itself, against the perovskite
                hull.learn(r for r in by_id.values() if r["sites"] or r["kind"] != "verification")
        found.append(judged(shown, best, hulls.get(scheme), limit))
    return found


def _own_columns(row: dict[str, Any]) -> dict[str, Any]:
    own = {name: text for name in ("measured_from", "parent") if (text := row.pop(name, ""))}
    if found := row.get("configuration"):
        own |= {"dopant": found["dopant"], "dopants": len(found["sites"])}
    for name, guess in (row.get("predictions") or {}).items():
        own |= {f"{name}_predicted": guess["mean"], f"{name}_predicted_std": guess["std"]}
    return own | row["properties"]


def _add_heights(database: Database, rows: list[dict[str, Any]], every: list["Row"]) -> None:
    """A candidate whose height is aimed at, and missing, gets the cause."""
    if hull := empty_hull(database):
        hull.learn(every)
        aimed_at = "e_above_hull" in database.campaign().quantities
        if hull.by_engine and not (hull.computed or aimed_at):
            return
        for row, columns in zip(rows, hull.columns(rows), strict=True):
            why = columns.pop("why", "") * (aimed_at and row["kind"] == "candidate")
            row |= columns | {"cause": row["cause"] or why}


def calculations_table(database: Database, more: tuple[str, ...] = (), **where: Any) -> "DataFrame":
    """A row for each calculation, with `more` of the stored fields. `attrs` has the `verdicts`."""
    import pandas as pd

    stored = [c for c in COLUMNS if c in Calculation.model_fields and c != "scheme"]
    needed = ["scheme_id", "scale", "sites", "prediction", "properties", "created", *more]
    needed += ["configuration", "predictions", "measured_from", "parent"]
    rows = database.rows(list(dict.fromkeys(stored + needed)), **where)
    findings, extra = database.findings(), dict[str, None]()
    every: list[Row] = list(rows)
    if where and (findings.phase_set or findings.verifications):
        every = _hull_rows(database)
    verdicts = {judged.candidate: judged for judged in judgements(database, every)}
    for row in rows:
        prediction, judged = row["prediction"] or {}, verdicts.get(row["id"])
        row |= dict.fromkeys(TEXTS, "") | {"note": row.get("note", "")}
        row |= {"predicted": prediction.get("mean"), "predicted_std": prediction.get("std")}
        row |= {"folder": str(database.directory / row["folder"]), "scheme": row["scheme_id"]}
        octahedral = bool(row["sites"] or "lattice_constant" in row["properties"])
        row |= {"perovskite": octahedral and row["state"] == "done"}
        row |= {"verdict": judged.verdict if judged else ""} | (own := _own_columns(row))
        extra |= dict.fromkeys(own)
    _add_heights(database, rows, every)
    rows.sort(key=lambda row: row["created"])
    columns = dict.fromkeys([*COLUMNS, *(n for n in DEFECT_COLUMNS if n in extra), *extra, *more])
    table = pd.DataFrame(rows, columns=list(columns)).astype(dict.fromkeys(NUMBERS, float))
    table.attrs["verdicts"] = [judged.model_dump() for judged in verdicts.values()]
    return table


def ranked(table: "DataFrame", goal: "Goal") -> "DataFrame":
    """The best first: those that meet the constraints are `feasible`, and lead.

    With two objectives, those on the Pareto `front` lead the feasible ones.
    """
    import numpy as np

    from perovflow.learning.goal import pareto

    table = table.reindex(columns=list(dict.fromkeys([*table, *goal.quantities])))
    values = {name: table[name].to_numpy(float) for name in goal.quantities}
    points, feasible = goal.points(values), goal.met(values)
    front = feasible & (len(goal.objectives) == 2)
    if front.any():
        front[feasible] = pareto(points[feasible])
    order = np.lexsort((table["e_form"], points[:, 0], ~front, ~feasible))
    return table.assign(feasible=feasible, front=front).iloc[order].reset_index(drop=True)


def ranking(database: Database) -> "DataFrame":
    """The usable candidates of the present settings, the best first.

    Its `attrs` have the `objectives`, their `units`, and the `verdicts` on these candidates.
    """
    from perovflow.campaign.file.picks import goal_of

    record = database.campaign()
    goal, whole = (
        goal_of(record.settings),
        calculations_table(database, setup=record.setup, kind="candidate", state="done"),
    )
    table = ranked(whole.dropna(subset="e_form"), goal)
    ids = set(table["id"])
    table.attrs = {
        "objectives": goal.quantities,
        "units": units_of(record),
        "verdicts": [judged for judged in whole.attrs["verdicts"] if judged["candidate"] in ids],
    }
    return table.drop(columns=["front"] * (len(goal.objectives) == 1))


def units_of(record: CampaignRecord) -> dict[str, str]:
    """Of the properties that a campaign aims at, and of the formation energy."""
    return {name: shown.unit for name, shown in record.quantities.items()} | {"e_form": "eV/atom"}


def results_stamp(database: Database) -> str:
    """Changes whenever a result arrives or is withdrawn."""
    ended = database.count() - database.count(state=[*OPEN, "cancelled"])
    return f"{database.count(state='done')} of {ended}"


def summarise(database: Database, save: bool = True) -> Summary:
    """The leaders and the verdicts. Only a driver may `save` them."""
    stamp, table = results_stamp(database), ranking(database)
    columns = dict.fromkeys(["id", "formula", *table.attrs["objectives"], "e_form", "engine"])
    top = table.head(SHOWN)[[*columns, "feasible"]].to_json(orient="records", double_precision=15)
    summary = Summary(results=stamp, leaders=json.loads(top), judgements=table.attrs["verdicts"])
    if save:
        database.note(summary=summary)
    return summary
