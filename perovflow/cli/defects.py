"""The command for vacancies."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import perovflow
from perovflow.cli.options import EngineName, KeptIn, Output, Workers
from perovflow.cli.output import emit

app = typer.Typer()

SHOWN = ["formula", "e_vac", "e_vac_min", "e_vac_std", "e_vac_boltzmann", "delta", "size_change"]


@app.command()
def vacancy(
    structures: Annotated[
        list[str],
        Argument(metavar="FORMULA|FILE...", help="Or a campaign's folder, to list its own."),
    ],
    output: Output = None,
    engine: EngineName = "potential",
    temperature: Annotated[float, Option(help="For δ and the Boltzmann average, in K.")] = 1073,
    po2: Annotated[float, Option(help="The oxygen pressure, in atm.")] = 0.21,
    atoms: Annotated[int, Option(help="The fewest in the cell.")] = 40,
    sites: Annotated[int, Option(help="Of more distinct oxygens, so many are a sample.")] = 6,
    size_check: Annotated[bool, Option(help="Whether to try twice the cell.")] = True,
    oxygen: Annotated[
        float | None, Option(help="Half the energy of O2 in eV, with any correction of yours.")
    ] = None,
    by_site: Annotated[Path | None, Option(help="A CSV file with a row for each site.")] = None,
    workers: Workers = None,
    directory: KeptIn = None,
) -> None:
    """Oxygen vacancy energies. Exits with 1 if any has no result."""
    settings = engine, temperature, po2, atoms, sites, size_check, oxygen, workers, directory
    table = perovflow.vacancy(structures, *settings, output, by_site)
    if not output:
        if table["e_vac"].isna().all():
            emit(type(table)(table.attrs["sites"]), by_site)
        bound = table["delta_is_lower_bound"].map({True: "≥"}).fillna("")
        delta = bound + table["delta"].map("{:.2g}".format, na_action="ignore").astype("string")
        emit(
            table.assign(delta=delta.fillna(""))[
                [*SHOWN, "atoms", "sites", "engine", "formula_given", "cause"]
            ],
            None,
        )
        for statement in table["oxygen_reference"].dropna().unique():
            print(f"In eV for each neutral vacancy, from {statement}.")
            print(f"δ is at {temperature:g} K and {po2:g} atm.")
    if (table["state"] != "done").any():
        raise typer.Exit(1)
