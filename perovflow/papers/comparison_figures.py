"""The bench's figures: parity, learning curves and SHAP values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perovflow.reporting.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FEATURES = 12
MOST_GROUPS = 10  # as many as there are colours
DOTS: dict[str, Any] = {"s": 12, "linewidths": 0}


def parity_figure(predictions: pd.DataFrame, target: str) -> "Figure":
    """A panel for each `model`, of its test rows' `predicted` against their `actual`."""
    models = predictions.groupby("model", sort=False)
    across = models.ngroups if models.ngroups <= 5 else -(-models.ngroups // 2)
    down = -(-models.ngroups // across)
    figure = new_figure(2.3 * across + 0.8, 2.4 * down + 0.7)
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    low, high = predictions["actual"].min(), predictions["actual"].max()
    limits = (low - (margin := 0.12 * (high - low) or 1), high + margin)
    coloured = 1 < predictions["group"].nunique() <= MOST_GROUPS
    for axes, (model, rows) in zip(panels, models, strict=False):
        axes.plot(limits, limits, color="0.7", linewidth=0.8, zorder=0)
        for group, own in rows.groupby("group") if coloured else [("", rows)]:
            axes.scatter(own["actual"], own["predicted"], alpha=0.7, label=literal(group), **DOTS)
        outside = (~rows["predicted"].between(*limits)).sum()
        error = (rows["predicted"] - rows["actual"]).abs().mean()
        axes.set_title(f"{model}: MAE {error:.3g}", fontsize=10)
        if outside:
            axes.text(0.97, 0.03, f"{outside} off scale", ha="right", transform=axes.transAxes)
        axes.set(xlim=limits, ylim=limits, aspect="equal")
    for axes in panels[models.ngroups :]:
        axes.set_visible(False)
    if coloured:
        panels[0].legend(frameon=False, fontsize=8)
    figure.supxlabel(literal(target))
    figure.supylabel("Predicted")
    return figure


def curve_figure(errors: pd.DataFrame, target: str, new: str) -> "Figure":
    """The `mae` of each `model` against `new_rows`: on the group `new`, and on all rows."""
    figure = new_figure(8.5, 3.6)
    for axes, group in zip(figure.subplots(1, 2), (new, "all"), strict=True):
        for model, rows in errors[errors["group"] == group].groupby("model", sort=False):
            style: dict[str, Any] = {"color": "black"} if model == "default" else {"linewidth": 1}
            axes.plot(rows["new_rows"], rows["mae"], marker=".", label=model, **style)
        axes.set(xticks=errors["new_rows"].unique(), yscale="log", title=literal(group))
        axes.set(xlabel=f"Training rows of {literal(new)}", ylabel=f"MAE of {literal(target)}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def shap_figure(
    values: NDArray[np.float64], x: NDArray[np.float64], names: Sequence[str], target: str
) -> "Figure":
    """The most important features: their mean |SHAP|, and each row's value."""
    importance = np.abs(values).mean(axis=0)
    shown = np.argsort(importance)[-MOST_FEATURES:]
    figure = new_figure(9, 1.3 + 0.3 * max(len(shown), 4))
    bars, swarm = figure.subplots(1, 2, sharey=True, width_ratios=[1, 2])
    bars.barh(range(len(shown)), importance[shown], tick_label=[literal(names[k]) for k in shown])
    ranks = pd.DataFrame(x[:, shown]).rank(pct=True).to_numpy()
    heights = np.arange(len(shown)) + np.random.default_rng(0).uniform(-0.3, 0.3, ranks.shape)
    dots = swarm.scatter(values[:, shown], heights, c=100 * ranks, vmin=0, vmax=100, **DOTS)
    swarm.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    bars.set_xlabel("Mean |SHAP|")
    swarm.set_xlabel(f"SHAP value, in units of {literal(target)}")
    figure.colorbar(dots, label="Percentile of the feature")
    return figure
