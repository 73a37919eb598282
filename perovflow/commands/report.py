"""Writes a campaign's page, and its figures."""

import warnings
from itertools import chain
from pathlib import Path

from perovflow.campaign.file.location import campaign_folder
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.files import Where, write_whole
from perovflow.reporting.canvas import FORMATS, save_figure
from perovflow.reporting.charts.chart import style
from perovflow.reporting.page import charts_of, html
from perovflow.reporting.snapshot import snapshot


def _check(figures: Path | None, format: str) -> None:
    if format not in FORMATS:
        raise InputError(f"Figures are saved as {', '.join(FORMATS)}, not as '{format}'.")
    if figures and figures.exists() and not figures.is_dir():
        raise InputError(f"Cannot save the figures in {figures}: it is not a folder.")


@writes(output="page")
def report(
    directory: Where,
    output: Where | None = None,
    figures: Where | None = None,
    format: str = "png",
) -> Path:
    """Writes the page, by default as report.html in the campaign's folder, and returns its path.

    The folder `figures` also gets each figure as a file of this `format`: png, svg or pdf.
    """
    page = Path(output or campaign_folder(directory) / "report.html").expanduser()
    folder = None if figures is None else Path(figures).expanduser()
    _check(folder, format := format.strip(". ").lower())
    seen = snapshot(directory)
    with style(), warnings.catch_warnings():
        # A cause may be in any script. The page's table has it whole.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        charts = charts_of(seen)
        page.parent.mkdir(exist_ok=True)
        write_whole(page, html(seen, charts).encode(errors="replace"))
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for chart in chain.from_iterable(charts.values()):
                save_figure(chart.figure, folder / f"{chart.name}.{format}")
    return page
