"""Relaxes given formulas or cells, through the same flows as a campaign."""

import logging
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ase import Atoms

from perovflow.campaign.calculations import Calculations
from perovflow.campaign.dispatch import Dispatcher
from perovflow.campaign.location import Where
from perovflow.campaign.plan import engine_and_cell
from perovflow.campaign.progress import Progress
from perovflow.campaign.results import FAILURES
from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.base import Engine
from perovflow.errors import InputError
from perovflow.execution.inline import InlineExecutor
from perovflow.execution.local import Local
from perovflow.records import Calculation
from perovflow.settings import validated
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.stores.profiles import SQLiteProfile
from perovflow.structures.files import checked, from_pymatgen, read_structure

if TYPE_CHECKING:
    from pandas import DataFrame
    from pymatgen.core import Structure

    Given = Where | Atoms | Structure

log = logging.getLogger(__name__)

WORKERS_PAY_FROM = 8  # estimated core-seconds, against a few for starting them
DFT_FOLDER = "relax.perovflow"


def read_given(given: "Given") -> Perovskite | Atoms:
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        if len(str(given)) < 1000 and path.is_file():
            return read_structure(path)
        if (
            isinstance(given, PathLike)
            or (path.suffix[1:].isalpha() and path.suffix.islower())
            or path.name in ("POSCAR", "CONTCAR")
        ):
            raise InputError(f"There is no file {path}.")
        return parse_formula(given)
    try:
        return checked(given if isinstance(given, Atoms) else from_pymatgen(given))
    except InputError as error:
        raise InputError(f"The structure cannot be used: {error}") from None


def _row(given: "Given", read: Perovskite | Atoms, calculation: Calculation) -> dict[str, Any]:
    usable, result = (
        calculation.energy is not None,
        calculation.outcomes[-1:] * (calculation.state != "failed"),
    )
    return {
        "formula": str(given).strip() if isinstance(read, Perovskite) else calculation.formula,
        "energy_per_atom": (calculation.energy or 0) / calculation.atoms if usable else None,
        "e_form": calculation.e_form,
        "engine": calculation.engine,
        "state": calculation.state,
        "atoms": calculation.atoms,
        "file": str(given) if isinstance(given, str | PathLike) and isinstance(read, Atoms) else "",
        "cause": calculation.cause,
        "structure": result[0].geometry.atoms() if result and result[0].geometry else None,
    }


def _compute(database: Database, engine: Engine, wanted: list[Calculation], local: Local) -> None:
    cost = sum(engine.core_seconds(c.atoms) for c in wanted)
    quick = len(wanted) == 1 or local.slots(engine) == 1 or cost < WORKERS_PAY_FROM
    inline = quick and engine.origin == "potential"
    executor = InlineExecutor(database) if inline else local.open(database, engine)
    progress = Progress(len({c.id for c in wanted}))
    with Dispatcher(database, engine, executor, engine.setup) as dispatcher:
        dispatcher.collect()
        dispatcher.add(wanted)
        # What an earlier call left unfinished runs only if it is asked for again.
        ids, elements = (
            {c.id for c in wanted},
            {e for c in wanted if c.start for e in c.start.geometry.counts},
        )
        for c in database.find(setup=engine.setup, state=["waiting", "cancelled", *FAILURES]):
            needed = c.id in ids or (c.kind == "reference" and c.formula in elements)
            if needed != (c.state == "waiting"):
                database.save([c.reopened() if needed else c.updated(state="cancelled")])
        progress.timing = True
        dispatcher.submit()
        while dispatcher.running:
            executor.wait()
            for calculation in dispatcher.collect():
                progress.report(calculation, len(dispatcher.running))
            dispatcher.submit()


def relax(
    structures: "Given | Iterable[Given]",
    engine: Where | Mapping[str, Any] = "potential",
    atoms: int | None = None,
    workers: int | None = None,
    directory: Where | None = None,
) -> "DataFrame":
    """Relaxes formulas, CIF or POSCAR files, ASE atoms or pymatgen structures: a row for each.

    A formula gets the smallest cell that fits, or one of `atoms` atoms. A structure keeps its own
    cell and ordering. With `directory` the runs are kept there and never repeated; DFT runs are
    always kept, by default in relax.perovflow.
    """
    import pandas as pd

    single = isinstance(structures, str | PathLike | Atoms) or hasattr(structures, "lattice")
    given: list[Any] = [structures] if single else list(structures)  # type: ignore[arg-type]
    if not given:
        raise InputError("There is nothing to relax.")
    chosen, cell = engine_and_cell(engine, atoms)
    local, read = validated(Local, {"workers": workers}), [read_given(each) for each in given]
    elements = {e for r in read for e in (r.elements if isinstance(r, Perovskite) else r.symbols)}
    if problems := chosen.problems(elements) + local.problems(chosen):
        raise InputError(" ".join(problems))
    new = Calculations("", chosen)
    wanted = [new.of_given(each, cell) for each in read]
    with ExitStack() as stack:
        if directory is None and chosen.origin == "dft":
            directory = DFT_FOLDER
            log.info("The runs are kept in %s.", directory)
        folder = Path(directory or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        exists = (folder / ADDRESS_FILE).exists()
        database = stack.enter_context(
            Database(folder) if exists else Database.create(folder, SQLiteProfile())
        )
        stack.enter_context(database.driving(wait=True))
        if database.campaign().settings:
            raise InputError(f"{folder} holds a campaign. Name another folder for these runs.")
        _compute(database, chosen, [c.updated(campaign=database.key) for c in wanted], local)
        results = {c.id: c for c in database.get([c.id for c in wanted])}
    rows = [_row(g, r, results[c.id]) for g, r, c in zip(given, read, wanted, strict=True)]
    return pd.DataFrame(rows).astype({"energy_per_atom": float, "e_form": float})
