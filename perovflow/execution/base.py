"""What every executor is. Executors run flows; they keep no results."""

from dataclasses import dataclass
from typing import Protocol

from perovflow.engines.choice import load_engine
from perovflow.records import Ending, Task


@dataclass(frozen=True)
class Ended:
    """Why an attempt is no longer queued or running. Whether it left a result is another matter."""

    ending: Ending
    cause: str = ""
    core_hours: float = 0


def is_potential(task: Task) -> bool:
    return load_engine(task.engine).origin == "potential"


class Executor(Protocol):
    name: str
    slots: int  # attempts that may be queued or running at once
    # Where the engine is DFT: the potential's attempts that may be open besides those.
    potential_slots: int
    max_attempts: int
    outlives_driver: bool

    def submit(self, tasks: list[Task]) -> None:
        """The tasks are on record by now."""

    def advance(self, tasks: list[Task]) -> None:
        """Starts what it can of all the open tasks; called when no more are coming for now."""

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        """By ticket, those of the tasks that have ended, or that it has never seen."""

    def wait(self) -> None:
        """Returns when something may have ended."""

    def cancel(self, tasks: list[Task]) -> None: ...

    def close(self) -> None: ...
