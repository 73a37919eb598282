"""Runs one step through atomate2 and custodian, and accepts nothing but what was asked for."""

import os
import time
import traceback
import warnings
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from atomate2.vasp.jobs.base import get_vasp_task_document
from custodian.custodian import CustodianError, ReturnCodeError, ValidationError
from custodian.vasp.handlers import WalltimeHandler

from perovflow.engines.base import DEADLINE, Step, flaw, versions
from perovflow.engines.vasp.handlers import handlers_for
from perovflow.engines.vasp.inputs import pymatgen_set_up, vasp_maker, vasp_order, vasp_structure
from perovflow.engines.vasp.outputs import Run, read_run
from perovflow.engines.vasp.scheme import MP_SCHEME, scheme_of
from perovflow.engines.vasp.settings import VaspSettings
from perovflow.errors import InputError
from perovflow.records import Geometry, Outcome, Start
from perovflow.structures.files import read_structure

POLL_SECONDS = 0.1
MONITOR_SECONDS = 120
STOP_EARLY_SECONDS = 300


def _in_our_order(geometry: Geometry, start: Start) -> Geometry:
    return Geometry.of(geometry.atoms()[np.argsort(vasp_order(start))])


def _same_atoms(geometry: Geometry, start: Start) -> bool:
    return geometry.symbols == [start.geometry.symbols[k] for k in vasp_order(start)]


def _contcar(folder: Path, start: Start) -> Geometry | None:
    """Where a relaxation had got to, if it left a sound CONTCAR."""
    for file in sorted(folder.glob("CONTCAR*")):
        try:
            found = Geometry.of(read_structure(file))
        except InputError:
            continue
        if _same_atoms(found, start) and not flaw(ours := _in_our_order(found, start), start):
            return ours.model_copy(update={"moments": start.geometry.moments})
    return None


def _custodian_options(engine: VaspSettings, static: bool) -> dict[str, Any]:
    handlers, monitor = handlers_for(static), float(MONITOR_SECONDS)
    if DEADLINE in os.environ:
        left = max(1.0, float(os.environ[DEADLINE]) - time.time())
        os.environ.pop("CUSTODIAN_WALLTIME_START", None)
        handlers.append(WalltimeHandler(left, buffer_time=min(STOP_EARLY_SECONDS, left / 5)))
        monitor = min(monitor, left / 20)
    command, gamma = engine.commands()
    polling = {
        "polling_time_step": POLL_SECONDS,
        "monitor_freq": max(1, int(monitor / POLL_SECONDS)),
    }
    return {
        "vasp_cmd": command,
        "vasp_gamma_cmd": gamma,
        "handlers": handlers,
        "custodian_kwargs": polling,
    }


def _mismatch(run: Run, engine: VaspSettings, start: Start) -> str | None:
    geometry, symbols = run.outcome.geometry, start.geometry.counts
    assert geometry is not None
    if not _same_atoms(geometry, start):
        found, asked = (g.atoms().get_chemical_formula() for g in (geometry, start.geometry))
        return f"the output is of other atoms ({found}) than were asked for ({asked})"
    if run.wrong_functional:
        return run.wrong_functional
    if run.scheme != (scheme := scheme_of(MP_SCHEME.settings | engine.tags)):
        return f"the output is of another scheme ({run.scheme}) than was asked for ({scheme})"
    if run.outcome.basis != (
        basis := {e: engine.basis(e, engine.uses_u(symbols)) for e in symbols}
    ):
        return (
            f"the output has other POTCARs or U ({run.outcome.basis}) than were asked for ({basis})"
        )
    return f"the output is of a cell with charge {run.charge:+g}" if run.charge else None


def _last_words(folder: Path) -> str:
    texts = (
        f.read_bytes()[-300:]
        for name in ("std_err.txt", "vasp.out")
        if (f := folder / name).is_file()
    )
    return " ".join(
        next((text for text in texts if text.strip()), b"").decode(errors="replace").split()
    )


def run_step(engine: VaspSettings, step: Step) -> Outcome:
    start, notes = step.start, []
    relaxing = step.name != "static"
    for folder in step.earlier * relaxing:
        if geometry := _contcar(folder, start):
            start, notes = start.moved_to(geometry), [f"continued from {folder.name}/CONTCAR"]
            break
    error: Exception | None = None
    with pymatgen_set_up(engine, start.geometry.counts), chdir(step.folder):
        maker = vasp_maker(engine, start, step.name)
        maker.run_vasp_kwargs = _custodian_options(engine, static=not relaxing)
        maker.stop_children_kwargs = {"handle_unsuccessful": False}  # judged below, more strictly
        try:
            maker.make.original(maker, vasp_structure(start))
        except CustodianError as raised:
            error = raised
        except Exception as raised:
            if not Path("vasp.out").exists():
                raise
            Path("error.txt").write_text(traceback.format_exc(), encoding="utf-8")
            # After a run, atomate2 could not build its own summary. That must not cost the run.
            error = None if any(Path().glob("OUTCAR*")) else raised
    if not any(step.folder.glob("OUTCAR*")) and not any(step.folder.glob("vasprun.xml*")):
        # A sick node or a busy launcher says nothing about the calculation.
        cause = f"VASP did not start: {_last_words(step.folder) or error}"
        return Outcome(step=step.name, state="not_started", cause=cause)
    run = read_run(step.folder, step.name)
    outcome, changes = run.outcome, dict[str, Any]()
    if run.complete and (mismatch := _mismatch(run, engine, start)):
        changes = {"state": "failed", "cause": mismatch, "geometry": None}
    elif outcome.geometry:
        changes = {"geometry": _in_our_order(outcome.geometry, start)}
    gave_up = error is not None and not isinstance(error, ValidationError | ReturnCodeError)
    if (
        not run.complete
        and not gave_up
        and (step.folder / "OSZICAR").exists()
        and (not relaxing or _contcar(step.folder, start))
    ):
        changes = {"state": "cut_short"}  # killed on its way, so worth going on with
    elif error and (outcome.state == "done" or not run.complete) and "cause" not in changes:
        said = f"; VASP said: {words}" if (words := _last_words(step.folder)) else ""
        changes |= {
            "state": "failed",
            "cause": f"{outcome.cause or 'custodian failed'}; {error!s:.150}{said}",
        }
    changes["corrections"] = notes + outcome.corrections
    changes["versions"] = outcome.versions | versions("atomate2", "custodian", "pymatgen")
    return outcome.model_copy(update=changes)


def task_document(folder: Path) -> Any:
    """atomate2's summary of a finished run, without its large files."""
    with warnings.catch_warnings(action="ignore"):
        return get_vasp_task_document(folder)
