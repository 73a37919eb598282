"""Job scripts, from qtoolkit's templates, FireWorks' or the user's. All have `$${key}` in them."""

import math
import re
import shlex
import sys
from pathlib import Path

from qtoolkit.core.data_objects import QResources
from qtoolkit.io import PBSIO, SlurmIO

from perovflow.devices import DEVICE
from perovflow.engines.base import DEADLINE
from perovflow.errors import did_you_mean
from perovflow.execution.cluster.settings import Queued, Request, clock

SCRIPT = "FW_submit.script"
WRITERS = {"slurm": SlurmIO, "pbs": PBSIO}
NEEDED = ("job_name", "rocket_launch", "pre_rocket", "walltime")
OURS = {*NEEDED, "launch_dir", "nodes", "nnodes", "ntasks", "ppnode"}
# Options that would undo what perovflow asks for, where no template limits the keys.
ALSO_OURS = {"time", "select", "ncpus", "mpiprocs", "array", "requeue", "rerunnable", "chdir"} | {
    *("output", "error", "qout_path", "qerr_path", "qverbatim", "wrap", "wait")
}
# qtoolkit's names for the keys of FireWorks' templates, so that one site file serves both.
RENAMED = {
    "slurm": {"walltime": "time", "queue": "partition", "license": "licenses"},
    "pbs": {"email": "mail_user", "notification_options": "mail_type", "group_name": "group_list"},
}
IN_CHUNKS = ("mem", "ngpus", "ompthreads")  # PBS takes these only as a part of `select`
PLACEHOLDER = re.compile(r"\$\$\{([\w-]+)\}")


def _key(name: str) -> str:
    return name.replace("-", "_")


def _template(settings: Queued) -> str:
    if file := settings.template_file:
        return PLACEHOLDER.sub(lambda found: _key(found[0]), file.read_text(encoding="utf-8"))
    header = WRITERS[settings.scheduler]().header_template
    return f"#!/bin/bash -l\n{header}\n$${{pre_rocket}}\n$${{rocket_launch}}\n"


def _directive(scheduler: str, key: str, value: str) -> str:
    """For an option that qtoolkit's template lacks, or one that takes no value."""
    setting = "" if value == "True" else f"={shlex.quote(value)}"
    if scheduler == "slurm":
        return f"#SBATCH --{key.replace('_', '-')}{setting}"
    return f"#PBS -P {shlex.quote(value)}" if key == "project" else f"#PBS -l {key}{setting}"


def _qtoolkit_keys(scheduler: str, given: dict[str, str], known: set[str]) -> dict[str, str]:
    keys = {RENAMED[scheduler].get(k, k): value for k, value in given.items() if value != "False"}
    del keys["launch_dir"]
    if scheduler == "pbs":
        size = QResources.evenly_distributed(int(keys.pop("nnodes")), int(keys.pop("ppnode")))
        placed = PBSIO().check_convert_qresources(size)
        more = [f"{key}={keys.pop(key)}" for key in IN_CHUNKS if key in keys]
        select = ":".join(filter(None, [placed["select"], *more, keys.pop("chunk", "")]))
        keys = placed | keys | {"select": select, "qout_path": "job.out", "qerr_path": "job.error"}
    others = [key for key, value in keys.items() if key not in known or value == "True"]
    lines = [_directive(scheduler, key, keys.pop(key)) for key in others]
    return keys | {"qverbatim": "\n".join(lines)}


def job_script(settings: Queued, request: Request, count: int, folder: Path) -> str:
    """For an allocation of `count` launches in `folder`, whose name is the job's."""
    nodes = request.nodes if request.parallel else 1
    lanes = 1 if request.parallel else min(count, math.ceil(request.cores / request.nodes))
    cores = request.cores if request.parallel else lanes
    sizes = {
        "slurm": {"nodes": nodes, "ntasks": cores}
        if request.parallel
        else {"nodes": 1, "ntasks": 1, "cpus_per_task": lanes},
        "pbs": {"nnodes": nodes, "ppnode": math.ceil(cores / nodes)},
    }
    ours = sizes[settings.scheduler] | {
        "walltime": clock(request.walltime),
        "job_name": folder.name,
        "launch_dir": "/",
        "pre_rocket": "PRE_ROCKET",
        "rocket_launch": "ROCKET_LAUNCH",
    }
    keys = {_key(key): str(value) for key, value in (*request.options, *ours.items())}
    writer = WRITERS[settings.scheduler]()
    writer.header_template = _template(settings)
    known = set(PLACEHOLDER.findall(writer.header_template))
    if not settings.template_file:
        keys = _qtoolkit_keys(settings.scheduler, keys, known)
    text = writer.generate_header({key: keys[key] for key in keys.keys() & known})
    if settings.scheduler == "pbs":
        # As under Slurm, the job gets the driver's environment, and is never started again.
        text = text.replace("\n", "\n#PBS -V\n#PBS -r n\n", 1)
    # Put in afterwards: a line that has $$ in it is dropped as unfilled.
    exports = f"export {DEADLINE}=$(($(date +%s) + {request.walltime})) {DEVICE}={request.device}"
    runner = python_command("cluster.allocation", folder, lanes, cores // lanes)
    filled = {"PRE_ROCKET": f"{exports}\n{settings.pre_rocket}", "ROCKET_LAUNCH": runner}
    return re.sub("PRE_ROCKET|ROCKET_LAUNCH", lambda found: filled[found[0]], text)


def python_command(module: str, *arguments: object) -> str:
    """A shell's line that runs a module of this package with the driver's Python."""
    command = [sys.executable, "-P", "-m", f"perovflow.execution.{module}", *arguments]
    return shlex.join(map(str, command))


def template_problems(settings: Queued) -> list[str]:
    """A key that a template lacks would be left out without a word."""
    if (file := settings.template_file) and not file.is_file():
        return [f"There is no queue template {file}."]
    tables = [settings.options, *(entry.options for entry in settings.resources)]
    given = {_key(key) for table in tables for key in table}
    taken = OURS if file else OURS | ALSO_OURS
    problems = [
        f"executor.options: perovflow sets '{key}', from executor.resources and pre_rocket."
        for key in sorted(given & taken)
    ]
    if not file:
        odd = sorted(key for key in given if not re.fullmatch(r"[A-Za-z]\w*", key))
        return problems + [f"executor.options: {key!r} is no option's name." for key in odd]
    known = set(PLACEHOLDER.findall(_template(settings)))
    problems += [f"The queue template lacks $${{{key}}}." for key in NEEDED if key not in known]
    for key in sorted(given - known - OURS):
        hint = did_you_mean("queue" if key == "partition" else key, known - OURS)
        problems.append(f"executor.options: the queue template has no key '{key}'.{hint}")
    return problems
