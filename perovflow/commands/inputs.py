"""Writes the VASP inputs of one calculation, and runs nothing."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perovflow.campaign.file.loading import engine_and_cell
from perovflow.commands.given import read_given
from perovflow.engines.vasp.engine import Vasp
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.workflows.study import Study

log = logging.getLogger(__name__)


def inputs(
    structure: Any,
    directory: Where,
    engine: Where | Mapping[str, Any] = "vasp",
    atoms: int | None = None,
) -> Path:
    """The relaxation's inputs for a formula or structure, and the static run's in static/.

    In a campaign the POSCAR would be pre-relaxed first, and the static run would take the
    relaxation's cell and moments.
    """
    (chosen, cell), folder = engine_and_cell(engine, atoms=atoms), Path(directory).expanduser()
    if not isinstance(chosen, Vasp):
        raise InputError(f"Inputs are VASP's, and this engine is {chosen.label}.")
    given = read_given(structure)
    start = Study(chosen).of_given(given, cell).start
    assert start is not None
    if start.search:
        raise InputError("`inputs` runs no search. Give it a structure that `ground-state` wrote.")
    if unknown := chosen.unknown_potcars(start.geometry.counts):
        raise InputError(" ".join(unknown))
    places = {"relax": folder, "static": folder / "static"}
    names = ("INCAR", "KPOINTS", "POSCAR", "POTCAR", "POTCAR.spec")
    if taken := [f for place in places.values() for name in names if (f := place / name).exists()]:
        raise InputError(f"{taken[0]} exists already. Name an empty folder.")
    if problems := chosen.dft_problems(start.geometry.counts):
        log.info("%s Writing POTCAR.spec instead.", " ".join(problems))

    from perovflow.engines.vasp.inputs import write_inputs

    for step, place in places.items():
        write_inputs(chosen, chosen.with_moments(start), step, place, with_potcar=not problems)
    return folder
