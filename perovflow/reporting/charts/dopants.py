"""A dopant's formation energy against how many the cell holds."""

from collections.abc import Iterator

from perovflow.reporting.charts.chart import Chart, dots, legend, whole_numbers
from perovflow.reporting.snapshot import DOPANT, Snapshot


def dopants(seen: Snapshot) -> Iterator[Chart]:
    if DOPANT not in seen.goal.objectives or (rows := seen.results.dropna(subset=DOPANT)).empty:
        return
    chart = Chart(
        "dopants",
        "Energy against the number of dopants",
        "A point for each configuration. The lines join the lowest of each number.",
    )
    axes = chart.figure.subplots()
    for k, (dopant, part) in enumerate(rows.groupby("dopant")):
        lowest = part.groupby("dopants")[DOPANT].min()
        dots(axes, part["dopants"], part[DOPANT], f"C{k}", label=dopant)
        axes.plot(lowest.index, lowest, color=f"C{k}", linewidth=1.3)
    axes.set(xlabel="Dopants in the cell", ylabel=seen.described[DOPANT].label)
    whole_numbers(axes)
    chart.mark_rows(seen, axes, rows, rows["dopants"], rows[DOPANT], [DOPANT])
    legend(chart, axes)
    yield chart
