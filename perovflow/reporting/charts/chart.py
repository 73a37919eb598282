"""A figure with its caption, and with what the pointer finds on it in the page."""

import io
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from pandas import DataFrame

from perovflow.reporting.canvas import literal, new_figure
from perovflow.reporting.snapshot import Snapshot
from perovflow.reporting.wording import AMOUNT, is_formula

MAIN, ACCENT, GOOD, MUTED, FAINT = "C0", "C1", "C2", "#6b7785", "#b9c2cb"
HALF, FULL = 6.0, 12.2  # inches: the widths of the page's columns
# More points than this are drawn as a bitmap, and only so many answer to the pointer.
MANY = 1000


def style() -> AbstractContextManager[None]:
    """For drawing and for saving. It sets aside the user's own matplotlib settings."""
    return matplotlib.style.context(
        ["default", str(files("perovflow.reporting") / "assets" / "figures.mplstyle")]
    )


def typeset(text: str) -> str:
    """A formula with subscripts, and any other text as it is."""
    return re.sub(AMOUNT, r"$_{\1}$", text) if is_formula(text) else literal(text)


@dataclass
class Chart:
    name: str  # of its file
    title: str
    caption: str
    figure: Figure = field(default_factory=lambda: new_figure(HALF, 3.9))
    _marks: list[tuple[Axes, float, float, str, str]] = field(default_factory=list)

    @property
    def wide(self) -> bool:
        return self.figure.get_figwidth() > 1.3 * HALF

    def credit(self, source: str) -> None:
        """In the figure itself, so that it says where its numbers are from wherever it is used."""
        self.figure.supxlabel(literal(f"From {source}"), x=0.99, ha="right", size=8, color=MUTED)

    def mark(self, axes: Axes, x: float, y: float, text: str, calculation: str = "") -> None:
        self._marks.append((axes, x, y, text, calculation))

    def mark_rows(
        self,
        seen: Snapshot,
        axes: Axes,
        rows: DataFrame,
        x: ArrayLike,
        y: ArrayLike,
        names: Iterable[str],
    ) -> None:
        """Gives the first rows their name and these quantities, for the pointer."""
        names = list(dict.fromkeys(names))
        places = zip(np.asarray(x), np.asarray(y), strict=True)
        for row, place in zip(rows.head(MANY).to_dict("records"), places, strict=False):
            values = [
                f"{seen.described[name].title}: {seen.described[name].text(row[name])}"
                for name in names
                if np.isfinite(row[name])
            ]
            self.mark(axes, *place, "\n".join([row["name"], *values]), row["id"])

    def embedded(self) -> tuple[str, list[list[Any]]]:
        """The address of its picture, and its marks in shares of that from the top left."""
        self.figure.savefig(svg := io.BytesIO(), format="svg", dpi=170, metadata={"Date": None})
        marks = []
        for axes, x, y, *about in self._marks:  # only now is the layout settled
            left, up = axes.transData.transform((x, y)) / self.figure.bbox.size
            if 0 <= left <= 1 and 0 <= up <= 1:
                marks.append([round(left, 4), round(1 - up, 4), *about])
        return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}", marks


def arranged(charts: Iterable[Chart]) -> list[Chart]:
    """Narrow charts stand in pairs, so the last of an odd number is widened."""
    charts = list(charts)
    if len(narrow := [chart for chart in charts if not chart.wide]) % 2:
        narrow[-1].figure.set_figwidth(FULL)
    return charts


def dots(axes: Axes, x: ArrayLike, y: ArrayLike, color: str = MAIN, **more: Any) -> None:
    """Smaller and fainter, the more there are."""
    count = np.size(x)
    look: dict[str, Any] = {
        "markersize": np.interp(np.log10(count + 1), [1.7, 3, 5], [6.5, 3.5, 1.3]),
        "alpha": np.interp(np.log10(count + 1), [1.7, 3, 5], [0.9, 0.6, 0.2]),
        "markeredgewidth": 0,
        "rasterized": count > MANY,
    }
    if count:
        axes.plot(x, y, "o", color=color, **look | more)


def legend(chart: Chart, axes: Axes) -> None:
    """Above the plot, where it hides no point."""
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        key = chart.figure.legend(handles, labels, loc="outside upper center", ncols=4)
        for line in key.get_lines():
            line.set(alpha=1, markersize=6, rasterized=False)


def whole_numbers(axes: Axes, which: str = "x") -> None:
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def name_points(axes: Axes, names: Sequence[str], x: ArrayLike, y: ArrayLike) -> None:
    """Labels those that leave each other room, the first before the later. Call it last."""
    axes.autoscale_view()
    places = np.column_stack([np.asarray(x), np.asarray(y)])
    taken = np.empty((0, 2))
    for name, place, seen in zip(names, places, axes.transLimits.transform(places), strict=True):
        if (np.abs(taken - seen) > (0.55, 0.07)).any(axis=1).all():
            taken, side = np.vstack([taken, seen]), 1 if seen[0] < 0.6 else -1
            axes.annotate(
                typeset(name),
                place,
                (8 * side, 0),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="center",
                fontsize=9,
                bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
                in_layout=False,
            )
