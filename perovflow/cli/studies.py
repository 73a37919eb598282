"""The commands that need no campaign. Each calls the library function of its name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import perovflow
from perovflow.cli.options import (
    Atoms,
    EngineName,
    KeptIn,
    Output,
    Structures,
    TableFile,
    Tilt,
    Workers,
)
from perovflow.cli.output import emit, print_validation

if TYPE_CHECKING:
    from pandas import DataFrame

app = typer.Typer()

Given = Annotated[
    list[str], Argument(metavar="FORMULA|FILE...", help="Files may be CIF, POSCAR and so on.")
]
Sources = Annotated[
    list[str] | None, Option("--source", help="A table to learn from too, as FILE or FILE:COLUMN.")
]
Features = Annotated[str, Option(help="Numeric columns to learn from, as A,B.")]
Starter = Annotated[bool, Option(help="Whether the potential's shipped tables inform it.")]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Pass over formulas that are no ABO3.")
]
References = Annotated[
    str, Option(help="A table, a file of entries, materials_project, optimade or offline.")
]
Seed = Annotated[int, Option(min=0)]


def _emit_runs(table: "DataFrame", output: Path | None) -> None:
    shown = table.drop(columns=["structure", "perovskite"], errors="ignore")
    emit(shown, output)
    if table["e_form"].isna().any():
        raise typer.Exit(1)


@app.command()
def compute(
    structures: Given,
    properties: Annotated[
        str, Option("--property", help="One or several, as e_form,e_above_hull.")
    ] = "e_form",
    engine: EngineName = "potential",
    temperature: Annotated[
        str | None, Option(help="In K: one, a list, or '800 to 1200 step 100'.")
    ] = None,
    po2: Annotated[str, Option(help="In atm: one, a list, or '1e-10 to 1'.")] = "0.21",
    references: References = "offline",
    atoms: Atoms = None,
    workers: Workers = None,
    directory: KeptIn = None,
    output: Output = None,
    figure: Annotated[Path | None, Option(help="A .png, .svg or .pdf file.")] = None,
) -> None:
    """Compute any properties of formulas or structure files. Exits with 1 if one is missing."""
    settings = engine, temperature, po2, references, atoms, workers, directory
    table = perovflow.compute(structures, properties, *settings, output, figure)
    units = table.attrs["units"]
    shown = table.drop(columns=["perovskite", "e_above_hull_unit", "references"], errors="ignore")
    changes = {name: shown[name].round(4) + 0.0 for name in units}
    changes |= {name: shown[name].map("{:g}".format) for name in {"temperature", "po2"} & {*shown}}
    emit(shown.assign(**changes), output)
    if not output:
        print(f"Units: {', '.join(f'{name} in {unit}' for name, unit in units.items())}.")
        for references in table["references"].dropna().unique() if "references" in table else ():
            print(f"The hull is of {references}.")
    if table[list(units)].isna().any(axis=None):
        raise typer.Exit(1)


@app.command()
def relax(
    structures: Given,
    output: Output = None,
    engine: EngineName = "potential",
    atoms: Atoms = None,
    workers: Workers = None,
    directory: KeptIn = None,
    tilt: Tilt = None,
    ordering: Annotated[
        str | None, Option(help="rock salt, layered, columnar, sqs or search.")
    ] = None,
) -> None:
    """Relax formulas or structure files. Exits with 1 if any has no formation energy."""
    _emit_runs(
        perovflow.relax(structures, engine, atoms, workers, directory, tilt, ordering, output),
        output,
    )


@app.command()
def ground_state(
    formulas: Given,
    output: Output = None,
    engine: EngineName = "potential",
    top: Annotated[int, Option(help="Structures to keep, and for DFT to compute.")] = 3,
    temperature: Annotated[float, Option(help="For the average and the entropy, in K.")] = 1000,
    orderings: Annotated[int, Option(help="The most that the potential relaxes.")] = 20,
    atoms: Atoms = None,
    workers: Workers = None,
    directory: KeptIn = None,
    structures: Structures = None,
) -> None:
    """Search for the lowest ordering and tilts."""
    _emit_runs(
        perovflow.ground_state(
            formulas,
            engine,
            top,
            temperature,
            orderings,
            atoms,
            workers,
            directory,
            structures,
            output,
        ),
        output,
    )


@app.command()
def orderings(
    formula: Annotated[str, Argument(metavar="FORMULA|FILE")],
    supercell: Annotated[
        tuple[int, int, int] | None, Option(help="Multiples of the parent cell.")
    ] = None,
    tilt: Tilt = None,
    count: Annotated[bool, Option("--count", help="Only count them.")] = False,
    sqs: Annotated[bool, Option("--sqs", help="One special quasirandom structure.")] = False,
    host: Annotated[Path | None, Option(help="A structure file to be the parent.")] = None,
    limit: Annotated[int, Option(help="Of more than this, a sample is listed.")] = 2000,
    directory: Annotated[
        Path | None, Option("--output", "-o", help="A folder for POSCARs.")
    ] = None,
) -> None:
    """List or count the distinct orderings in a supercell."""
    if count:
        print(perovflow.orderings(formula, supercell, tilt, count=True, host=host))
        return
    table = perovflow.orderings(
        formula, supercell, tilt, sqs=sqs, host=host, limit=limit, directory=directory
    )
    if directory:
        print(f"Wrote {len(table):,} structures and orderings.csv to {directory}")
    else:
        emit(table.drop(columns="structure"))


@app.command()
def screen(
    source: Annotated[Path, Argument(metavar="CAMPAIGN|TABLE")], output: Output = None
) -> None:
    """Show which compositions pass the screens, and why the others fall."""
    from perovflow.commands.screening import screened_parts

    if output:
        perovflow.screen(source, output)
    else:
        for part in screened_parts(source):
            emit(part)


@app.command()
def hull(
    table: TableFile,
    references: References = "offline",
    output: Output = None,
    temperature: Annotated[float | None, Option(help="In K. Opens the system to oxygen.")] = None,
    po2: Annotated[float, Option(help="The oxygen pressure, in atm.")] = 0.21,
) -> None:
    """Energies above the hull, from the columns formula and e_form."""
    emit(perovflow.hull(table, references, output, temperature, po2), output)


@app.command()
def families(
    table: TableFile,
    target: Annotated[str, Option(help="The column whose lowest value is kept.")] = "e_form",
    output: Output = None,
) -> None:
    """Pick ABO3 and the three double perovskite families out of a table."""
    emit(perovflow.families(table, target, output), output)


@app.command()
def train(
    table: TableFile,
    target: Annotated[str, Option(help="The column to learn.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The model's file.")] = None,
    sources: Sources = None,
    features: Features = "",
    model: Annotated[
        str, typer.Option(help="default, small, or a published network: paper, vacancy-paper.")
    ] = "default",
    starter: Starter = True,
    skip_bad_rows: SkipBadRows = False,
    seed: Seed = 0,
) -> None:
    """Train a model, and show its cross-validated error."""
    print_validation(
        perovflow.train(
            table, target, sources or (), features, output, model, starter, skip_bad_rows, seed
        )
    )


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL")],
    table: TableFile,
    output: Output = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Predict each row of a table, with a standard deviation."""
    emit(perovflow.predict(model, table, output, skip_bad_rows), output)


@app.command()
def replay(
    table: TableFile,
    target: Annotated[
        list[str], Option(help="The column to minimise, or 'max COLUMN'. Two give a Pareto front.")
    ],
    budget: Annotated[int, Option(help="Rows to pick.")] = 100,
    batch: Annotated[int, Option(help="Rows picked at once.")] = 10,
    seed: Seed = 0,
    output: Output = None,
    sources: Sources = None,
    features: Features = "",
    constraints: Annotated[
        list[str] | None, Option("--constraint", help="Such as 'COLUMN < 1'.")
    ] = None,
    rule: Annotated[str, Option(help="improvement, confidence, thompson or probability.")] = "auto",
    threshold: Annotated[float | None, Option(help="Any value as good as this is a find.")] = None,
    starter: Starter = True,
    potential: Annotated[
        bool, Option("--potential", help="Run the potential on a shortlist first.")
    ] = False,
    directory: KeptIn = None,
    model: Annotated[str, Option(help="default, or a registered surrogate.")] = "default",
) -> None:
    """Run the loop with a table as the oracle."""
    picks = perovflow.replay(
        table,
        target,
        budget,
        batch,
        seed,
        output,
        sources or (),
        features,
        constraints or (),
        rule,
        threshold,
        starter,
        potential,
        directory,
        model,
    )
    emit(picks, output)
