"""The figure of `compute`: each property against the conditions, or else by compound."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pandas import DataFrame

from perovflow.reporting.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXES = {"temperature": "Temperature (K)", "po2": "Oxygen pressure (atm)"}
UNITS = {"temperature": "K", "po2": "atm of O2"}


def _conditions(rows: DataFrame, names: list[str]) -> str:
    return ", ".join(f"{rows[name].iloc[0]:g} {UNITS[name]}" for name in names)


def _curves(axes: "Axes", table: DataFrame, name: str, varied: list[str]) -> None:
    along, *others = varied
    for _, rows in table.groupby(["input", *others], sort=False):
        label = ", ".join(filter(None, [rows["formula"].iloc[0], _conditions(rows, others)]))
        axes.plot(rows[along], rows[name], marker="o", markersize=3, label=literal(label))
    axes.set(xlabel=AXES[along], xscale="log" if along == "po2" else "linear")


def properties_figure(table: DataFrame, labels: Mapping[str, str], points: int) -> "Figure":
    """A panel for each property. The table has so many `points` of conditions for each input."""
    table = table.assign(input=table.index // points)
    stated = [name for name in AXES if name in table]
    varied = [name for name in stated if table[name].nunique() > 1]
    figure = new_figure(5.5 * len(labels), 4 if varied else 1.5 + 0.3 * len(table))
    for axes, (name, label) in zip(
        figure.subplots(1, len(labels), squeeze=False)[0], labels.items(), strict=True
    ):
        if varied:
            _curves(axes, table, name, varied)
            axes.set_ylabel(literal(label))
            axes.legend(fontsize="small")
        else:
            axes.plot(table[name], table.index, "o")
            axes.set_yticks(table.index, [literal(formula) for formula in table["formula"]])
            axes.set(xlabel=literal(label), ylim=(len(table) - 0.5, -0.5))
    fixed = _conditions(table, [name for name in stated if name not in varied])
    figure.suptitle(
        literal(", ".join(filter(None, [table["engine"].iloc[0], fixed]))), size="medium"
    )
    return figure
