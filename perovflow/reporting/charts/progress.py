"""How far a campaign has come, and what that has cost."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from perovflow.records import FAILURES
from perovflow.reporting.charts.chart import (
    ACCENT,
    FAINT,
    MAIN,
    MUTED,
    Chart,
    dots,
    legend,
    whole_numbers,
)
from perovflow.reporting.snapshot import HULL, Snapshot

TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def _best_so_far(seen: Snapshot) -> Chart:
    name, sign = seen.objective
    chart = Chart(
        "best_so_far",
        "Best so far",
        "Each result in the order of its pick."
        + " Heights are above the hull as it stands now." * (name == HULL),
    )
    axes, rows = chart.figure.subplots(), seen.results.dropna(subset=name)
    good, rest = rows[rows["feasible"]].sort_values("pick"), rows[~rows["feasible"]]
    dots(axes, rest["pick"], rest[name], FAINT, label="Not within the limits")
    # Each dopant is a search of its own.
    for k, (dopant, part) in enumerate(good.groupby("dopant")):
        best = sign * np.minimum.accumulate(sign * part[name].to_numpy())
        x, y = [*part["pick"], len(seen.picks)], [*best, best[-1]]
        dots(axes, part["pick"], part[name], f"C{k}", label=dopant or "Result")
        color, label = (f"C{k}", None) if dopant else (ACCENT, "Best so far")
        axes.step(x, y, where="post", color=color, label=label)
    if budget := seen.budget.get("calculations"):
        axes.axvline(budget, color=MUTED, linestyle="--", linewidth=1, label="Budget")
    axes.set(xlabel="Pick", ylabel=seen.described[name].label)
    axes.set_xlim(left=0)
    whole_numbers(axes)
    chart.mark_rows(seen, axes, rows, rows["pick"], rows[name], seen.goal.quantities)
    legend(chart, axes)
    return chart


def _over_time(axes: Axes, rows: pd.DataFrame, sums: dict[str, pd.Series], limit: float) -> None:
    """Running totals, by the time at which each row ended."""
    began = pd.to_datetime(rows["created"].min())
    seconds = (pd.to_datetime(rows["ended"], format="ISO8601") - began).dt.total_seconds()
    unit = next((u for u, size in TIME_UNITS.items() if seconds.max() >= 3 * size), "seconds")
    order = np.argsort(seconds.to_numpy())
    x = np.append(0, seconds.to_numpy()[order]) / TIME_UNITS[unit]
    for (label, amounts), color in zip(sums.items(), (MAIN, ACCENT), strict=True):
        if amounts.any():
            y = np.append(0, np.cumsum(amounts.to_numpy()[order]))
            axes.step(x, y, where="post", color=color, label=label)
    if limit:
        axes.axhline(limit, color=MUTED, linestyle="--", linewidth=1, label="Budget")
    axes.set_xlabel(f"Time since the first calculation ({unit})")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)


def progress(seen: Snapshot) -> Iterator[Chart]:
    if seen.searched and seen.results[seen.objective[0]].notna().any():
        yield _best_so_far(seen)
    if len(rows := seen.picks[seen.picks["ended"] != ""]):
        chart = Chart(
            "budget",
            "Calculations against the budget",
            "Candidates that have ended. One without a usable result spends the budget too.",
        )
        axes = chart.figure.subplots()
        sums = {"Ended": rows["ended"] != "", "Without a result": rows["state"] != "done"}
        _over_time(axes, rows, sums, seen.budget.get("calculations") or 0)
        axes.set_ylabel("Candidates")
        whole_numbers(axes, "y")
        legend(chart, axes)
        yield chart


def cost(seen: Snapshot) -> Iterator[Chart]:
    rows = seen.table[(seen.table["core_hours"] > 0) & (seen.table["ended"] != "")]
    if rows.empty:
        return
    hours = rows["core_hours"]
    chart = Chart(
        "core_hours",
        "Core-hours spent",
        "Of every calculation that has ended, with all its attempts.",
    )
    sums = {"In all": hours, "On failures": hours * rows["state"].isin(FAILURES)}
    _over_time(axes := chart.figure.subplots(), rows, sums, seen.budget.get("core_hours") or 0)
    axes.set_ylabel("Core-hours")
    legend(chart, axes)
    yield chart

    chart = Chart("cost_each", "Cost of one calculation", "By the kind of calculation.")
    unit = next(
        (u for u in ("hours", "minutes") if 3600 * hours.median() > TIME_UNITS[u]), "seconds"
    )
    axes, each = chart.figure.subplots(), hours * 3600 / TIME_UNITS[unit]
    kinds = dict(list(each.groupby(rows["kind"], sort=False)))
    edges = np.geomspace(each.min() / 1.2, each.max() * 1.2, 31).tolist()
    axes.hist(list(kinds.values()), edges, stacked=True, label=list(kinds), rwidth=0.9)
    axes.set(xscale="log", xlabel=f"Core-{unit}", ylabel="Calculations")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if edges[-1] < 300 * edges[0] else (1,)))
    whole_numbers(axes, "y")
    legend(chart, axes)
    yield chart
