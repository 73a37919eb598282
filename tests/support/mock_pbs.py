"""Mocks qsub, qstat -f and qdel, after their manual pages. Jobs run at once, on this machine."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil


def alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def main(program, spool, *arguments):
    jobs = {int(file.name): file.read_text() for file in Path(spool).glob("[0-9]*")}
    if program == "qsub":
        script = Path(arguments[0]).read_text()
        if "#PBS -q nowhere" in script:
            sys.exit("qsub: Unknown queue")
        with open("FW_job.error", "w") as log:
            job = subprocess.Popen(
                ["bash", arguments[0]], stdout=log, stderr=log, start_new_session=True
            )
        Path(spool, str(job.pid)).write_text(re.search("#PBS -N (.*)", script)[1])
        print(f"{job.pid}.server")
    elif program == "qstat":
        for pid in filter(alive, jobs):
            print(f"Job Id: {pid}.server\n    Job_Name = {jobs[pid]}\n    job_state = R\n")
    else:
        for pid in {int(name.split(".")[0]) for name in arguments} & set(filter(alive, jobs)):
            os.killpg(pid, signal.SIGKILL)


def install(folder):
    for program in ("qsub", "qstat", "qdel"):
        (folder / program).write_text(
            f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" {program} "{folder}" "$@"\n'
        )
        (folder / program).chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])
