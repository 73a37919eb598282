"""Finds and ends the processes that a campaign started on this machine.

Each worker has a tag in its environment, which its children inherit. That finds them even after
their parent has died, or when they have left its process group, as custodian's VASP does.
"""

import os
import time
from contextlib import suppress

import psutil

TAG = "PEROVFLOW_WORKER"
# For a process that has one core to itself.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc otherwise returns each force call's memory to the system, at a tenth of the run time.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}


def _tagged(prefix: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(TAG, "").startswith(prefix):
                found.append(process)
    return found


def end_tagged(prefix: str) -> None:
    # Again and again, since one may start a child before it dies; but not for ever, since one
    # that waits on a dead file server cannot be killed.
    for _ in range(100):
        if not (processes := _tagged(prefix)):
            return
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
