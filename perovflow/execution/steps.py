"""Computes one step of a calculation. It needs the campaign's folder, and no store."""

import math
import time
import traceback
from itertools import dropwhile

from perovflow.engines.base import Engine, Step, flaw
from perovflow.engines.choice import load_engine
from perovflow.execution.outcomes import OUTCOME_FILE, saved_outcome, step_folders
from perovflow.files import is_disk_fault, write_whole
from perovflow.records import Outcome, Start, Task

LONGEST_CAUSE = 600


def _accepted(outcome: Outcome, start: Start, last: bool) -> Outcome:
    """The checks that a result of any engine must pass."""
    if outcome.state != "done":
        return outcome
    cause: str | None
    if outcome.geometry is None or (last and outcome.energy is None):
        state, cause = "failed", "the engine returned no energy or no structure"
    elif outcome.geometry.symbols != start.geometry.symbols:
        state, cause = "failed", "the result is of other atoms than were asked for"
    else:
        state, cause = "not_perovskite", flaw(outcome.geometry, start)
    return outcome.model_copy(update={"state": state, "cause": cause}) if cause else outcome


def _described(outcome: Outcome, engine: Engine, step: Step) -> Outcome:
    """A descriptor that cannot be had must not cost the energy."""
    from perovflow.structures.descriptors import geometric_descriptors

    assert outcome.geometry is not None
    found, notes = dict[str, float](), outcome.corrections
    try:
        found |= geometric_descriptors(outcome.geometry.atoms(), step.start.dopants)
        found |= engine.descriptors(step)
    except Exception as error:
        notes = [*notes, f"descriptors left out: {error}"[:LONGEST_CAUSE]]
    known = {name: float(value) for name, value in found.items() if math.isfinite(value)}
    return outcome.model_copy(update={"properties": known, "corrections": notes})


def _compute(task: Task, name: str, start: Start) -> Outcome:
    folder, *earlier = step_folders(task, name)
    folder.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    try:
        step = Step(name, start, folder, [path for path in earlier if path.is_dir()])
        engine = load_engine(task.engine)
        outcome = _accepted(engine.run(step), start, last := name == engine.steps(start)[-1])
        if last and start.dopants and outcome.state == "done":
            outcome = _described(outcome, engine, step)
    except Exception as error:
        if is_disk_fault(error):  # which says nothing about this calculation
            raise
        (folder / "error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        cause = f"{type(error).__name__}: {error}"[:LONGEST_CAUSE]
        outcome = Outcome(step=name, state="failed", cause=cause)
    spent = {"seconds": time.monotonic() - began, "folder": str(folder.relative_to(task.directory))}
    outcome = outcome.model_copy(update=spent)
    write_whole(folder / OUTCOME_FILE, outcome.model_dump_json())
    return outcome


def step_outcome(task: Task, name: str, start: Start) -> Outcome:
    return saved_outcome(task, name) or _compute(task, name, start)


def take_step(task: Task, name: str) -> Outcome:
    """From where the step before left the atoms. A step that any attempt finished is only read."""
    start, names = task.start, load_engine(task.engine).steps(task.start)
    if place := names.index(name):
        before = saved_outcome(task, names[place - 1])
        if before is None or before.geometry is None:
            raise FileNotFoundError(f"the folder of the step '{names[place - 1]}' has gone")
        start = start.moved_to(before.geometry)
    return step_outcome(task, name, start)


def steps_left(task: Task) -> list[str]:
    """Without the steps that an earlier attempt finished, each of which would wait in a queue."""
    *first, last = load_engine(task.engine).steps(task.start)
    return [*dropwhile(lambda name: saved_outcome(task, name), first), last]
