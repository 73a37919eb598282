"""The scans of the A site."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from perovflow.reporting.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SLICES = 6
MOST_LABELLED = 16  # elements, in whose cells the fraction still fits


def grid(table: pd.DataFrame, target: str, family: str) -> "Figure":
    """Slices at a few masses."""
    masses = table["m_A"].unique()
    masses = masses[np.unique(np.linspace(0, len(masses) - 1, SLICES).round().astype(int))]
    figure, rows = new_figure(9, 5.5), 1 + (len(masses) > 3)
    panels = figure.subplots(rows, -(-len(masses) // rows), sharex=True, sharey=True, squeeze=False)
    shown = table[table["m_A"].isin(masses)]
    low, high = shown["mean"].min(), shown["mean"].max()
    for axes, mass in zip(panels.flat, masses, strict=False):
        plane = shown[shown["m_A"] == mass].pivot(index="EN_A", columns="r_A", values="mean")
        mesh = axes.pcolormesh(plane.columns, plane.index, plane, vmin=low, vmax=high)
        axes.set_title(f"mass {mass:.0f} u", fontsize="medium")
    for axes in panels.flat[len(masses) :]:
        axes.remove()
    figure.colorbar(mesh, ax=figure.axes, label=f"predicted {literal(target)}")
    figure.supxlabel("radius of A (Å)", fontsize="medium")
    figure.supylabel("electronegativity of A", fontsize="medium")
    figure.suptitle(family)
    return figure


def pairs(table: pd.DataFrame, target: str, family: str) -> "Figure":
    """Each pair's best value, and the share of the row's element that gives it."""
    pure = table[table["first"] == table["second"]].sort_values("mean")
    order = pd.Index(pure["first"])
    first, second = (order.get_indexer(pd.Index(table[name])) for name in ("first", "second"))
    values, shares = np.zeros((2, len(order), len(order)))
    values[second, first] = values[first, second] = table["mean"]
    shares[second, first], shares[first, second] = 1 - table["x"], table["x"]
    side = float(np.clip(0.13 * len(order), 4.5, 10))
    figure = new_figure(2 * side + 1.5, side + 0.4)
    left, right = figure.subplots(1, 2)
    figure.colorbar(left.imshow(values, aspect="auto"), label=f"best predicted {literal(target)}")
    image = right.imshow(shares, cmap="coolwarm", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="share of the row's element")
    few = len(order) <= MOST_LABELLED
    for axes in (left, right):
        axes.set_xticks(range(len(order)), order, rotation=0 if few else 90)
        axes.set_yticks(range(len(order)), order)
        axes.tick_params(labelsize="small" if few else 7)
    for (row, column), share in np.ndenumerate(shares) if few else ():
        ink = "white" if abs(share - 0.5) > 0.3 else "black"
        right.text(column, row, f"{share:.2g}", ha="center", va="center", fontsize=8, color=ink)
    figure.suptitle(family)
    return figure


def lanthanides(table: pd.DataFrame, target: str, family: str) -> "Figure":
    """The values along the series, and what each dopant changes against the sizes of the ions."""
    figure = new_figure(10, 4)
    left, right = figure.subplots(1, 2)
    hosts = table.drop_duplicates("host")
    left.plot(hosts["host"], hosts["undoped"], "ks--", markersize=4, label="undoped")
    for dopant, rows in table.groupby("dopant", sort=False):
        left.plot(rows["host"], rows["mean"], "o-", markersize=4, label=f"half {dopant}")
        right.plot(rows["radius_difference"], rows["lowered_by"], "o", markersize=4)
    left.tick_params(axis="x", labelsize="small")
    right.axhline(0, color="0.6", linewidth=0.8)
    left.set(xlabel="host on the A site", ylabel=f"predicted {literal(target)}")
    right.set(xlabel="dopant's radius less the host's (Å)", ylabel="undoped less doped")
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(family)
    return figure
