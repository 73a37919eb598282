"""The surrogate's predictions, each as it stood before its result."""

from collections.abc import Iterator

import numpy as np
from pandas import DataFrame
from scipy.special import ndtri

from perovflow.reporting.charts.chart import (
    ACCENT,
    FAINT,
    MANY,
    MUTED,
    Chart,
    dots,
    legend,
    whole_numbers,
)
from perovflow.reporting.snapshot import HULL, Snapshot
from perovflow.reporting.wording import counted, listed

FEWEST = 5  # predictions, for a share of them to mean anything
WITH_BARS = 200


def covered(rows: DataFrame, levels: np.ndarray) -> np.ndarray:
    """The share of results within each central interval of their predictions."""
    misses = np.sort((rows["error"].abs() / rows["std"].clip(lower=1e-12)).to_numpy())
    return np.searchsorted(misses, ndtri(0.5 + levels / 2), side="right") / len(rows)


def _parity(seen: Snapshot, name: str, rows: DataFrame) -> Chart:
    quantity = seen.described[name]
    chart = Chart(
        f"predicted_{name}",
        f"Predicted against computed: {quantity.phrase}",
        f"{counted(len(rows), 'prediction')}, each stored when its candidate was picked. "
        f"The mean absolute error is {quantity.text(rows['error'].abs().mean())}."
        + " Later results may have moved the hull, which adds to these errors."
        * (name == HULL),
    )
    axes = chart.figure.subplots()
    if len(rows) <= WITH_BARS:
        ends = rows["mean"] - rows["std"], rows["mean"] + rows["std"]
        axes.vlines(rows[name], *ends, color=FAINT, linewidth=1.2, label="± 1 standard deviation")
    dots(axes, rows[name], rows["mean"], zorder=3)
    middle = float(rows[name].median())
    axes.axline((middle, middle), slope=1, color=MUTED, linewidth=1, label="Exact")
    axes.set(xlabel=f"Computed ({quantity.unit})", ylabel=f"Predicted ({quantity.unit})")
    for row in rows.head(MANY).to_dict("records"):
        guess = f"{quantity.number(row['mean'])} ± {quantity.text(row['std'])}"
        text = f"{row['name']}\nPredicted: {guess}\nComputed: {quantity.text(row[name])}"
        chart.mark(axes, row[name], row["mean"], text, row["id"])
    legend(chart, axes)
    return chart


def _calibration(seen: Snapshot, tested: dict[str, DataFrame]) -> Chart:
    shares = listed(
        [
            f"{covered(rows, np.array([0.9]))[0]:.0%} ({seen.described[name].phrase})"
            for name, rows in tested.items()
        ]
    )
    chart = Chart(
        "calibration",
        "Calibration",
        f"The 90% intervals held {shares} of the results. Below the line the surrogate was "
        "too sure of itself. The band is what chance allows, 19 times in 20.",
    )
    axes, levels = chart.figure.subplots(), np.linspace(0, 1, 101)
    chance = 1.96 * np.sqrt(levels * (1 - levels) / min(map(len, tested.values())))
    axes.fill_between(levels, levels - chance, levels + chance, color=FAINT, alpha=0.3, linewidth=0)
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1)
    for name, rows in tested.items():
        axes.plot(levels, covered(rows, levels), label=seen.described[name].title)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    axes.set(xlabel="Predicted interval", ylabel="Results inside it")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")
    legend(chart, axes)
    return chart


def _learning(seen: Snapshot, name: str, rows: DataFrame) -> Chart:
    quantity, window = seen.described[name], max(FEWEST, len(rows) // 25)
    chart = Chart(
        "errors",
        "Errors as it learns",
        f"Of the {quantity.phrase}. The lines are root mean squares over {window:,} picks.",
    )
    axes, ordered = chart.figure.subplots(), rows.sort_values("pick")
    dots(axes, rows["pick"], rows["error"].abs(), FAINT)
    for column, label, color in (("error", "Actual", ACCENT), ("std", "Expected", "C0")):
        squares = (ordered[column] ** 2).rolling(window, min_periods=1, center=True).mean()
        axes.plot(ordered["pick"], np.sqrt(squares), color=color, label=label)
    axes.set(xlabel="Pick", ylabel=f"Size of the error ({quantity.unit})")
    axes.set_ylim(bottom=0)
    whole_numbers(axes)
    chart.mark_rows(seen, axes, rows, rows["pick"], rows["error"].abs(), [name])
    legend(chart, axes)
    return chart


def predictions(seen: Snapshot) -> Iterator[Chart]:
    for name, rows in seen.tested.items():
        yield _parity(seen, name, rows)
    if enough := {name: rows for name, rows in seen.tested.items() if len(rows) >= FEWEST}:
        yield _calibration(seen, enough)
        yield _learning(seen, *next(iter(enough.items())))
