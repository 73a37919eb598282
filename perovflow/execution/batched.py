"""Runs the built-in potential's calculations side by side in this process, as a GPU wants them."""

import time
from functools import partial

from perovflow.devices import torch_device
from perovflow.engines.potential import Potential
from perovflow.execution.base import Ended
from perovflow.execution.inline import InlineExecutor, run_task
from perovflow.records import Task
from perovflow.stores.database import Database


class BatchedExecutor(InlineExecutor):
    def __init__(self, database: Database, engine: Potential, slots: int) -> None:
        super().__init__(database)
        self.engine, self.slots, self.queued = engine, slots, list[Task]()

    def submit(self, tasks: list[Task]) -> None:
        self.queued += tasks

    def wait(self) -> None:
        """The steps leave their outcomes in their folders, where the flows then find them."""
        from perovflow.engines.batching import Batch
        from perovflow.engines.sevennet import load_network
        from perovflow.execution.steps import step_outcome

        tasks, self.queued, began = self.queued, [], time.monotonic()
        if ours := [task for task in tasks if task.engine["model"] == self.engine.model]:
            Batch(load_network(self.engine.model, torch_device())).run(
                [partial(step_outcome, t, self.engine.steps(t.start)[0], t.start) for t in ours]
            )
        for task in tasks:
            run_task(task, self.database)
            share = (time.monotonic() - began) / 3600 / len(tasks)
            self.ended[task.ticket] = Ended("finished", "", share)

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        waiting = {task.ticket for task in self.queued}
        return super().poll([task for task in tasks if task.ticket not in waiting])

    def cancel(self, tasks: list[Task]) -> None:
        self.queued = [task for task in self.queued if task not in tasks]

    def close(self) -> None:
        self.queued = []
