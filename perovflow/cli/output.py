"""How results look in a terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from perovflow.tables import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

    from perovflow.campaign.results import Status


def emit(table: "DataFrame", output: Path | None) -> None:
    if output:
        write_table(table, output)
    elif len(table):
        filled = table.loc[:, (table.notna() & (table != "")).any()]
        print(filled.to_string(index=False, na_rep="", float_format="{:.4f}".format))


def print_ranking(table: "DataFrame", count: int = 10) -> None:
    if table.empty:
        print("No candidate has a formation energy yet.")
        return
    what = "DFT" if table["origin"].iloc[0] == "dft" else "a machine-learned potential, not DFT"
    print(f"Lowest formation energies of {len(table)} computed, in eV/atom, from {what}:")
    top = table.head(count).assign(rank=lambda rows: rows.index + 1)
    emit(top[["rank", "formula", "e_form", "engine", "id"]], None)


def _counts(states: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in states.items() if count)


def print_status(status: "Status") -> None:
    budget = ", ".join(
        f"{limit:g} {unit.replace('_', '-')}" for unit, limit in status.budget.items() if limit
    )
    lines = {
        "Driver": "running" if status.driver_running else "not running",
        "Refused": status.queue_refusal,
        "Engine": status.engine,
        "Budget": budget and f"{budget}, among {status.candidates:,} compositions",
        "Candidates": _counts(status.states) or "none yet",
        "References": _counts(status.references),
        "Others": status.others and f"{status.others:,} imported, relaxed or of earlier settings",
        "Spent": f"{status.core_hours:.3g} core-hours",
    }
    print("\n".join(f"{name + ':':<12}{text}" for name, text in lines.items() if text))
    if status.best:
        print("Lowest formation energies, eV/atom:")
    for row in status.best:
        print(f"  {row['id']}  {row['e_form']:8.4f}  {row['formula']}")
    if status.failures:
        print("Without a result (`export` lists all):")
    for row in status.failures:
        print(f"  {row['id']}  {row['formula']}  {row['state']}: {row['cause']}")
