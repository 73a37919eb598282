"""The page's tables, as the data that its script sorts and filters."""

import os
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from perovflow.records import FAILURES
from perovflow.reporting.failures import failures
from perovflow.reporting.snapshot import COMPARABLE, Snapshot
from perovflow.reporting.wording import ORIGINS

RANKED = 1000


@dataclass(frozen=True)
class Column:
    """With no `digits` a number gets three significant ones. An `energy` sorts by scheme first."""

    key: str
    title: str
    kind: Literal["text", "prose", "formula", "code", "tag", "number", "energy"] = "text"
    digits: int | None = None
    unit: str = ""


@dataclass(frozen=True)
class Listing:
    title: str
    note: str
    rows: pd.DataFrame
    columns: list[Column]
    page: int = 10

    def data(self) -> dict[str, Any]:
        """Column by column, without the empty ones, and without costs that are all zero."""
        columns = []
        for column in self.columns:
            cells = self.rows[column.key]
            if column.kind in ("number", "energy"):
                cells = cells.astype(float).round(8 if column.digits is None else column.digits + 3)
            filled = cells.notna() & (cells != "")
            if filled.any() and (column.digits is not None or (cells != 0).any()):
                values = np.where(filled, cells.to_numpy(object), None).tolist()  # type: ignore[call-overload]
                columns.append(asdict(column) | {"values": values})
        return {"columns": columns, "page": self.page}


def _quantity(seen: Snapshot, name: str, kind: Literal["number", "energy"] = "number") -> Column:
    title, unit, digits = seen.described[name]
    return Column(name, title, kind if unit.startswith("eV") else "number", digits, unit)


def _count(key: str, title: str) -> Column:
    return Column(key, title, "number", 0)


FORMULA, STATE = Column("name", "Formula", "formula"), Column("state", "State", "tag")
ENGINE, ORIGIN = Column("engine", "Engine"), Column("origin", "Origin", "tag")
ID, HOURS = Column("id", "Id", "code"), Column("core_hours", "Core-hours", "number")
KIND, SCHEME = Column("kind", "Kind", "tag"), Column("scheme", "Scheme", "code")
VERDICT = Column("verdict", "Verdict", "tag")


def _ranking(seen: Snapshot) -> Listing:
    rows, predicted = seen.results.head(RANKED), []
    for name, tested in seen.tested.items():
        if name in seen.goal.objectives or not seen.tested.keys() & seen.goal.objectives.keys():
            rows = rows.assign(**{f"{name}_{part}": tested[part] for part in ("mean", "std")})
            _, unit, digits = seen.described[name]
            predicted += [
                Column(f"{name}_mean", f"Predicted {name}", "number", digits, unit),
                Column(f"{name}_std", "±", "number", digits, "1 s.d."),
            ]
    rows = rows.assign(
        rank=rows.index + 1,
        origin=rows["origin"].map(ORIGINS),
    )
    columns = [
        _count("rank", "Rank"),
        FORMULA,
        *(Column("dopant", "Dopant"), _count("dopants", "Count")),
        *(_quantity(seen, name) for name in seen.quantities),
        *predicted,
        Column("standing", "Goal", "tag"),
        VERDICT,
        ORIGIN,
        Column("decomposes_to", "Competes with", "formula"),
        Column("note", "Note", "prose"),
        ID,
    ]
    cut = f"The best {RANKED:,} of {len(seen.results):,}; all are listed under Calculations. "
    note = cut * (len(seen.results) > RANKED)
    note += "Predictions are as they stood at the pick." * bool(predicted)
    return Listing("Ranking", note, rows, columns)


def _failures(seen: Snapshot) -> Listing:
    columns = [
        _count("count", "Count"),
        STATE,
        HOURS,
        Column("name", "First case", "formula"),
        Column("cause", "Its cause", "prose"),
        ID,
    ]
    note = "An incomplete one has its energy, but not all that is derived from it."
    rows = failures(seen)
    return Listing("Causes", note * bool((rows["state"] == "incomplete").any()), rows, columns)


def _cost(seen: Snapshot) -> Listing:
    hours = seen.table["core_hours"]
    rows = (
        seen.table.assign(
            done=seen.table["state"] == "done",
            each=hours.where(hours > 0),
            lost=hours * seen.table["state"].isin(FAILURES),
            origin=seen.table["origin"].map(ORIGINS),
        )
        .groupby(["kind", "engine", *COMPARABLE], as_index=False, sort=False)
        .agg(
            count=("id", "size"),
            done=("done", "sum"),
            core_hours=("core_hours", "sum"),
            each=("each", "median"),
            lost=("lost", "sum"),
        )
    )
    columns = [
        *(KIND, ENGINE, ORIGIN, SCHEME, _count("count", "Calculations"), _count("done", "Done")),
        HOURS,
        Column("each", "Median of one", "number", unit="core-hours"),
        Column("lost", "On failures", "number", unit="core-hours"),
    ]
    return Listing("By kind and engine", "", rows, columns)


def _calculations(seen: Snapshot) -> Listing:
    table, home = seen.table, f"{seen.directory}{os.sep}"
    rows = table.assign(
        number=np.arange(len(table)) + 1,
        scheme=table["scheme"] + " " + table["scale"],
        energy=np.nan if seen.searched else table["energy"],
        origin=table["origin"].map(ORIGINS),
        atoms=table["atoms"].where(table["atoms"] > 0),
        # A campaign's own folders follow from the ids, and its place is nobody else's business.
        folder=[
            "" if folder.startswith(f"{home}runs{os.sep}") else folder.removeprefix(home)
            for folder in table["folder"]
        ],
    )
    columns = [
        *(_count("number", "No."), FORMULA, KIND, STATE),
        *(
            _quantity(seen, name, "energy")
            for name in dict.fromkeys([*seen.goal.quantities, *seen.described])
        ),
        Column("energy", "Raw energy", "energy", 3, "eV/cell"),
        *(VERDICT, ORIGIN, ENGINE, SCHEME, _count("atoms", "Atoms"), HOURS, ID),
        *(Column("cause", "Cause", "prose"), Column("note", "Note", "prose")),
        Column("folder", "Read from", "prose"),
    ]
    note = "Energies compare only within a scheme, so they sort scheme by scheme."
    return Listing("Every calculation", note * (rows["scheme"].nunique() > 1), rows, columns, 15)


def listings(seen: Snapshot) -> dict[str, Listing]:
    """By the section that each is in. There is none without rows."""
    every = {"best": _ranking, "failures": _failures, "cost": _cost, "calculations": _calculations}
    return {name: found for name, make in every.items() if len((found := make(seen)).rows)}
