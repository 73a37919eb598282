"""Runs inside a queue job: the launches of one allocation, as offline rockets.

It imports once and forks for each rocket, so packed calculations start at once, and one that
dies takes no other with it. It needs the campaign's folder, and no database.
"""

import json
import os
import sys
import time
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from perovflow.execution.cluster.launches import Report, claim
from perovflow.execution.processes import ENVIRONMENT, TAG, end_tagged

REPORT_SECONDS = 10


def _rocket(launch: Path) -> None:
    from fireworks.core import rocket
    from fireworks.core.rocket_launcher import launch_rocket
    from monty.io import zopen

    # FireWorks 2.1.4's offline mode leaves out the mode, which monty now requires.
    rocket.zopen = lambda name, mode="rt": zopen(name, mode, encoding="utf-8")
    os.chdir(launch)
    os.environ[TAG] = f"{launch}:"
    launch_rocket(None, strm_lvl="WARNING")


def _prepare(launch: Path) -> None:
    """Whatever goes wrong here goes wrong again in the rocket, which records it."""
    with suppress(Exception):
        import fireworks.core.rocket_launcher  # noqa: F401
        import jobflow.managers.fireworks  # noqa: F401

        from perovflow.engines.choice import load_engine
        from perovflow.records import Task
        from perovflow.workflows import relax  # noqa: F401

        job = json.loads((launch / "FW.json").read_bytes())["spec"]["_tasks"][0]["job"]
        load_engine(Task.model_validate_json(job["function_args"][0]).engine).prepare(job["name"])


def run_allocation(folder: Path, lanes: int, cores_each: int) -> None:
    from perovflow.engines.base import DEADLINE

    began = time.time()
    waiting = sorted((f for f in folder.iterdir() if f.name.isdigit()), key=lambda f: -int(f.name))
    _prepare(waiting[-1])
    running: dict[BaseProcess, tuple[Path, float]] = {}
    deadline, longest = float(os.environ.get(DEADLINE, "inf")), 0.0
    while waiting or running:
        if longest and time.time() + longest > deadline:
            waiting.clear()  # they go back to the queue, rather than start only to be cut off
        while waiting and len(running) < lanes:
            if claim(launch := waiting.pop()):
                Report().write(launch)
                rocket = get_context("fork").Process(target=_rocket, args=[launch])
                rocket.start()
                running[rocket] = (launch, began)  # the first ones pay for the start-up
        if running:
            wait([process.sentinel for process in running], timeout=REPORT_SECONDS)
        began = time.time()
        late = began + 2 * REPORT_SECONDS > deadline
        for process, (launch, since) in list(running.items()):
            status = process.exitcode
            if status:
                end_tagged(f"{launch}:")  # or its VASP would go on beside the next one
            Report(cores_each * (began - since) / 3600, status, late).write(launch)
            if status is not None:
                longest = max(longest, began - since)
                del running[process]


if __name__ == "__main__":
    # One thread for each rocket, unless a parallel code's pre_rocket has said otherwise.
    os.environ.update(ENVIRONMENT if sys.argv[3] == "1" else ENVIRONMENT | dict(os.environ))
    run_allocation(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
