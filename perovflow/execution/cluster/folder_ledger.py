"""The ledger that needs no server: a small file for each attempt, which only the driver reads."""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from perovflow.execution.base import Ended
from perovflow.execution.cluster.launches import Launch, Report
from perovflow.execution.cluster.ledger import Jobs, Ready
from perovflow.execution.cluster.losses import given_up, is_over
from perovflow.execution.outcomes import keep_in_job_store
from perovflow.execution.steps import steps_left
from perovflow.files import write_whole
from perovflow.records import Ending, Record, Task
from perovflow.stores.database import Database

FOLDER = "queue"


class Progress(Record):
    """How far one attempt has come."""

    number: int  # its place in line
    steps: list[str]  # the one that is ready or launched, and those after it
    launch: str = ""  # relative to the ledger's folder
    core_hours: float = 0
    ending: Ending | None = None
    cause: str = ""


class FolderLedger:
    def __init__(self, database: Database) -> None:
        self.database, self.folder = database, database.directory / FOLDER

    def or_next_time(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _file(self, task: Task) -> Path:
        return self.folder / f"attempts-{task.id[:2]}" / f"{task.id}-{task.attempt}.json"

    def _read(self, task: Task) -> Progress:
        try:
            return Progress.model_validate_json(self._file(task).read_bytes())
        except FileNotFoundError:
            cause = "the driver stopped before it handed it over"
            return Progress(number=0, steps=[], ending="interrupted", cause=cause)

    def _write(self, task: Task, progress: Progress) -> Progress:
        self._file(task).parent.mkdir(parents=True, exist_ok=True)
        write_whole(self._file(task), progress.model_dump_json())
        return progress

    def _change(self, task: Task, **changes: Any) -> Progress:
        return self._write(task, self._read(task).model_copy(update=changes))

    def add(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._write(task, Progress(number=time.time_ns(), steps=steps_left(task)))

    def ready(self, tasks: list[Task]) -> list[Ready]:
        return [
            Ready(task, progress.steps[0], progress.number)
            for task in tasks
            if not ((progress := self._read(task)).launch or progress.ending)
        ]

    def reserve(self, steps: list[Ready], job_folder: Path) -> list[Path]:
        launches = [job_folder / str(number) for number in range(1, len(steps) + 1)]
        for ready, launch in zip(steps, launches, strict=True):
            launch.mkdir()
            Launch(task=ready.task, step=ready.step).write(launch)
            self._change(ready.task, launch=str(launch.relative_to(self.folder)))
        return launches

    def submitted(self, launches: list[Path], job_id: str) -> None:
        """The job's folder has its id."""

    def take_back(self, launches: list[Path]) -> None:
        for launch in launches:
            self._change(Launch.read(launch).task, launch="")

    def _collect(self, task: Task, progress: Progress, jobs: Jobs) -> Progress:
        """After a launch. An outcome counts even if its rocket was killed a moment later."""
        launch, (step, *later) = self.folder / progress.launch, progress.steps
        ending: Ending | None
        if outcome := keep_in_job_store(task, step, self.database):
            ending, cause = None if later and outcome.state == "done" else "finished", ""
        else:
            ending, cause = given_up(launch, jobs)
        spent = progress.core_hours + (Report.read(launch) or Report()).core_hours
        return self._change(
            task, steps=later, launch="", core_hours=spent, ending=ending, cause=cause
        )

    def reconcile(self, tasks: list[Task], jobs: Jobs) -> dict[str, Ended]:
        ended = {}
        for task in tasks:
            progress = self._read(task)
            if progress.launch and is_over(self.folder / progress.launch, jobs):
                progress = self._collect(task, progress, jobs)
            if progress.ending:
                ended[task.ticket] = Ended(progress.ending, progress.cause, progress.core_hours)
        return ended

    def call_off(self, tasks: list[Task]) -> None:
        for ready in self.ready(tasks):
            self._change(ready.task, ending="interrupted")

    def close(self) -> None:
        """It holds nothing open."""
