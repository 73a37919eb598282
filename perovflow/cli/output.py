"""How results look in a terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from perovflow.commands.status import Status
    from perovflow.learning.saving import Model


def _number(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 1e-3 or abs(value) > 1e9 else f"{value:.4f}"


def _without_repeated_spelling(table: "DataFrame") -> "DataFrame":
    """A terminal has room for the user's spelling only where that is not the formula itself."""
    if "formula_given" not in table:
        return table
    given = table["formula_given"]
    return table.assign(formula_given=given.mask(given == table["formula"], ""))


def emit(table: "DataFrame", written: Path | None = None) -> None:
    """Prints a table, unless the command has written it to a file."""
    if len(table) and not written:
        table = _without_repeated_spelling(table)
        filled = table.loc[:, (table.notna() & (table != "")).any()]
        counts = filled.select_dtypes("Int64").columns
        filled = filled.astype(dict.fromkeys(counts, "string")).fillna(dict.fromkeys(counts, ""))
        print(filled.to_string(index=False, na_rep="", float_format=_number))


def print_ranking(table: "DataFrame", count: int = 10) -> None:
    if table.empty:
        print("No candidate has a formation energy yet.")
        return
    what = "DFT" if table["origin"].iloc[0] == "dft" else "a machine-learned potential, not DFT"
    units = ", ".join(f"{name} in {unit}" for name, unit in table.attrs["units"].items())
    print(f"The best of {len(table)} computed, from {what}: {units}.")
    top = table.head(count).assign(rank=lambda rows: rows.index + 1)
    flags = [name for name in ("feasible", "front") if name in top and not top[name].all()]
    doped = [name for name in ("dopant", "dopants") if name in top]
    columns = [
        "rank",
        "formula",
        *doped,
        *table.attrs["objectives"],
        "e_form",
        *flags,
        "engine",
        "id",
    ]
    emit(top[list(dict.fromkeys(columns))].round(4))
    if "e_above_hull" in columns and (references := top["references"].max()):
        print(f"The hull is of {references}.")
    for statement in top["measured_from"].dropna().unique() if "measured_from" in top else ():
        print(f"Measured from {statement}.")
    for note in filter(None, top["note"].unique()):
        print(f"{note}.")
    for row in top[top["cause"] != ""].itertuples():
        print(f"{row.formula} has {row.cause}.")


def print_verdicts(verdicts: list[dict[str, Any]]) -> None:
    for judged in verdicts:
        print(f"\n{judged['formula']}: {judged['verdict']}, by {judged['engine']}")
        print("\n".join(f"  {line}" for line in judged["evidence"]))


def print_validation(model: "Model") -> None:
    table = model.validation
    single = (table["split"] != "random") & (table["group"] != "all")
    print(f"Cross-validated errors of {model.target}; `covered` is the share in the 90% intervals.")
    emit(table[~single])
    if single.any():
        worst = table[single].nlargest(5, "mae")
        print(
            "Hardest when unseen, by MAE:",
            ", ".join(f"{e} {mae:.3g}" for e, mae in worst[["group", "mae"]].to_numpy()),
        )
        if model.kind == "default":
            print("A left-out element has helped to tune the model, so expect a larger error.")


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
        "Budget": budget and f"{budget}, among {status.candidates:,} candidates",
        "Candidates": _counts(status.states) or "none yet",
        "References": _counts(status.references),
        "Others": status.others
        and f"{status.others:,} phases, checks, defects, imports or earlier settings",
        "Hull": status.competing_phases,
        "Left": status.left_to_find is not None
        and f"about {status.left_to_find:.2g} more finds expected",
        "Stopped": status.stopped.removeprefix("Stopped "),
        "Verdicts": ", ".join(f"{each['formula']} {each['verdict']}" for each in status.verdicts),
        "Spent": f"{status.core_hours:.3g} core-hours",
    }
    print("\n".join(f"{name + ':':<12}{text}" for name, text in lines.items() if text))
    for statement in status.sources:
        print(f"{'Source:':<12}{statement}")
    if status.best:
        print("The best so far:")
    for row in status.best:
        values = "  ".join(
            f"{name} {value:.4f} {status.units[name]}"
            for name, value in row.items()
            if isinstance(value, float)
        )
        print(f"  {row['id']}  {values}  {row['formula']}")
    if status.failures:
        print("Without a result (`export` lists all):")
    for row in status.failures:
        print(f"  {row['id']}  {row['formula']}  {row['state']}: {row['cause']}")
