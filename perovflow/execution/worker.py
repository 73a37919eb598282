"""A long-lived worker process. It ends, with all that it started, when its driver does."""

import os
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from perovflow.execution.processes import TAG, end_tagged


def _watch(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the driver's end closes, however the driver died
    end_tagged(os.environ[TAG])
    os._exit(0)


def serve(connection: Connection) -> None:
    import perovflow.workflows.relax  # noqa: F401
    from perovflow.engines.calculators import REGISTERED
    from perovflow.engines.choice import load_engine
    from perovflow.execution.inline import run_task
    from perovflow.records import Task
    from perovflow.stores.database import Database

    directory, settings, registered = connection.recv()
    REGISTERED.update(registered)
    with suppress(Exception):  # the first task meets the same error, and records it
        load_engine(settings).prepare()
    with Database(directory) as database:
        while True:
            task = Task.model_validate_json(connection.recv())
            connection.send(("started", ""))
            try:
                run_task(task, database)
                connection.send(("finished", ""))
            except Exception as error:
                traceback.print_exc()
                connection.send(("crashed", f"{type(error).__name__}: {error}"))


def main() -> None:
    for descriptor in sys.argv[1:3]:
        os.set_inheritable(int(descriptor), False)
    threading.Thread(target=_watch, args=[int(sys.argv[2])], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
