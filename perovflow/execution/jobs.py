"""One calculation as a jobflow flow: a job for each of its engine's steps."""

from typing import Any

from jobflow import Flow, JobOrder, Response, job

from perovflow.execution.outcomes import job_metadata, job_output, job_uuid
from perovflow.execution.steps import steps_left, take_step
from perovflow.records import Task


@job(data="details")
def run_step(task: str, name: str) -> Response[dict[str, Any]]:
    """A failure is an output too. The task travels as JSON text, in which jobflow finds no class
    to import."""
    outcome = take_step(Task.model_validate_json(task), name)
    return Response(output=job_output(outcome), stop_children=outcome.state != "done")


def calculation_flow(task: Task) -> Flow:
    jobs = list[Any]()
    for name in steps_left(task):
        step = run_step(task.model_dump_json(), name)
        step.name = name
        step.set_uuid(job_uuid(task, name))
        step.metadata.update(job_metadata(task))
        jobs.append(step)
    return Flow(jobs, name=task.formula, order=JobOrder.LINEAR)
