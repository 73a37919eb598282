"""What a queue's executor needs to have on record. The campaign's folder or FireWorks keeps it.

A ledger only keeps books. What is queued and when, and why a launch was lost, is not its business.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from perovflow.execution.base import Ended
from perovflow.execution.cluster.queues import Job
from perovflow.records import Task

Jobs = Mapping[str, Job]  # by the name of the job's folder


@dataclass(frozen=True)
class Ready:
    """A step that may be launched now."""

    task: Task
    step: str
    number: int  # the lower ones have waited longer


class Ledger(Protocol):
    """The driver may be killed in any of these. The next `reconcile` mends what that leaves."""

    folder: Path  # holds the jobs' folders

    def or_next_time(self) -> AbstractContextManager[None]:
        """Cuts the work off quietly if the ledger cannot be reached."""

    def add(self, tasks: list[Task]) -> None: ...

    def ready(self, tasks: list[Task]) -> list[Ready]: ...

    def reserve(self, steps: list[Ready], job_folder: Path) -> list[Path]:
        """Makes a numbered folder for each launch, with all that its rocket needs."""

    def submitted(self, launches: list[Path], job_id: str) -> None: ...

    def take_back(self, launches: list[Path]) -> None:
        """Makes them ready again, with no trace: a full queue may refuse them for days."""

    def reconcile(self, tasks: list[Task], jobs: Jobs) -> dict[str, Ended]:
        """Takes in the launches that are over, and returns the attempts that are, by ticket."""

    def call_off(self, tasks: list[Task]) -> None:
        """Ends those that wait for their next launch."""

    def close(self) -> None: ...
