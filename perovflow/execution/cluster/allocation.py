"""Runs inside a queue job: the launches of one allocation. It opens no store.

It imports once and forks a process for each lane, so packed calculations start at once, and one
that dies takes no other with it. CUDA does not survive a fork, so only a lane builds a calculator,
which then serves all its launches.
"""

import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from perovflow.execution.cluster.launches import FIREWORK_FILE, Launch, Report, claim
from perovflow.execution.processes import ENVIRONMENT, TAG, end_tagged

REPORT_SECONDS = 10


def _rocket(launch: Path) -> None:
    os.chdir(launch)
    os.environ[TAG] = f"{launch}:"
    if (launch / FIREWORK_FILE).exists():
        from fireworks.core import rocket
        from fireworks.core.rocket_launcher import launch_rocket
        from monty.io import zopen

        # FireWorks 2.1.4's offline mode leaves out the mode, which monty now requires.
        rocket.zopen = lambda name, mode="rt": zopen(name, mode, encoding="utf-8")
        launch_rocket(None, strm_lvl="WARNING")
    else:
        from perovflow.execution.steps import take_step

        wanted = Launch.read(launch)
        take_step(wanted.task, wanted.step)


def _import_for(launch: Path) -> None:
    """Whatever goes wrong here goes wrong again in the rocket, which records it."""
    with suppress(Exception):
        from perovflow.engines.calculators import BUILT_IN
        from perovflow.engines.choice import load_engine, potential_of

        modules = ["perovflow.execution.steps"]
        if (launch / FIREWORK_FILE).exists():
            modules += ["fireworks.core.rocket_launcher", "jobflow.managers.fireworks"]
        wanted = Launch.read(launch)
        engine = load_engine(wanted.task.engine)
        if engine.origin == "dft" and wanted.step != "prerelax":
            engine.prepare(wanted.step)
        else:  # not a registered calculator's package, which may start CUDA as it is imported
            modules += ["perovflow.engines.optimizer"]
            modules += ["perovflow.engines.sevennet"] * (potential_of(engine).model in BUILT_IN)
        for module in modules:
            import_module(module)


class Lane:
    """A process that runs one launch after another."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self.process = get_context("fork").Process(target=self._serve, args=[theirs])
        self.process.start()
        theirs.close()

    def _serve(self, connection: Connection) -> None:
        self.connection.close()  # so that this process learns of its parent's death
        while launch := connection.recv():
            _rocket(launch)
            connection.send(0)

    def send(self, launch: Path | None) -> None:
        """None ends it."""
        with suppress(ConnectionError):  # its status will tell of its death
            self.connection.send(launch)

    def status(self) -> int | None:
        """None while its launch runs; not 0 if the process has died."""
        with suppress(EOFError, ConnectionError):
            if self.connection.poll():
                return self.connection.recv()
        # The pipe closes a moment before the process has an exit status.
        self.process.join(1 if self.connection.poll() else 0)
        return None if self.process.is_alive() else self.process.exitcode or 1


def run_allocation(folder: Path, lanes: int, cores_each: int) -> None:
    from perovflow.engines.base import DEADLINE

    began = time.time()
    waiting = sorted((f for f in folder.iterdir() if f.name.isdigit()), key=lambda f: -int(f.name))
    if waiting:
        _import_for(waiting[-1])
    running, idle = dict[Lane, tuple[Path, float]](), list[Lane]()
    deadline, longest = float(os.environ.get(DEADLINE, "inf")), 0.0
    while waiting or running or idle:
        if longest and time.time() + longest > deadline:
            waiting.clear()  # they go back to the queue, rather than start only to be cut off
        while waiting and len(running) < lanes:
            if claim(launch := waiting.pop()):
                Report().write(launch)
                (lane := idle.pop() if idle else Lane()).send(launch)
                running[lane] = (launch, began)  # the first ones pay for the start-up
        while idle:
            idle.pop().send(None)
        if running:
            signs = [sign for lane in running for sign in (lane.connection, lane.process.sentinel)]
            wait(signs, timeout=REPORT_SECONDS)
        began = time.time()
        late = began + 2 * REPORT_SECONDS > deadline
        for lane, (launch, since) in list(running.items()):
            status = lane.status()
            if status:
                end_tagged(f"{launch}:")  # or its VASP would go on beside the next one
            Report(cores_each * (began - since) / 3600, status, late).write(launch)
            if status is not None:
                longest = max(longest, began - since)
                del running[lane]
                idle += [lane] * (status == 0)


if __name__ == "__main__":
    # One thread for each rocket, unless a parallel code's pre_rocket has said otherwise.
    os.environ.update(ENVIRONMENT if sys.argv[3] == "1" else ENVIRONMENT | dict(os.environ))
    run_allocation(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
