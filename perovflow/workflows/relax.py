"""One calculation as a jobflow flow: a job for each of its engine's steps."""

import time
import traceback
from typing import Any

from jobflow import Flow, Response, job

from perovflow.engines.base import Step, flaw
from perovflow.engines.choice import load_engine
from perovflow.records import Geometry, Outcome, Start, Task
from perovflow.stores.database import write_whole
from perovflow.workflows.outcomes import OUTCOME_FILE, job_uuid, saved_outcome, step_folders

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


def _compute(task: Task, name: str, start: Start) -> Outcome:
    folder, *earlier = step_folders(task, name)
    folder.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    try:
        step = Step(name, start, folder, [path for path in earlier if path.is_dir()])
        engine = load_engine(task.engine)
        outcome = _accepted(engine.run(step), start, last=name == engine.steps(start)[-1])
    except Exception as error:
        (folder / "error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        cause = f"{type(error).__name__}: {error}"[:LONGEST_CAUSE]
        outcome = Outcome(step=name, state="failed", cause=cause)
    spent = {"seconds": time.monotonic() - began, "folder": str(folder.relative_to(task.directory))}
    outcome = outcome.model_copy(update=spent)
    write_whole(folder / OUTCOME_FILE, outcome.model_dump_json())
    return outcome


@job(data="details")
def run_step(task: str, name: str, geometry: dict[str, Any] | None) -> Response[dict[str, Any]]:
    """Never computes a step that any attempt has finished. A failure is an output too.

    The task travels as JSON text, in which jobflow finds no class to import.
    """
    parsed = Task.model_validate_json(task)
    start = parsed.start
    if geometry is not None:
        start = start.moved_to(Geometry.model_validate(geometry))
    outcome = saved_outcome(parsed, name) or _compute(parsed, name, start)
    output = outcome.model_dump(mode="json", exclude_none=True)
    return Response(output=output, stop_children=outcome.state != "done")


def calculation_flow(task: Task) -> Flow:
    jobs: list[Any] = []
    for name in load_engine(task.engine).steps(task.start):
        step = run_step(task.model_dump_json(), name, jobs[-1].output["geometry"] if jobs else None)
        step.name = name
        step.set_uuid(job_uuid(task, name))
        step.metadata.update(campaign=task.campaign, calculation=task.id)
        jobs.append(step)
    return Flow(jobs, output=jobs[-1].output, name=task.formula)
