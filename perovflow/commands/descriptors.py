"""A row of descriptors for each doped structure or VASP folder."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from ase import Atoms

from perovflow.chemistry.elements import element
from perovflow.commands.destinations import writes
from perovflow.engines.vasp.electronic import Results, descriptors_of
from perovflow.engines.vasp.outputs import read_run
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.structures.descriptors import geometric_descriptors
from perovflow.structures.files import read_structure
from perovflow.structures.glossary import RELAXED, glossary
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)

UNMOVED = 1e-4  # Å


def _sites(atoms: Atoms, symbols: Sequence[str], path: Path) -> list[int]:
    if not (sites := np.flatnonzero(np.isin(list(atoms.symbols), symbols)).tolist()):
        raise InputError(
            f"{path} has no {' or '.join(symbols)}: it is {atoms.get_chemical_formula()}."
        )
    if len(sites) == len(atoms):
        raise InputError(f"{path} has nothing but dopants.")
    return sites


def _geometry(atoms: Atoms, symbols: Sequence[str], path: Path, relaxed: bool) -> dict[str, object]:
    sites = _sites(atoms, symbols, path)
    found = geometric_descriptors(atoms, sites)
    label = {"dopant": "+".join(sorted(set(atoms.symbols[sites]))), "N": int(found.pop("N"))}
    return label | {RELAXED * relaxed + name: value for name, value in found.items()}


def _start(folder: Path, final: Atoms) -> Atoms | None:
    """A POSCAR that the run did not move is a static run's, and so most likely relaxed already."""
    names = (f"POSCAR{stage}{z}" for stage in (".orig", ".relax1", "") for z in ("", ".gz"))
    if not (file := next((folder / name for name in names if (folder / name).is_file()), None)):
        return None
    start = read_structure(file)
    if list(start.symbols) != list(final.symbols):
        return None
    shifts = start.get_scaled_positions() - final.get_scaled_positions()
    moved = np.abs((shifts - shifts.round()) @ final.cell).max()
    return start if max(moved, np.abs(start.cell - final.cell).max()) > UNMOVED else None


def _of_folder(folder: Path, symbols: Sequence[str]) -> dict[str, object]:
    """A run that failed keeps its row, with its state."""
    results, row = Results(folder), dict[str, object]()
    if (atoms := results.atoms) is not None:
        start = _start(folder, atoms)
        row |= {} if start is None else _geometry(start, symbols, folder, relaxed=False)
        row |= _geometry(atoms, symbols, folder, relaxed=True)
        row |= descriptors_of(results, _sites(atoms, symbols, folder))
    if results.outputs:
        outcome = read_run(folder, "").outcome
        if not (done := outcome.state == "done"):
            log.warning("%s is %s: %s.", folder, outcome.state, outcome.cause)
        row |= {"state": outcome.state, "energy": outcome.energy if done else np.nan}
    if not row:
        raise InputError(f"{folder} has no vasprun.xml, OUTCAR or readable LOCPOT.")
    return row


@writes(output="table")
def descriptors(
    paths: Where | Sequence[Where] = (),
    dopant: str | Sequence[str] = (),
    output: Where | None = None,
) -> pd.DataFrame:
    """A row for each CIF, POSCAR or VASP folder, in which every atom of `dopant` is a dopant.

    Without paths, lists the descriptors and whether each is known before DFT or only after.
    """
    given = [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | PathLike) else paths)
    ]
    listed = dopant.split(",") if isinstance(dopant, str) else dopant
    symbols = [element(symbol) for symbol in listed if symbol.strip()]
    if bool(given) != bool(symbols):
        raise InputError("Give both structures and their dopant, as in: POSCAR --dopant Pt.")
    rows = [
        {"source": str(path)}
        | (
            _of_folder(path, symbols)
            if path.is_dir()
            else _geometry(read_structure(path), symbols, path, "CONTCAR" in path.name.upper())
        )
        for path in given
    ]
    table = pd.DataFrame(rows or glossary())
    write_table(table, output)
    return table
