"""The commands that judge a transfer, and scan with it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import perovflow
from perovflow.cli.options import Output
from perovflow.cli.output import emit
from perovflow.cli.studies import Seed, SkipBadRows

app = typer.Typer()

Train = Annotated[Path, Argument(metavar="TRAIN", help="The table that is learnt from.")]
TEST = "The table that the model is carried to."


@app.command()
def ablation(
    train: Train,
    test: Annotated[Path | None, Argument(metavar="[TEST]", help=TEST)] = None,
    target: Annotated[str, Option(help="The column to learn.")] = "e_vac",
    output: Output = None,
    seeds: Annotated[int, Option(help="Repeats, for the means and spreads.")] = 5,
    save: Annotated[
        Path | None, Option(help="A file for the model that is best on TRAIN's folds.")
    ] = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Train the vacancy paper's network without each of its six features."""
    table = perovflow.ablation(train, test, target, output, seeds, save, skip_bad_rows)
    emit(table, output)


@app.command()
def diagnose(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A model's file, or a kind of model to train.")
    ],
    train: Train,
    test: Annotated[Path, Argument(metavar="TEST", help=TEST)],
    target: Annotated[str, Option(help="The column to learn, if MODEL is a kind.")] = "",
    output: Output = None,
    skip_bad_rows: SkipBadRows = False,
    seed: Seed = 0,
) -> None:
    """Say whether a model's transfer from one table to another holds."""
    found = perovflow.diagnose(model, train, test, target, output, skip_bad_rows, seed)
    emit(found.table, output)
    print(found.statement)


@app.command()
def scan(
    model: Annotated[Path, Argument(metavar="MODEL")],
    kind: Annotated[str, Argument(metavar="grid|pairs|lanthanides")],
    output: Output = None,
    figure: Annotated[Path | None, Option(help="A .png, .svg or .pdf file.")] = None,
    b_site: Annotated[str, Option(help="What fills the B site.")] = "Co0.5Fe0.5",
    elements: Annotated[
        str, Option(help="The A site's, as La,Sr,Ba. For pairs, by default the model's own.")
    ] = "",
    steps: Annotated[
        int | None, Option(help="On each axis of the grid (30), or from x = 0 to 1 (10).")
    ] = None,
    aim: Annotated[str, Option(help="A pair's best: min, max, or nearest to a number.")] = "min",
) -> None:
    """Scan the A site with a model."""
    table = perovflow.scan(model, kind, output, figure, b_site, elements, steps, aim)
    if not (output or figure):
        emit(table)
