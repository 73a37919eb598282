"""`status --watch`: redrawn in place on a terminal, and one after another anywhere else."""

import io
import json
import time
from contextlib import redirect_stdout
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from perovflow.cli.output import print_status
from perovflow.commands.status import Status
from perovflow.commands.watching import watch


def _view(status: Status) -> Group:
    with redirect_stdout(io.StringIO()) as lines:
        print_status(status)
    ended = sum(
        n for state, n in status.states.items() if state not in ("waiting", "running", "cancelled")
    )
    bars = Table.grid(padding=(0, 1))
    for unit, spent in (("calculations", ended), ("core_hours", status.core_hours)):
        if limit := status.budget.get(unit):
            bars.add_row(
                ProgressBar(limit, spent, 40),
                f"{spent / limit:.0%} of the {unit.replace('_', '-')}",
            )
    changed = Text(
        f"Last change at {time.strftime('%X')}. Ctrl-C leaves the campaign running.", "dim"
    )
    return Group(bars, Text(lines.getvalue()), changed)


def follow(directory: Path, seconds: float, as_json: bool) -> None:
    if Console().is_interactive and not as_json:
        with Live(auto_refresh=False) as live:
            for status in watch(directory, seconds):
                live.update(_view(status), refresh=True)
        return
    for status in watch(directory, seconds):
        if as_json:
            print(json.dumps(vars(status)), flush=True)
        else:
            print_status(status)
            print(flush=True)
