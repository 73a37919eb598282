"""The commands of a campaign. Each calls the library function of its name."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import perovflow
from perovflow.cli import defects, reporting, small_data, studies, transfer
from perovflow.cli.options import (
    AsJson,
    Atoms,
    CampaignFile,
    EngineName,
    Folder,
    Once,
    Output,
    Site,
    Structures,
    Workers,
)
from perovflow.cli.output import emit, print_ranking, print_verdicts
from perovflow.errors import InputError, PerovflowError

app = typer.Typer(
    help="High-throughput DFT with active learning, for doped perovskite oxides.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for group in (reporting, studies, defects, transfer, small_data):
    app.add_typer(group.app)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("perovflow"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(
    directory: Folder,
    host: Annotated[str, Option(help="A perovskite formula, or a structure file.")],
    dope: Annotated[
        list[str] | None, Option(help="A=Sr,Ba or B=Co, once for each site; or O=Pt, for any host.")
    ] = None,
    budget: Annotated[int, Option(help="Calculations.")] = 30,
    engine: EngineName = "potential",
) -> None:
    """Write a commented DIR/campaign.yaml."""
    sites: dict[str, str] = {}
    for text in dope or []:
        site, equals, dopants = text.replace(":", "=").partition("=")
        if not equals:
            raise InputError(
                f"--dope {text} names no site. Write --dope A={text} or --dope B={text}."
            )
        site = site.strip().upper()
        sites[site] = f"{sites.get(site, '')},{dopants}"
    print(f"Wrote {perovflow.init(directory, host, sites, budget, engine)}")


@app.command()
def check(campaign: CampaignFile, site: Site = None) -> None:
    """Check a campaign, and show its size and cost."""
    from perovflow.campaign.plan import NotReady

    try:
        print(perovflow.check(campaign, site))
    except NotReady as error:
        print(error.plan, flush=True)
        raise


@app.command()
def run(
    campaign: CampaignFile,
    directory: Annotated[
        Path | None, Option("--dir", help="Where to run; by default beside the file.")
    ] = None,
    once: Once = False,
    workers: Workers = None,
    site: Site = None,
) -> None:
    """Run a campaign, or resume it."""
    print_ranking(table := perovflow.run(campaign, directory, once, workers, site))
    print_verdicts(table.attrs["verdicts"])


@app.command()
def show(
    directory: Folder,
    calculation: Annotated[str, Argument(metavar="ID", help="An id, its start, or a formula.")],
    as_json: AsJson = False,
) -> None:
    """Show one calculation, and where its numbers came from."""
    found = perovflow.show(directory, calculation)
    print(found.calculation.model_dump_json(indent=2) if as_json else found)


@app.command()
def retry(
    directory: Folder,
    calculations: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="By default all.")
    ] = None,
) -> None:
    """Mark failed calculations for the next run."""
    print(f"{perovflow.retry(directory, calculations or ())} marked; `run` will try them again.")


@app.command()
def cancel(directory: Folder) -> None:
    """Stop a campaign's driver and its open calculations."""
    print(f"Cancelled {perovflow.cancel(directory)} calculations. `run` takes them up again.")


@app.command()
def export(directory: Folder, output: Output = None, structures: Structures = None) -> None:
    """List every calculation."""
    emit(perovflow.export(directory, output, structures), output)


@app.command()
def suggest(
    directory: Folder,
    count: Annotated[int, Option("--count", "-n", help="How many.")] = 8,
    output: Output = None,
) -> None:
    """Show the next picks, with reasons. Runs nothing."""
    emit(perovflow.suggest(directory, count, output), output)


@app.command()
def verify(
    directory: Folder,
    top: Annotated[int | None, Option(min=1, help="The best so many candidates.")] = None,
    engine: Annotated[str | None, Option(help="As for relax; by default the campaign's.")] = None,
    workers: Workers = None,
    once: Once = False,
    output: Output = None,
    site: Site = None,
) -> None:
    """Put the best candidates to harder tests, and give verdicts."""
    table = perovflow.verify(directory, top, engine, workers, once, output, site)
    if not output:
        print_verdicts(table.attrs["verdicts"])


@app.command("import")
def import_runs(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="VASP folders, trees of them, or tables.")
    ],
    directory: Annotated[Path, Option("--dir", help="A new or existing campaign's folder.")],
    output: Output = None,
    workers: Workers = None,
) -> None:
    """Import existing VASP runs, and list each with its result or the reason against it."""
    table = perovflow.import_runs(paths, directory, workers, output)
    from perovflow.thermo.vacancies import SUMMARY

    shown = [
        "state",
        "formula",
        "energy",
        "e_form",
        SUMMARY[0],
        "vacancy_difference",
        "folder",
        "cause",
    ]
    emit(table.filter(shown), output)
    print(f"Accepted {(table['state'] == 'done').sum()} of {len(table)}.", file=sys.stderr)


@app.command()
def inputs(
    structure: Annotated[str, Argument(metavar="FORMULA|FILE")],
    directory: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    engine: EngineName = "vasp",
    atoms: Atoms = None,
) -> None:
    """Write the VASP inputs of a calculation. Runs nothing."""
    print(f"Wrote {perovflow.inputs(structure, directory, engine, atoms)}")


@app.command()
def copy(
    directory: Folder,
    store: Annotated[str, Option("--to", help="A store profile's file, or sqlite.")],
) -> None:
    """Copy a campaign to another store, and use that from then on."""
    counts = perovflow.copy(directory, store)
    print(f"Copied {counts['calculations']:,} calculations and {counts['jobs']:,} job outputs.")


@app.command(context_settings={"allow_interspersed_args": False})
def lpad(
    directory: Folder, arguments: Annotated[list[str], Argument(metavar="ARGUMENT...")]
) -> None:
    """Run FireWorks' lpad on a campaign's LaunchPad."""
    perovflow.lpad(directory, arguments)


def _interrupt(*_: object) -> None:
    """The first signal unwinds the run; more of them must not cut its cleaning up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Not print: the signal may have come in the middle of one.
    os.write(2, b"\nStopping. Finished work is stored; the same command goes on from there.\n")
    raise KeyboardInterrupt


def main() -> None:
    log = logging.getLogger("perovflow")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="perovflow")
    except (PerovflowError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: this needs more memory than the machine allows.", file=sys.stderr)
        sys.exit(2)
    except SystemExit as ending:
        if sys.argv[1:2] != ["status"] or ending.code:
            raise
        # It has written nothing, and an orderly exit waits half a second for pymongo's monitor.
        sys.stdout.flush()
        os._exit(0)
