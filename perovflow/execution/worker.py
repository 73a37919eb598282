"""A long-lived worker process. It ends, with all that it started, when its driver does."""

import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from perovflow.errors import StoreError
from perovflow.execution.processes import TAG, end_tagged
from perovflow.files import is_disk_fault


def _watch(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the driver's end closes, however the driver died
    end_tagged(os.environ[TAG])
    os._exit(0)


def serve(connection: Connection) -> None:
    import perovflow.execution.jobs  # noqa: F401
    from perovflow.engines.calculators import REGISTERED
    from perovflow.engines.choice import load_engine
    from perovflow.execution.inline import run_task
    from perovflow.records import Task
    from perovflow.stores.database import Database

    def say(event: str, cause: str = "") -> None:
        connection.send((event, cause, time.monotonic()))

    directory, settings, registered = connection.recv()
    REGISTERED.update(registered)
    with suppress(Exception):  # the first task meets the same error, and records it
        load_engine(settings).prepare()
    with Database(directory) as database:
        while True:
            task = Task.model_validate_json(connection.recv())
            say("started")
            try:
                run_task(task, database)
                say("finished")
            except Exception as error:
                with suppress(OSError):
                    traceback.print_exc()
                if is_disk_fault(error) or isinstance(error, StoreError):
                    say("unwritable", str(error))
                else:
                    say("crashed", f"{type(error).__name__}: {error}")


def main() -> None:
    for descriptor in sys.argv[1:3]:
        os.set_inheritable(int(descriptor), False)
    threading.Thread(target=_watch, args=[int(sys.argv[2])], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
