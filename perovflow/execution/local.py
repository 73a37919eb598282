"""The local executor: long-lived worker processes, one calculation at a time in each."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from shutil import which
from typing import Any, Literal

import cloudpickle
from pydantic import Field

from perovflow.devices import DEVICE, Device, named_device, prefer_device, torch_device
from perovflow.engines.base import Engine
from perovflow.engines.calculators import BUILT_IN, REGISTERED
from perovflow.engines.choice import load_engine
from perovflow.engines.potential import Potential
from perovflow.errors import PerovflowError, StoreError
from perovflow.execution.base import Ended, Executor, is_potential
from perovflow.execution.batched import BatchedExecutor
from perovflow.execution.processes import ENVIRONMENT, TAG, end_tagged
from perovflow.execution.programs import missing_programs
from perovflow.records import Task, digest
from perovflow.settings import Settings
from perovflow.stores.database import Database

# With the driver's import path, so that a worker runs the same code and finds the same calculators.
BOOT = "import sys; sys.path[:] = sys.argv[3:]; from perovflow.execution.worker import main; main()"
LOG_FILE = "workers.log"
START_SECONDS = 900
SHORTEST_TIMEOUT = 600  # seconds
TIMEOUT_FACTOR = 100  # times the engine's estimate
MAX_STILLBORN = 50
GPU_BATCH = 32
POTENTIAL_SLOTS = 8  # beside DFT; they wait in one worker's pipe, which holds few


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_gpu(setting: str) -> bool:
    """Torch, which takes seconds to import, is asked only where there may be one."""
    if named_device(setting) == "auto" and not which("nvidia-smi"):
        return False
    return torch_device(setting) != "cpu"


class Local(Settings):
    """Worker processes on this machine."""

    type: Literal["local"] = "local"
    workers: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="By default one for each core, up to a third of the budget; one for VASP.",
    )
    timeout_minutes: float | None = Field(
        None,
        gt=0,
        description="When a calculation counts as hung. By default at 100 times its estimated "
        "cost, and no sooner than 10 minutes.",
    )
    max_attempts: int = Field(5, ge=1, description="Tries of a calculation whose worker dies.")

    batch: int | None = Field(
        None,
        ge=1,
        le=1024,
        description=f"Cells that the built-in potential relaxes at once, in place of workers. By "
        f"default {GPU_BATCH} on a GPU, unless `workers` is given.",
    )
    device: Device = Field(
        "auto",
        description="Where the built-in potential and the surrogate compute: cpu, cuda or cuda:N. "
        "With auto, on a GPU if one works, but workers stay on the CPU.",
    )

    def batch_size(self, engine: Engine) -> int:
        """0 where workers run the calculations."""
        if getattr(engine, "model", "") not in BUILT_IN:
            return 0
        return self.batch or GPU_BATCH * (not self.workers and has_gpu(self.device))

    def open(self, database: Database, engine: Engine) -> Executor:
        prefer_device(self.device)
        if isinstance(engine, Potential) and (size := self.batch_size(engine)):
            return BatchedExecutor(database, engine, size)
        return LocalExecutor(self, database, engine)

    def with_workers(self, count: int) -> dict[str, Any]:
        return self.model_dump() | {"workers": count}

    def at_most(self, count: int, engine: Engine) -> "Local":
        """With no more calculations at once than that, unless the user has said how many."""
        if self.workers or self.batch:
            return self
        key = "batch" if self.batch_size(engine) else "workers"
        return self.model_copy(update={key: min(count, self.slots(engine))})

    def trial(self, engine: Engine, steps: list[str], sizes: tuple[int, ...]) -> list[str]:
        return []

    def slots(self, engine: Engine) -> int:
        return self.batch_size(engine) or self.workers or (1 if engine.parallel else usable_cores())

    def problems(self, engine: Engine) -> list[str]:
        if named_device(self.device) != "auto":
            torch_device(self.device)  # raises if it does not work
        missing = missing_programs(engine.programs())
        return [f"The program {each}; see engine.command." for each in missing]


class Worker:
    """The driver's handle on one worker process."""

    def __init__(self, directory: Path, engine: Engine, tag: str, device: str) -> None:
        self.engine, self.tag = engine, f"{tag}:{secrets.token_hex(4)}"
        self.tasks = deque[Task]()  # the one in hand, and any that wait in its pipe
        self.started, self.since = False, time.monotonic()
        self.connection, theirs = Pipe()
        their_lifeline, self.lifeline = os.pipe()
        ends = (theirs.fileno(), their_lifeline)
        with (directory / LOG_FILE).open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the driver.
            self.process = subprocess.Popen(
                [sys.executable, "-c", BOOT, *map(str, ends), *map(os.path.abspath, sys.path)],
                env=os.environ | ENVIRONMENT | {TAG: self.tag, DEVICE: device},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=ends,
                start_new_session=True,
            )
        theirs.close()
        os.close(their_lifeline)
        self.send((directory, engine.settings, REGISTERED))

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # its death is noticed at the next poll
            self.connection.send_bytes(cloudpickle.dumps(message))

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        end_tagged(self.tag)
        self.connection.close()
        os.close(self.lifeline)


class LocalExecutor:
    name, outlives_driver = "local", False

    def __init__(self, settings: Local, database: Database, engine: Engine) -> None:
        self.settings, self.engine, self.directory = settings, engine, database.directory
        self.slots, self.max_attempts = settings.slots(engine), settings.max_attempts
        self.potential_slots = POTENTIAL_SLOTS * (engine.origin == "dft")
        # Unless told otherwise, many workers must not each take their share of a GPU's memory.
        self.device = named_device(settings.device).replace("auto", "cpu")
        self.workers: list[Worker] = []
        self.stillborn, self.ended = 0, dict[str, Ended]()
        # With the path, so that a copy of a running campaign's folder leaves its workers alone.
        self.tag = f"{database.key}-{digest(str(self.directory.resolve()))}"
        end_tagged(self.tag)  # what a killed driver may have left

    def _spent(self, worker: Worker, until: float = 0) -> float:
        cores = max(1, usable_cores() // self.slots) if worker.engine.parallel else 1
        return cores * ((until or time.monotonic()) - worker.since) / 3600

    def advance(self, tasks: list[Task]) -> None:
        """A task starts when it is submitted."""

    def _worker_for(self, task: Task) -> Worker:
        """Beside DFT the potential has a worker of its own, so that neither waits for the other."""
        aside = self.potential_slots and is_potential(task)
        engine, most = (load_engine(task.engine), 1) if aside else (self.engine, self.slots)
        fit = [worker for worker in self.workers if worker.engine.origin == engine.origin]
        if len(fit) < most and all(worker.tasks for worker in fit):
            self.workers.append(new := Worker(self.directory, engine, self.tag, self.device))
            return new
        return min(fit, key=lambda worker: (len(worker.tasks), worker.since))

    def submit(self, tasks: list[Task]) -> None:
        for task in tasks:
            worker = self._worker_for(task)
            if not worker.tasks:
                worker.since = time.monotonic()
            worker.tasks.append(task)
            worker.send(task.model_dump_json())

    def _timeout(self, worker: Worker) -> float:
        if self.settings.timeout_minutes:
            return 60 * self.settings.timeout_minutes
        estimate = worker.engine.core_seconds(len(worker.tasks[0].start.geometry.symbols))
        return max(SHORTEST_TIMEOUT, TIMEOUT_FACTOR * estimate)

    def _retire(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.end()

    def _died(self, worker: Worker) -> Ended:
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(5)
        self._retire(worker)
        code, log = worker.process.returncode, self.directory / LOG_FILE
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        if worker.started:
            return Ended("crashed", f"its worker died ({how}); see {log}", self._spent(worker))
        self.stillborn += 1
        if code > 0 or self.stillborn > MAX_STILLBORN:
            raise PerovflowError(f"A worker could not start ({how}); see {log}.")
        return Ended("interrupted", f"its worker died before it began ({how})")

    def _check(self, worker: Worker) -> Ended | None:
        """How its first task has ended, if it has. Times are those of the worker's messages."""
        try:
            while worker.connection.poll():
                event, cause, when = worker.connection.recv()
                if event == "unwritable":
                    raise StoreError(f"A result cannot be stored: {cause}")
                if event != "started":
                    ended = Ended(event, cause, self._spent(worker, when))
                    worker.started, worker.since = False, when
                    return ended
                worker.started, worker.since, self.stillborn = True, when, 0
        except (EOFError, ConnectionError):
            return self._died(worker)
        if worker.process.poll() is not None:
            return self._died(worker)
        spent = time.monotonic() - worker.since
        if spent > (self._timeout(worker) if worker.started else START_SECONDS):
            self._retire(worker)
            return Ended(
                "hung",
                f"no result after {spent / 60:.2g} minutes (executor.timeout_minutes)",
                self._spent(worker),
            )
        return None

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        for worker in list(self.workers):
            while worker in self.workers and worker.tasks and (ended := self._check(worker)):
                self.ended[worker.tasks.popleft().ticket] = ended
        held = {task.ticket for worker in self.workers for task in worker.tasks}
        return {
            task.ticket: self.ended.pop(task.ticket, Ended("interrupted", "it was stopped"))
            for task in tasks
            if task.ticket not in held
        }

    def wait(self) -> None:
        if busy := [worker.connection for worker in self.workers if worker.tasks]:
            wait(busy, timeout=1)

    def cancel(self, tasks: list[Task]) -> None:
        tickets = {task.ticket for task in tasks}
        for worker in [w for w in self.workers if tickets & {task.ticket for task in w.tasks}]:
            self._retire(worker)

    def close(self) -> None:
        for worker in list(self.workers):
            self._retire(worker)
