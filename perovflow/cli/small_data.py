"""The commands for small tables and their descriptors."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import perovflow
from perovflow.cli.options import Output, TableFile
from perovflow.cli.output import emit
from perovflow.errors import InputError

app = typer.Typer()


@app.command()
def descriptors(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE|FOLDER]...", help="structure files, or VASP folders."),
    ] = None,
    dopant: Annotated[str, Option(help="The dopant's element, or several as A,B.")] = "",
    output: Output = None,
) -> None:
    """Describe doped structures. Given none, list which descriptors are known before DFT."""
    table = perovflow.descriptors(paths or (), dopant, output)
    if not output:
        # One structure has too many columns for a line.
        emit(
            table.T.reset_index().set_axis(["name", "value"], axis=1) if len(table) == 1 else table,
            None,
        )


@app.command()
def compare(
    table: TableFile,
    target: Annotated[str, Option(help="The column to learn.")],
    features: Annotated[str, Option(help="As A,B. By default every numeric column.")] = "",
    group: Annotated[str | None, Option(help="A column of groups. By default dopant.")] = None,
    split: Annotated[str, Option(help="A column that says train or test.")] = "",
    repeats: Annotated[int, Option(help="Random splits, without --split.")] = 5,
    models: Annotated[
        str, Option(help="Some of default,LR,lasso,ridge,EN,RF,GBR,kNN,SVR,GPR.")
    ] = "",
    select: Annotated[
        bool, Option("--select", help="Choose the nine's features by Pearson, SHAP and recursion.")
    ] = False,
    paper: Annotated[bool, Option("--paper", help="Tune exactly as the paper does.")] = False,
    before_dft: Annotated[
        bool, Option("--before-dft", help="Leave out features that are only known after DFT.")
    ] = False,
    new_group: Annotated[str, Option(help="A group whose rows arrive a few at a time.")] = "",
    sizes: Annotated[str, Option(help="Its numbers of training rows, as 0,3,6,9.")] = "",
    output: Output = None,
    parity: Annotated[Path | None, Option(help="A figure of predicted against actual.")] = None,
    shap: Annotated[Path | None, Option(help="A figure of SHAP values.")] = None,
    curve: Annotated[Path | None, Option(help="A figure of the new group's errors.")] = None,
    workers: Annotated[int | None, Option(help="Splits at once. By default one a core.")] = None,
    seed: int = 0,
) -> None:
    """Compare the default small-data model with nine classical ones on a table."""
    if not all(size.isdecimal() for size in sizes.replace(",", " ").split()):
        raise InputError(f"'{sizes}' is no list of sizes, such as 0,3,6,9.")
    found = perovflow.compare(
        table,
        target,
        features,
        group,
        split,
        repeats,
        models,
        select,
        paper,
        before_dft,
        new_group,
        [int(size) for size in sizes.replace(",", " ").split()],
        output,
        parity,
        shap,
        curve,
        workers,
        seed,
    )
    emit(found, output)
    if shares := found.attrs["selected"]:
        print("Selected:", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))
