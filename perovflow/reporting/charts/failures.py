"""The commonest causes of failure."""

from collections.abc import Iterator
from textwrap import shorten

from perovflow.reporting.canvas import literal, new_figure
from perovflow.reporting.charts.chart import FULL, Chart, legend, whole_numbers
from perovflow.reporting.failures import failures
from perovflow.reporting.snapshot import Snapshot

MOST = 10
COLOURS = {"failed": "C1", "unconverged": "C4", "not_perovskite": "C3"}


def causes(seen: Snapshot) -> Iterator[Chart]:
    if (groups := failures(seen)).empty:
        return
    rows = groups.head(MOST)
    chart = Chart(
        "failures",
        "Failures by cause",
        "Causes that differ only in numbers, names or paths count as one."
        + f" These are the commonest {MOST} of {len(groups):,}." * (len(groups) > MOST),
        new_figure(FULL, 1.1 + 0.32 * len(rows)),
    )
    axes = chart.figure.subplots()
    for state, part in rows.groupby("state", sort=False):
        colour, label = COLOURS.get(str(state), "C7"), str(state).replace("_", " ")
        bars = axes.barh(part.index, part["count"], 0.65, color=colour, label=label)
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    # A word that is too long by itself would leave `shorten` nothing.
    words = (" ".join(word[:40] for word in cause.split()) for cause in rows["pattern"])
    axes.set_yticks(rows.index, [literal(shorten(each, 75, placeholder=" …")) for each in words])
    axes.set(xlabel="Calculations", ylim=(len(rows) - 0.4, -0.6))
    axes.grid(False, axis="y")
    whole_numbers(axes)
    legend(chart, axes)
    yield chart
