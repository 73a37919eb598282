"""Writes a campaign's report: one HTML file that needs nothing else."""

import gzip
import json
from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from perovflow.reporting import summary, wording
from perovflow.reporting.charts.chart import Chart, arranged
from perovflow.reporting.charts.composition import composition
from perovflow.reporting.charts.dopants import dopants
from perovflow.reporting.charts.failures import causes
from perovflow.reporting.charts.predictions import predictions
from perovflow.reporting.charts.progress import cost, progress
from perovflow.reporting.charts.stability import stability
from perovflow.reporting.listings import listings
from perovflow.reporting.methods import Methods, flattened
from perovflow.reporting.privacy import masked
from perovflow.reporting.scenes import scenes
from perovflow.reporting.snapshot import Snapshot

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("text.js", "tables.js", "charts.js", "viewer.js", "page.js")
PLAIN_UP_TO = 2**20  # characters of data; a smaller page can be searched with grep
CHARTS: dict[str, Callable[[Snapshot], Iterable[Chart]]] = {
    "progress": progress,
    "predictions": predictions,
    "composition": lambda seen: chain(composition(seen), dopants(seen)),
    "stability": stability,
    "failures": causes,
    "cost": cost,
}
OF_RESULTS = ("progress", "predictions", "composition", "stability")


def charts_of(seen: Snapshot) -> dict[str, list[Chart]]:
    charts = {section: arranged(draw(seen)) for section, draw in CHARTS.items()}
    for chart in chain.from_iterable(charts[section] for section in OF_RESULTS):
        if chart.name != "budget":  # which counts candidates, with or without a result
            chart.credit(seen.source)
    return charts


def _packed(data: dict[str, Any]) -> Markup:
    """As JSON that cannot end its script element: an object, or a string of gzip in base64."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    if len(text) > PLAIN_UP_TO:
        text = json.dumps(b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode())
    return Markup(text.replace("<", r"\u003c"))


def html(seen: Snapshot, charts: dict[str, list[Chart]]) -> str:
    pictures = {chart.name: chart.embedded() for section in charts.values() for chart in section}
    tables, structures = listings(seen), scenes(seen)
    script = "\n".join((ASSETS / name).read_text("utf-8") for name in SCRIPTS)
    data = {
        "patterns": {"formula": wording.FORMULA, "amount": wording.AMOUNT},
        "marks": {name: marks for name, (_, marks) in pictures.items()},
        "tables": {name: table.data() for name, table in tables.items()},
        "structures": structures,
    }
    templates = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["masked"] = masked
    return templates.get_template("page.html").render(
        seen=seen,
        summary=summary,
        wording=wording,
        charts=charts,
        pictures=pictures,
        tables=tables,
        structures=structures,
        methods=Methods(seen),
        settings=list(flattened(seen.settings)),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        data=_packed(data),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
