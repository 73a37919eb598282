"""The executors that use a queue: Slurm or PBS by itself, and FireWorks."""

from abc import abstractmethod
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from perovflow.engines.base import Engine
from perovflow.errors import InputError
from perovflow.execution.cluster.settings import Queued
from perovflow.settings import plain_choice
from perovflow.stores.database import Database

if TYPE_CHECKING:
    from perovflow.execution.base import Executor
    from perovflow.execution.cluster.ledger import Ledger

PROGRAMS = {"slurm": ("sbatch", "squeue", "scancel"), "pbs": ("qsub", "qselect", "qstat", "qdel")}


def require_fireworks() -> None:
    if not find_spec("fireworks"):
        raise InputError(
            "FireWorks is missing. In perovflow's folder, run: pip install '.[cluster]'"
        )


class _Submitting(Queued):
    @abstractmethod
    def ledger(self, database: Database) -> "Ledger": ...

    def open(self, database: Database, engine: Engine) -> "Executor":
        from perovflow.execution.cluster.executor import ClusterExecutor

        return ClusterExecutor(self, self.ledger(database), database, engine)

    def problems(self, engine: Engine) -> list[str]:
        if missing := [program for program in PROGRAMS[self.scheduler] if not which(program)]:
            return [f"The queue's program {missing[0]} is not found on this machine."]
        from perovflow.execution.cluster.scripts import template_problems

        return template_problems(self)

    def trial(self, engine: Engine, steps: list[str], sizes: tuple[int, ...]) -> list[str]:
        from perovflow.execution.cluster.trial import trial_problems

        requests = {self.request(step, atoms, engine.parallel) for step in steps for atoms in sizes}
        return trial_problems(self, requests, engine.programs())


class Scheduler(_Submitting):
    """Slurm or PBS by itself. It needs no server, and works with any store."""

    type: Literal["slurm", "pbs"] = "slurm"

    @model_validator(mode="before")
    @classmethod
    def _no_queue_key(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and "queue" in map(plain_choice, given):
            raise InputError(
                "only the fireworks executor has the key 'queue'. Name a partition or queue as "
                "in options: {queue: compute}."
            )
        return given

    @property
    def scheduler(self) -> str:
        return self.type

    def ledger(self, database: Database) -> "Ledger":
        from perovflow.execution.cluster.folder_ledger import FolderLedger

        return FolderLedger(database)


class Cluster(_Submitting):
    """FireWorks and a queue. It needs a MongoDB store; the compute nodes need not reach it."""

    type: Literal["fireworks"] = "fireworks"
    queue: Annotated[Literal["slurm", "pbs"], BeforeValidator(lambda name: str(name).lower())] = (
        Field("slurm", description="slurm or pbs. The other keys are those of these executors.")
    )

    @property
    def scheduler(self) -> str:
        return self.queue

    @property
    def template_file(self) -> Path:
        from fireworks.user_objects.queue_adapters.common_adapter import CommonAdapter

        return self.template or Path(CommonAdapter(self.queue.upper()).template_file)

    def ledger(self, database: Database) -> "Ledger":
        from perovflow.execution.cluster.fireworks_ledger import FireWorksLedger

        return FireWorksLedger(database)

    def problems(self, engine: Engine) -> list[str]:
        require_fireworks()
        return super().problems(engine)
