"""Results against the convex hull, and against each other's trade-offs."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from perovflow.chemistry.composition import Occupancy, Perovskite
from perovflow.reporting.charts.chart import (
    ACCENT,
    FAINT,
    GOOD,
    MUTED,
    Chart,
    dots,
    legend,
    name_points,
    typeset,
)
from perovflow.reporting.snapshot import HULL, ON_HULL, Snapshot
from perovflow.reporting.wording import counted
from perovflow.thermo.heights import counts_of
from perovflow.thermo.hull import Mixtures

NAMED, CROWDED = 5, 100
STEPS = np.linspace(0, 1, 241)


def _heights(seen: Snapshot, rows: DataFrame) -> Chart:
    chart = Chart(
        "hull",
        "Height above the hull",
        f"The hull is of {seen.phase_set}, and of the campaign's other results. Only a "
        "compound that those lack can lie below it."
        + " With phases missing, each height is a lower bound."
        * (not seen.hull_is_complete),
    )
    axes = chart.figure.subplots()
    if metastable := seen.settings.get("verify", {}).get("metastable"):
        label = f"Within {1000 * metastable:g} meV/atom"
        axes.axhspan(0, metastable, color=GOOD, alpha=0.08, linewidth=0, label=label)
    axes.axhline(0, color=MUTED, linewidth=1)
    for on_hull, color, label in ((False, "C0", "Above the hull"), (True, GOOD, "On or below it")):
        part = rows[(rows[HULL] <= ON_HULL) == on_hull]
        dots(axes, part["e_form"], part[HULL], color, label=f"{label} ({len(part):,})")
    axes.set(xlabel=seen.described["e_form"].label, ylabel=seen.described[HULL].label)
    axes.use_sticky_edges = False
    chart.mark_rows(seen, axes, rows, rows["e_form"], rows[HULL], [HULL, "e_form"])
    top = rows.nsmallest(NAMED, HULL)
    name_points(axes, top["name"].tolist(), top["e_form"], top[HULL])
    legend(chart, axes)
    return chart


def _ends(middle: Perovskite) -> Iterator[tuple[Perovskite, Perovskite]]:
    """Each line through it: from a site without one of its elements, to that element alone."""
    for site in ("a", "b"):
        for symbol, share in (
            (mixture := getattr(middle, site)) if len(getattr(middle, site)) > 1 else ()
        ):
            rest = Occupancy.of({e: x / (1 - share) for e, x in mixture if e != symbol})
            low, high = (
                Perovskite(**{"a": middle.a, "b": middle.b, site: end}, delta=middle.delta)
                for end in (rest, Occupancy.of({symbol: "1"}))
            )
            yield low, high


def _along(ends: Mixtures, points: Mixtures) -> np.ndarray:
    """How far each point is from the first end to the second; NaN if it is not on that line."""
    start, way = ends.fractions[0], ends.fractions[1] - ends.fractions[0]
    apart = points.over(ends.numbers) - start
    x = apart @ way / (way @ way)
    return np.where(np.abs(apart - x[:, None] * way).max(axis=1) < 1e-7, x, np.nan)


def _cut(seen: Snapshot, rows: DataFrame) -> Iterator[Chart]:
    """Of the lines through the best mixed result, the one with the most results on it."""
    mixed = (
        Perovskite.stored(sites) for sites in rows["sites"] if len(sites["A"]) + len(sites["B"]) > 2
    )
    if (best := next(mixed, None)) is None:
        return
    cations = best.elements
    near = [bool(s) and cations.issuperset(chain(s["A"], s["B"])) for s in rows["sites"]]
    rows = rows[near]
    points = Mixtures.of([counts_of(row) for row in rows.to_dict("records")])  # type: ignore[arg-type]
    lines = {pair: Mixtures.of([end.counts for end in pair]) for pair in _ends(best)}
    pair = max(lines, key=lambda pair: np.isfinite(_along(lines[pair], points)).sum())
    rows, ends = rows.assign(x=_along(lines[pair], points)).dropna(subset="x"), lines[pair]

    hull = seen.hull
    assert hull is not None
    hull.learn(seen.results_within(cations))
    steps = np.union1d(STEPS, rows["x"].round(9))
    path = Mixtures(ends.numbers, np.column_stack([1 - steps, steps]) @ ends.fractions)
    known = np.isfinite(hull.heights(path.counts(), np.zeros(len(path))).values)
    if known.sum() < 2:
        return
    floor = hull.pruned.floor(path)
    tips = np.flatnonzero(known)[[0, -1]]

    def mixing(x: np.ndarray, e_form: np.ndarray) -> np.ndarray:
        return floor.scale[0] * (e_form - np.interp(x, steps[tips], floor.e_form[tips]))

    chart = Chart(
        "hull_cut",
        f"A cut through the hull at {best.formula}",
        "The lowest mixture of all phases and results along this line of compositions, and the "
        "results that lie on the line. Zero joins the two ends of the hull.",
    )
    axes, curve = chart.figure.subplots(), np.where(known, mixing(steps, floor.e_form), np.nan)
    axes.plot(steps, curve, color=MUTED, label="Convex hull")
    y = mixing(rows["x"].to_numpy(), rows["e_form"].to_numpy())
    for on_hull, color, label in ((False, "C0", "Above the hull"), (True, GOOD, "On it")):
        part = ((rows[HULL] <= ON_HULL) == on_hull).to_numpy()
        dots(axes, rows["x"][part], y[part], color, label=label, markersize=8, alpha=1)
    left, right = (typeset(end.formula) for end in pair)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], [left, "0.25", "0.5", "0.75", right])
    axes.set(
        xlim=(-0.05, 1.05),
        xlabel="Share of the right end",
        ylabel=f"Energy of mixing ({hull.conditions.unit})",
    )
    chart.mark_rows(seen, axes, rows, rows["x"], y, [HULL, "e_form"])
    products = floor.products()
    for k in np.flatnonzero(known)[::10]:
        chart.mark(axes, steps[k], curve[k], f"The hull at {steps[k]:.2f}\n{products[k]}")
    legend(chart, axes)
    yield chart


def _limits(axes: Axes, seen: Snapshot, x: str, y: str) -> None:
    for name, line in ((x, axes.axvline), (y, axes.axhline)):
        for limit in filter(np.isfinite, seen.goal.constraints.get(name, ())):
            line(limit, color=MUTED, linestyle="--", linewidth=1)


def _trade_off(seen: Snapshot, x: str, y: str) -> Iterator[Chart]:
    if (rows := seen.results.dropna(subset=[x, y])).empty:
        return
    both = y in seen.goal.objectives
    front = rows[rows["front"] & both].sort_values(x, ascending=seen.objective[1] > 0)
    chart = Chart(
        "pareto" if both else f"constraint_{y}",
        "Pareto front" if both else f"Constraint: {seen.described[y].phrase}",
        f"No other result within the constraints beats one of the front's {len(front):,} in both."
        if both
        else f"{counted(int(rows['feasible'].sum()), 'result')} of {len(rows):,} meet every "
        "constraint. The dashed lines are the limits.",
    )
    axes, good, rest = chart.figure.subplots(), rows[rows["feasible"]], rows[~rows["feasible"]]
    dots(axes, rest[x], rest[y], FAINT, label="Outside the limits")
    dots(axes, good[x], good[y], label="Result")
    if len(front):
        axes.step(
            front[x], front[y], "o-", where="post", color=ACCENT, linewidth=1.3, label="Front"
        )
    _limits(axes, seen, x, y)
    axes.set(xlabel=seen.described[x].label, ylabel=seen.described[y].label)
    chart.mark_rows(seen, axes, rows, rows[x], rows[y], seen.goal.quantities)
    top = front if both else good.head(NAMED * (len(rows) < CROWDED))
    name_points(axes, top["name"].tolist(), top[x], top[y])
    legend(chart, axes)
    yield chart


def stability(seen: Snapshot) -> Iterator[Chart]:
    first, *others = seen.goal.quantities
    for name in others:
        yield from _trade_off(seen, first, name)
    if len(rows := seen.results.dropna(subset=[HULL, "e_form", "sites"])):
        yield _heights(seen, rows)
        yield from _cut(seen, rows)
