"""The objective over compositions and elements."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from ase.data import atomic_numbers, chemical_symbols
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from perovflow.chemistry.composition import Occupancy
from perovflow.reporting.canvas import new_figure
from perovflow.reporting.charts.chart import FULL, HALF, Chart, dots, typeset
from perovflow.reporting.snapshot import Snapshot
from perovflow.reporting.wording import counted

EMPTY = "#f1f4f7"
MOST_MIXTURES = {"A": 18, "B": 30}
MOST_TRENDS, TRENDS_IN_A_ROW = 12, 6
CROWDED = 100  # results
PERIOD_ENDS = (2, 10, 18, 36, 54, 86, 118)


@cache
def _occupancy(shares: tuple[tuple[str, str], ...]) -> Occupancy:
    return Occupancy.of({symbol: Fraction(share) for symbol, share in shares})


def _by_main_element(mixture: Occupancy) -> list[tuple[str, Fraction]]:
    """Sorts mixtures so that like ones are neighbours."""
    return [(symbol, -share) for symbol, share in sorted(mixture, key=lambda part: -part[1])]


def _place(symbol: str) -> tuple[float, float]:
    """Its column and row in the periodic table, with the f block set below."""
    number = atomic_numbers[symbol]
    row = int(np.searchsorted(PERIOD_ENDS, number))
    from_left, from_right = number - (0, *PERIOD_ENDS)[row], PERIOD_ENDS[row] - number
    if row >= 5 and 3 <= from_left <= 17:
        return from_left - 1, row + 2.3
    return from_left - 1 if from_left <= 2 and from_right else 17 - from_right, row


def _ink(background: Any) -> str:
    return "black" if np.dot(background[:3], (0.3, 0.6, 0.1)) > 0.5 else "white"


def _write(axes: Axes, x: float, y: float, text: str, ink: str) -> None:
    axes.text(x, y, text, ha="center", va="center_baseline", fontsize=8, color=ink, in_layout=False)


class Maps:
    """Of one objective, over results that have sites and a value."""

    def __init__(self, seen: Snapshot, rows: pd.DataFrame, name: str, sign: float) -> None:
        self.name, self.sign = name, sign
        rows = rows.sort_values(name, ascending=sign > 0, kind="stable")
        self.seen, self.quantity, self.rows = (
            seen,
            seen.described[name],
            rows.reset_index(drop=True),
        )
        self.best = "lowest" if self.sign > 0 else "highest"
        self.mixtures = {
            site: [_occupancy(tuple(sites[site].items())) for sites in rows["sites"]]
            for site in "AB"
        }
        self.shares = {
            site: pd.DataFrame([each.floats for each in mixtures]).fillna(0).sort_index(axis=1)
            for site, mixtures in self.mixtures.items()
        }

    def _colours(self, chart: Chart, axes: Axes, values: np.ndarray) -> ScalarMappable:
        """Bright is good, whichever way the objective points."""
        limits = Normalize(np.nanmin(values), np.nanmax(values))
        colours = ScalarMappable(limits, "viridis_r" if self.sign > 0 else "viridis")
        bar = chart.figure.colorbar(
            colours, ax=axes, label=self.quantity.label, aspect=28, pad=0.02
        )
        bar.outline.set_visible(False)
        axes.grid(False)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        return colours

    def _grid(self, chart: Chart, a: Sequence[str], b: Sequence[str], cells: pd.DataFrame) -> Axes:
        """`cells` has the `row` and `column` of each, and its best result."""
        axes, values = chart.figure.subplots(), np.full((len(a), len(b)), np.nan)
        values[cells["row"], cells["column"]] = cells[self.name]
        colours = self._colours(chart, axes, values)
        look: dict[str, Any] = {"norm": colours.norm, "edgecolors": "white", "linewidth": 1}
        shades = colours.get_cmap().with_extremes(bad=EMPTY)
        axes.pcolormesh(
            np.arange(len(b) + 1) - 0.5, np.arange(len(a) + 1) - 0.5, values, cmap=shades, **look
        )
        axes.set_yticks(range(len(a)), map(typeset, a))
        axes.set_xticks(range(len(b)), map(typeset, b))
        axes.set(xlabel="B site", ylabel="A site")
        axes.invert_yaxis()
        if len(b) <= chart.figure.get_figwidth() * 1.4:  # each cell has room for its number
            for y, x, value in cells[["row", "column", self.name]].to_numpy(float):
                _write(axes, x, y, self.quantity.number(value), _ink(colours.to_rgba(value)))
        chart.mark_rows(self.seen, axes, cells, cells["column"], cells["row"], [self.name])
        return axes

    def sites(self) -> Chart:
        cells, labels, cut = self.rows, {}, False
        for site, axis in (("A", "row"), ("B", "column")):
            mixtures = [self.mixtures[site][k] for k in cells.index]
            texts = {each.text(1): each for each in mixtures}  # the best first
            kept = list(texts)[: MOST_MIXTURES[site]]
            labels[site] = sorted(kept, key=lambda text: _by_main_element(texts[text]))
            places = {text: k for k, text in enumerate(labels[site])}
            cells = cells.assign(**{axis: [places.get(each.text(1), -1) for each in mixtures]})
            cells = cells[cells[axis] >= 0]
            cut |= len(texts) > len(kept)
        cells = cells.drop_duplicates(["row", "column"])
        chart = Chart(
            f"map_{self.name}",
            f"Composition map: {self.quantity.phrase}",
            "Each mixture on A against each on B. Grey cells have no result."
            + " Only the mixtures of the best results are shown." * cut
            + f" Of several results in a cell, it has the {self.best}."
            * (not cut and len(cells) < len(self.rows)),
            new_figure(FULL, max(3.6, 2.1 + 0.24 * len(labels["A"]))),
        )
        axes = self._grid(chart, labels["A"], labels["B"], cells)
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")
        return chart

    def pairs(self) -> Chart:
        a, b = (self.shares[site].to_numpy() > 0 for site in "AB")
        on_a, on_b = (self.shares[site].columns.tolist() for site in "AB")
        found = []
        for row in range(a.shape[1]):
            having = np.flatnonzero(a[:, row])
            columns = np.flatnonzero(b[having].any(axis=0))
            best = having[b[having].argmax(axis=0)[columns]]
            found.append(self.rows.iloc[best].assign(row=row, column=columns))
        large = max(a.shape[1], b.shape[1]) > 18
        chart = Chart(
            "element_pairs",
            "Pairs of elements",
            f"The {self.best} result that has one element on A and the other on B.",
            new_figure(FULL if large else HALF, max(3.9, 0.8 + 0.17 * a.shape[1])),
        )
        self._grid(chart, on_a, on_b, pd.concat(found))
        return chart

    def elements(self) -> Chart:
        chart = Chart(
            "elements",
            "Elements",
            "The mean of the results with each element, weighted by its share. The picks are no "
            "even sample, so this says where the campaign looked as much as what an element does.",
        )
        shares = self.shares["A"].add(self.shares["B"], fill_value=0)
        means = shares.T @ self.rows[self.name] / shares.sum()
        axes = chart.figure.subplots()
        colours = self._colours(chart, axes, means.to_numpy())
        for symbol in chemical_symbols[1:104]:
            (x, y), face, ink = _place(symbol), EMPTY, "#a3adb8"
            if symbol in means:
                face = colours.to_rgba(means[symbol])  # type: ignore[assignment]
                ink = _ink(face)
                results = counted(int((shares[symbol] > 0).sum()), "result")
                mean = self.quantity.text(means[symbol])
                chart.mark(axes, x, y, f"{symbol}\nMean of {results}: {mean}")
            axes.add_artist(Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, facecolor=face))
            _write(axes, x, y, symbol, ink)
        axes.set(xlim=(-0.5, 17.5), ylim=(8.9, -0.6), xticks=[], yticks=[], aspect=1.2, anchor="C")
        return chart

    def trends(self) -> Iterator[Chart]:
        shares = pd.concat(self.shares, axis=1)
        varied = shares.loc[:, shares.nunique() > 1]
        shown = sorted((varied.head(CROWDED) > 0).sum().nlargest(MOST_TRENDS).index)
        if not shown:
            return
        lines = -(-len(shown) // TRENDS_IN_A_ROW)
        across = -(-len(shown) // lines)
        chart = Chart(
            "element_shares",
            "Shares of a site",
            f"The results by one element's share of its site; the line joins the {self.best}."
            + " Bars hold the middle half." * (len(self.rows) > CROWDED)
            + f" These are the {len(shown)} most frequent among the best."
            * (len(shown) < varied.shape[1]),
            new_figure(*((FULL, 0.9 + 1.9 * lines) if across > 2 else (HALF, 3.9))),
        )
        grid = chart.figure.subplots(lines, across, sharex=True, sharey=True, squeeze=False).ravel()
        values = self.rows[self.name]
        for axes, (site, symbol) in zip(grid, shown, strict=False):
            x = shares[site, symbol]
            if len(values) <= CROWDED:
                dots(axes, x, values, markersize=4.5)
            else:
                spread = values.groupby(x).quantile(np.array([0, 0.25, 0.75, 1])).unstack()
                axes.vlines(spread.index, spread[0.0], spread[1.0], linewidth=1)
                axes.vlines(spread.index, spread[0.25], spread[0.75], linewidth=6)
            best = (self.sign * values).groupby(x).idxmin()
            axes.plot(x[best], values[best], color="C1", linewidth=1.4)
            axes.set_xlabel(f"{symbol} on {site}")
            axes.tick_params(labelbottom=True)
            axes.locator_params(nbins=5, steps=[1, 2.5, 5, 10])
            axes.xaxis.set_major_formatter("{x:g}")
            chart.mark_rows(
                self.seen, axes, self.rows.loc[best], x[best], values[best], [self.name]
            )
        for axes in grid[len(shown) :]:
            axes.remove()
        chart.figure.supylabel(self.quantity.label, fontsize=10)
        yield chart


def composition(seen: Snapshot) -> Iterator[Chart]:
    every = [
        Maps(seen, rows, name, sign)
        for name, sign in seen.goal.objectives.items()
        if len(rows := seen.results.dropna(subset=[name, "sites"])) > 1
    ]
    yield from (maps.sites() for maps in every)
    for maps in every[:1]:
        yield from (maps.pairs(), maps.elements(), *maps.trends())
