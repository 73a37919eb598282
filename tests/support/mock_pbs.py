"""Mocks OpenPBS's qsub, qselect, qstat -f and qdel, after their manual pages.

Jobs run at once, on this machine. As under PBS, a job starts in the home folder, has none of qsub's
environment without -V, and its output is delivered only when it has ended. Another user always has
a job. Each call is noted in the file `calls`.
"""

import getpass
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

SERVER = "server"
PROGRAMS = ("qsub", "qselect", "qstat", "qdel")
FOREIGN = {"Job_Name": "theirs", "Job_Owner": "another@login", "job_state": "R"}
# The script, then what PBS does after it. $0 is the script, and $1 and $2 are the two streams.
RUN = 'bash -l "$0" >"$0.OU" 2>"$0.ER"; mv "$0.OU" "$1"; mv "$0.ER" "$2"'


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def live_jobs(spool):
    files = (file for file in spool.glob("*.job") if alive(int(file.name.partition(".")[0])))
    return {f"1.{SERVER}": FOREIGN} | {f.stem: json.loads(f.read_text()) for f in files}


def directives(script):
    """They end at the first command."""
    head = re.match(r"(?:(?:#.*|\s*)\n)*", script)[0]
    return re.findall(r"^#PBS -(\w) *(.*)", head, re.M)


def qsub(spool, name):
    given = directives(script := Path(name).read_text())
    last, wanted = dict(given), {value.partition("=")[0] for key, value in given if key == "l"}
    queue, _, server = last.get("q", "workq").partition("@")
    if queue == "nowhere":
        sys.exit("qsub: Unknown queue")
    if "select" in wanted and (clash := wanted & {"mem", "ncpus", "ngpus", "nodes"}):
        sys.exit(f'qsub: "-lresource=" cannot be used with "select" or "place": {clash.pop()}')
    (copy := spool / f"{os.getpid()}.SC").write_text(script)
    streams = [Path(last[key]).absolute() for key in "oe"]
    plain = {"HOME": str(spool), "PATH": os.defpath, "PBS_O_WORKDIR": os.getcwd()}
    job = subprocess.Popen(
        ["bash", "-c", RUN, copy, *streams],
        cwd=spool,
        env=(dict(os.environ) if "V" in last else {}) | plain,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    fields = {"Job_Name": last["N"], "Job_Owner": f"{getpass.getuser()}@login", "job_state": "R"}
    number = f"{job.pid}.{server or SERVER}"
    (spool / f"{number}.job").write_text(json.dumps(fields | {"Error_Path": f"login:{streams[1]}"}))
    print(number)


def qselect(spool, *arguments):
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    server = options.get("-q", "").partition("@")[2] or SERVER
    for number, fields in live_jobs(spool).items():
        if number.endswith(f".{server}") and fields["Job_Owner"].startswith(options.get("-u", "")):
            print(number)


def each_named(program, spool, ids):
    """Goes on after a job that it does not know, and fails at the end."""
    jobs, status = live_jobs(spool), 0
    for number, _, server in (each.partition("@") for each in ids):
        if number in jobs and number.endswith(f".{server or SERVER}"):
            yield number, jobs[number]
        else:
            print(f"{program}: Unknown Job Id {number}", file=sys.stderr)
            status = 153
    sys.exit(status)


def qstat(spool, option, *ids):
    assert option == "-f"
    for number, fields in each_named("qstat", spool, ids or live_jobs(spool)):
        print(f"Job Id: {number}")
        for key, value in fields.items():
            print("\n\t".join(textwrap.wrap(f"    {key} = {value}", 78, drop_whitespace=False)))
        print()


def qdel(spool, *ids):
    for number, fields in each_named("qdel", spool, ids):
        assert fields != FOREIGN
        kill(int(number.partition(".")[0]))


def kill(pid):
    job = psutil.Process(pid)
    for process in [job, *job.children(recursive=True)]:
        if alive(process.pid):
            process.send_signal(signal.SIGKILL)


def end_all(spool):
    for number, fields in live_jobs(spool).items():
        if fields != FOREIGN:
            kill(int(number.partition(".")[0]))


def install(folder):
    for program in PROGRAMS:
        (folder / program).write_text(
            f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" {program} "{folder}" "$@"\n'
        )
        (folder / program).chmod(0o755)


if __name__ == "__main__":
    program, spool, *arguments = sys.argv[1:]
    with Path(spool, "calls").open("a") as calls:
        print(program, *arguments, file=calls)
    globals()[program](Path(spool), *arguments)
