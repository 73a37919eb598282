"""The files through which an allocation and the driver tell each other about one launch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from perovflow.records import Record, Task

LAUNCH_FILE, FIREWORK_FILE = "launch.json", "FW.json"


class Launch(Record):
    """What one rocket is to compute."""

    task: Task
    step: str

    def write(self, launch: Path) -> None:
        (launch / LAUNCH_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, launch: Path) -> "Launch":
        if not (launch / FIREWORK_FILE).exists():
            return cls.model_validate_json((launch / LAUNCH_FILE).read_bytes())
        job = json.loads((launch / FIREWORK_FILE).read_bytes())["spec"]["_tasks"][0]["job"]
        return cls(task=Task.model_validate_json(job["function_args"][0]), step=job["name"])


def claim(launch: Path) -> bool:
    """True for exactly one caller. The driver claims what it gives up, so a late job skips it."""
    try:
        (launch / "claimed").mkdir()
    except (FileExistsError, FileNotFoundError):
        return False
    return True


@dataclass(frozen=True)
class Report:
    """Written while a rocket runs, so that even a killed one leaves its cost."""

    core_hours: float = 0
    status: int | None = None  # the rocket's exit status; negative for a signal
    out_of_time: bool = False

    def write(self, launch: Path) -> None:
        draft = launch / "report.draft"
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(launch / "report.json")

    @classmethod
    def read(cls, launch: Path) -> "Report | None":
        """None if the rocket never started."""
        try:
            return cls(**json.loads((launch / "report.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None
