"""Runs flows in this process. A worker does so, and so does `relax` when workers would not pay."""

import time
import warnings

from perovflow.execution.base import Ended
from perovflow.records import Task
from perovflow.stores.database import Database


def run_task(task: Task, database: Database) -> None:
    from jobflow import run_locally

    from perovflow.execution.jobs import calculation_flow

    flow, store = calculation_flow(task), database.job_store
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "cd is deprecated")  # jobflow's own use of monty
        run_locally(flow, log=False, store=store, root_dir=task.directory, raise_immediately=True)


class InlineExecutor:
    name, max_attempts, outlives_driver = "local", 1, False
    slots, potential_slots = 1, 0

    def __init__(self, database: Database) -> None:
        self.database = database
        self.ended: dict[str, Ended] = {}

    def submit(self, tasks: list[Task]) -> None:
        for task in tasks:
            began = time.monotonic()
            run_task(task, self.database)
            self.ended[task.ticket] = Ended("finished", "", (time.monotonic() - began) / 3600)

    def advance(self, tasks: list[Task]) -> None:
        """Nothing is ever in progress between calls."""

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        return {task.ticket: self.ended.pop(task.ticket, Ended("interrupted")) for task in tasks}

    def wait(self) -> None:
        """Nothing is ever in progress between calls."""

    def cancel(self, tasks: list[Task]) -> None:
        """Nothing is ever in progress between calls."""

    def close(self) -> None:
        """It holds nothing."""
