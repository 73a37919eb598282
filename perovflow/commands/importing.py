"""Brings existing VASP folders, and tables of formation energies, into a campaign."""

import logging
import math
from collections.abc import Iterable, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from joblib import Parallel, delayed

from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.file.location import CAMPAIGN_FILE, campaign_folder
from perovflow.campaign.imported.rereading import replace_runs
from perovflow.campaign.results import calculations_table
from perovflow.campaign.store import open_or_create
from perovflow.commands.destinations import writes
from perovflow.engines.vasp.existing import READER, imported, stamp, vasp_folders
from perovflow.engines.vasp.outputs import OUTPUT
from perovflow.errors import InputError
from perovflow.execution.local import Local, usable_cores
from perovflow.files import Where
from perovflow.records import Calculation, Scheme, digest, now
from perovflow.settings import validated
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.tables.writing import write_table
from perovflow.workflows.derived import save_results

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

WORKERS_PAY_FROM = 40  # folders
SAVE_EVERY = 200
TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet"}


def _folders(paths: list[Path]) -> list[Path]:
    found: dict[Path, None] = {}
    for path in paths:
        if path.is_file() and OUTPUT.fullmatch(path.name):
            found[path.parent.resolve()] = None
        elif not path.is_dir():
            raise InputError(f"{path} is not a folder, a vasprun.xml, an OUTCAR or a table.")
        elif below := dict.fromkeys(vasp_folders(path, ADDRESS_FILE)):
            found |= below
        else:
            raise InputError(f"There is no VASP run in or below {path}.")
    return list(found)


def _is_table(path: Path) -> bool:
    return path.is_file() and bool(TABLES & {suffix.lower() for suffix in path.suffixes})


def _of_table(path: Path) -> list[Calculation]:
    """Each file is a scheme of its own, so its rows guide the picks and meet no other energy."""
    from perovflow.chemistry.listing import perovskite_rows, read_each
    from perovflow.tables.reading import read_table
    from perovflow.thermo.labels import table_labels
    from perovflow.thermo.units import formation_energies

    table = perovskite_rows(read_table(path, ["formula", "e_form"]))
    scheme = Scheme(
        program="table",
        method=path.name,
        settings={"file": str(path.resolve())} | table_labels(table),
    )
    common = {
        "campaign": "",
        "kind": "imported",
        "engine": f"table:{path.name}",
        "origin": "imported",
        "scheme": scheme,
    }
    common |= {
        "scheme_id": scheme.id,
        "scale": "own",
        "setup": "table",
        "folder": str(path.resolve()),
        "ended": now(),
    }
    found = []
    for line, formula, read, e_form in zip(
        table.cells.index,
        table.text("formula"),
        read_each(table),
        formation_energies(table),
        strict=True,
    ):
        if isinstance(read, InputError) or math.isnan(e_form):
            cause = f"line {line}: {read if isinstance(read, InputError) else 'it has no e_form'}"
            own: dict[str, object] = {"formula": formula, "state": "failed", "cause": cause}
        else:
            own = {"formula": read.formula, "state": "done", "sites": read.sites, "e_form": e_form}
        found.append(
            Calculation.model_validate(
                common | own | {"id": digest([str(path.resolve()), int(line)])}
            )
        )
    return found


def _open(where: Where) -> Database:
    """A campaign that is written but has not run yet gets the store that it names."""
    given, folder = Path(where).expanduser(), campaign_folder(where)
    named = given.is_file() or (folder / CAMPAIGN_FILE).is_file()
    new = named and not (folder / ADDRESS_FILE).exists()
    return open_or_create(folder, load_campaign(given).store if new else None)


def _as_read(row: Mapping[str, Any]) -> tuple[str, str]:
    """A run's folder, and the state that its files were in."""
    return row["folder"], row["settings"]["stamp"]


def _read(folders: list[Path], workers: int) -> Iterable[Calculation]:
    reading = Parallel(workers if len(folders) >= WORKERS_PAY_FROM else 1, return_as="generator")
    return reading(delayed(imported)(folder) for folder in folders)


def _pair(database: Database) -> None:
    """Only runs that are an atom apart from another are looked at."""
    rows = database.rows(["id", "atoms"], setup="imported", state="done")
    sizes = {row["atoms"] for row in rows}
    near = [row["id"] for row in rows if {row["atoms"] - 1, row["atoms"] + 1} & sizes]
    if near:
        from perovflow.campaign.imported.pairing import paired

        save_results(database, paired(database.get(near)), database.find(kind="reference"))


@writes(output="table")
def import_runs(
    paths: Where | Iterable[Where],
    directory: Where,
    workers: int | None = None,
    output: Where | None = None,
) -> "DataFrame":
    """Imports each VASP folder in or below the paths, and each row of a table, and lists them.

    A folder that is not accepted has the reason in `cause`. Unchanged folders are not read again.
    """
    listed = [paths] if isinstance(paths, str | PathLike) else paths
    given = [Path(path).expanduser() for path in listed]
    folders = _folders([path for path in given if not _is_table(path)])
    tabled = [row for path in given if _is_table(path) for row in _of_table(path)]
    workers = validated(Local, {"workers": workers}).workers or usable_cores()
    with _open(directory) as database:
        rows = database.rows(["id", "folder", "settings"], setup="imported")
        known = {_as_read(r): r["id"] for r in rows if r["settings"].get("reader") == READER}
        outdated = {_as_read(r): r["id"] for r in rows if _as_read(r) not in known}
        ids = {folder: known.get((str(folder), stamp(folder))) for folder in folders}
        unread = [folder for folder in folders if not ids[folder]]
        results = iter(_read(unread, workers))
        while batch := [c.updated(campaign=database.key) for c in islice(results, SAVE_EVERY)]:
            # A folder that was still running when it was last read has a result now.
            gone = [digest([c.folder, None]) for c in batch if c.state == "done"]
            gone += [outdated[key] for c in batch if (key := _as_read(vars(c))) in outdated]
            replace_runs(database, batch, gone)
            ids |= {Path(c.folder): c.id for c in batch}
            log.info("Read %d of %d folders.", sum(map(bool, ids.values())), len(folders))
        if unread:
            _pair(database)
        # A table that is imported again replaces its earlier rows.
        files, fresh = {c.folder for c in tabled}, {c.id for c in tabled}
        database.save([c.updated(campaign=database.key) for c in tabled])
        earlier = database.rows(["id", "folder"], setup="table")
        database.remove(
            [row["id"] for row in earlier if row["folder"] in files and row["id"] not in fresh]
        )
        table = calculations_table(database, kind=["imported", "reference"])
    wanted = table["id"].isin([*ids.values(), *fresh])
    table = table[wanted].sort_values("folder", kind="stable", ignore_index=True)
    write_table(table, output)
    return table
