"""Where a step leaves its outcome: first in its folder, then in the JobStore.

The file comes first so that a finished step survives a store that is down at that moment.
"""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perovflow.engines.choice import load_engine
from perovflow.files import write_whole
from perovflow.records import Outcome, Task, now, run_folder
from perovflow.stores.database import Database

OUTCOME_FILE = "outcome.json"


def step_folders(task: Task, step: str) -> list[Path]:
    """This attempt's folder for the step, then those of the attempts before."""
    root = task.directory / run_folder(task.id)
    return [root / f"{attempt}-{step}" for attempt in range(task.attempt, 0, -1)]


def job_uuid(task: Task, step: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{task.ticket}-{step}"))


def saved_outcome(task: Task, step: str) -> Outcome | None:
    """This attempt's outcome, or else a good one from an earlier attempt."""
    for age, folder in enumerate(step_folders(task, step)):
        with suppress(FileNotFoundError, ValidationError):  # a damaged one is as good as none
            outcome = Outcome.model_validate_json((folder / OUTCOME_FILE).read_bytes())
            if age == 0 or outcome.state == "done":
                return outcome
    return None


def restore_outcomes(task: Task, finished: list[Outcome]) -> None:
    """Writes those of earlier attempts again, where their folders have been deleted."""
    for outcome in (o for o in finished if o.state == "done" and not saved_outcome(task, o.step)):
        (folder := task.directory / outcome.folder).mkdir(parents=True, exist_ok=True)
        write_whole(folder / OUTCOME_FILE, outcome.model_dump_json())


def outcomes(task: Task, database: Database) -> tuple[list[Outcome], bool]:
    """The steps that have ended, and whether that is the end of this attempt."""
    found: list[Outcome] = []
    for step in load_engine(task.engine).steps(task.start):
        outcome = saved_outcome(task, step)
        if outcome is None:
            doc = database.store("jobs").query_one({"uuid": job_uuid(task, step)}, ["output"])
            if doc is None:
                return found, False
            outcome = Outcome.model_validate({**doc["output"], "details": None})
        found.append(outcome.model_copy(update={"details": None}))
        if outcome.state != "done":
            break
    return found, True


def job_output(outcome: Outcome) -> dict[str, Any]:
    return outcome.model_dump(mode="json", exclude_none=True)


def job_metadata(task: Task) -> dict[str, str]:
    return {"campaign": task.campaign, "calculation": task.id}


def keep_in_job_store(task: Task, step: str, database: Database) -> Outcome | None:
    """Stores what the step's job would have, had it been able to reach the store; or nothing."""
    if outcome := saved_outcome(task, step):
        doc = {"uuid": job_uuid(task, step), "index": 1, "name": step, "completed_at": now()}
        content = {"output": job_output(outcome), "metadata": job_metadata(task), "hosts": []}
        database.job_store.update(doc | content, save={"data": "details"})
    return outcome
