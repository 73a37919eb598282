"""What the top of the page says: the campaign, its state, its key figures and its leaders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perovflow.records import FAILURES
from perovflow.reporting.charts.predictions import FEWEST, covered
from perovflow.reporting.snapshot import HULL, ON_HULL, OPEN, Snapshot
from perovflow.reporting.wording import attributed, counted, listed, rounded

LEADERS = 3


class Tile(NamedTuple):
    title: str
    value: str
    detail: str
    limit: str = ""
    share: float = 0  # of that limit


def title(seen: Snapshot) -> str:
    settings = seen.settings
    if "substitute" in settings:
        places = {settings["substitute"]["element"]: settings["dopants"]}
    else:
        places = {name: site["dopants"] for name, site in settings.get("sites", {}).items()}
    dopants = listed([f"{', '.join(some)} on {name}" for name, some in places.items() if some])
    if host := Path(settings.get("host") or "").name:
        return host.replace("lepidocrocite", "TiO2 monolayer") + f" with {dopants}" * bool(dopants)
    return f"Perovskites with {dopants}" if dopants else seen.directory.name


def _window(seen: Snapshot, name: str, low: float, high: float) -> str:
    quantity = seen.described[name]
    if np.isfinite([low, high]).all():
        limits = f"{low:g} to {high:g}"
    else:
        limits = f"at least {low:g}" if np.isfinite(low) else f"at most {high:g}"
    return f"{quantity.phrase} {limits.replace('-', '−')} {quantity.unit}"


def aim(seen: Snapshot) -> str:
    if not seen.settings:
        return "Calculations that were imported or relaxed, with no search."
    wanted = [
        f"the {'lowest' if sign > 0 else 'highest'} {seen.described[name].phrase}"
        for name, sign in seen.aim.objectives.items()
    ]
    limits = listed([_window(seen, name, *window) for name, window in seen.aim.constraints.items()])
    among = f" among {counted(seen.record.candidates, 'candidate')}" * bool(seen.record.candidates)
    return f"A search{among} for {listed(wanted)}." + f" Constraints: {limits}." * bool(limits)


def state(seen: Snapshot) -> str:
    """With no driver and nothing open, it is idle unless its budget of calculations is spent."""
    live = seen.table["setup"].eq(seen.record.setup) | seen.table["kind"].eq("verification")
    states, picks = seen.table["state"][live], len(seen.picks)
    if seen.driver_running:
        return "running"
    if states.isin(OPEN).any():
        return "cancelled" if (states == "cancelled").any() else "in progress"
    if not picks:
        return "not started" if seen.settings else "no search"
    most = min(seen.budget.get("calculations") or np.inf, seen.record.candidates)
    return "finished" if picks >= most else "idle"


def _spent(title: str, amount: float, limit: float | None, detail: str) -> Tile:
    if limit is None:
        return Tile(title, rounded(amount), detail)
    return Tile(title, rounded(amount), detail, rounded(limit), amount / limit)


def _found(seen: Snapshot) -> Iterator[Tile]:
    if (good := seen.results[seen.results["feasible"]]).empty:
        return
    (name, sign), threshold = seen.objective, seen.goal.threshold
    quantity, merits = seen.described[name], sign * good[name]
    yield Tile(
        f"{'Lowest' if sign > 0 else 'Highest'} {quantity.phrase}",
        quantity.number(sign * merits.min()),
        quantity.unit
        + "; the true height may be greater, as the hull is incomplete"
        * (name == HULL and not seen.hull_is_complete),
    )
    among = f"of {counted(len(seen.results), 'result')}"
    if len(seen.goal.objectives) == 2:
        yield Tile("On the Pareto front", f"{good['front'].sum():,}", among)
    elif threshold is not None:
        if (left := seen.findings.left_to_find) is not None:
            among += f"; about {rounded(float(f'{left:.2g}'))} more expected"
        if (name, sign, threshold) == (HULL, 1, 0):
            yield Tile("On or below the hull", f"{(merits <= ON_HULL).sum():,}", among)
        else:
            yield Tile(
                f"As good as {threshold:g}", f"{(merits <= sign * threshold).sum():,}", among
            )


def tiles(seen: Snapshot) -> Iterator[Tile]:
    states = (seen.picks if seen.settings else seen.table)["state"]
    counts = (f"{n:,} {name}".replace("_", " ") for name, n in states.value_counts().items())
    yield _spent(
        "Candidates computed" if seen.settings else "Calculations",
        (~states.isin(OPEN)).sum(),
        seen.budget.get("calculations"),
        ", ".join(counts) or "none yet",
    )
    yield from _found(seen)
    for name, tested in list(seen.tested.items())[:1]:
        quantity, inside = seen.described[name], covered(tested, np.array([0.9]))[0]
        yield Tile(
            "Mean error of predictions",
            quantity.number(tested["error"].abs().mean()),
            f"{quantity.unit} in {quantity.phrase}"
            + f"; {inside:.0%} in their 90% interval" * (len(tested) >= FEWEST),
        )
    if (hours := seen.table["core_hours"].sum()) or seen.settings:
        failed = int(seen.table["state"].isin(FAILURES).sum())
        detail = counted(len(seen.table), "calculation")
        detail += f", {failed:,} failed or unconverged" * bool(failed)
        yield _spent("Core-hours", hours, seen.budget.get("core_hours"), detail)


def _values(seen: Snapshot, place: int) -> Iterator[tuple[Any, str, str]]:
    """Each quantity of a result, with what had been predicted for it."""
    for name in seen.quantities:
        quantity, tested, guess = seen.described[name], seen.tested.get(name), ""
        if tested is not None and place in tested.index:
            guess = " ± ".join(quantity.number(tested[part][place]) for part in ("mean", "std"))
        if np.isfinite(value := seen.results[name][place]):
            yield quantity, quantity.number(value), guess


def leaders(seen: Snapshot) -> Iterator[dict[str, Any]]:
    """The first few, and any other that has a verdict."""
    rows = seen.results
    for place in rows.index[(rows.index < LEADERS) | rows["id"].isin(list(seen.judgements))]:
        row = rows.iloc[place].to_dict()
        judged = seen.judgements.get(row["id"])
        # Another engine's numbers stand apart from the campaign's own.
        other = judged.model_dump() if judged and judged.engine != row["engine"] else {}
        yield row | {
            "rank": place + 1,
            "quantities": list(_values(seen, place)),
            "judged": judged,
            "judge": judged and attributed(judged.engine, judged.origin),
            "again": [
                (seen.described[name], seen.described[name].number(other[name]))
                for name in (HULL, "e_form")
                if other.get(name) is not None
            ],
        }
